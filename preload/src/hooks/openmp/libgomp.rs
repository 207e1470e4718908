//! The entry points that GCC emits for directives. They are not traced, but a run that used them
//! must not pass for one that was checked.

use crate::base::guard::own;
use crate::hooks::declare::Hooked;
use crate::process::runtime::note_untraced;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

hooks! {
    fn GOMP_target_ext(
        device: i32, kernel: u64, count: u64, hosts: u64, sizes: u64, kinds: u64, flags: u32,
        depend: u64, arguments: u64,
    ) => |call| forward(call);
    fn GOMP_target_data_ext(device: i32, count: u64, hosts: u64, sizes: u64, kinds: u64) =>
        |call| forward(call);
    fn GOMP_target_enter_exit_data(
        device: i32, count: u64, hosts: u64, sizes: u64, kinds: u64, flags: u32, depend: u64,
    ) => |call| forward(call);
    fn GOMP_target_update_ext(
        device: i32, count: u64, hosts: u64, sizes: u64, kinds: u64, flags: u32, depend: u64,
    ) => |call| forward(call);
}

fn forward<Real>(call: Hooked<Real, impl FnOnce()>) {
    static WAS_NOTED: AtomicBool = AtomicBool::new(false);
    if !WAS_NOTED.swap(true, Relaxed) {
        own(|| note_untraced("the mappings of GCC's libgomp"));
    }
    call.forward();
}
