//! The `dlsym` hook: the door through which static cudart and libomptarget reach the CUDA driver.

use super::elf;
use crate::cuda;
use crate::guard::own;
use crate::hook::{self, Passed};
use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Dlsym = extern "C" fn(*mut c_void, Passed<c_char>) -> u64;

/// glibc resolves `RTLD_NEXT` and `RTLD_DEFAULT` from the return address, so this must jump, not call.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn dlsym() {
    jump_by_router!(route)
}

/// Runs before anything is set up, so it takes no lock and calls no library.
extern "C" fn route(handle: *mut c_void, name: Passed<c_char>) -> Dlsym {
    if handle != libc::RTLD_NEXT && is_hooked(name) { hooked_lookup } else { real() }
}

fn is_hooked(name: Passed<c_char>) -> bool {
    let starts_with =
        |prefix: &&str| prefix.bytes().enumerate().all(|(at, byte)| name.at(at) == Some(byte as c_char));
    ["cu", "__cuda", "omp_", "llvm_omp_", "__tgt_"].iter().any(starts_with)
        && name.bytes().is_some_and(|name| name != b"omp_target_is_accessible" && our_export(name).is_some())
}

fn our_export(name: &[u8]) -> Option<u64> {
    elf::our_tables()?.symbol(name)
}

fn real() -> Dlsym {
    extern "C" fn nothing(_: *mut c_void, _: Passed<c_char>) -> u64 {
        0
    }
    static REAL: AtomicU64 = AtomicU64::new(0);
    if REAL.load(Relaxed) == 0 {
        REAL.store(elf::next_libc_function(b"dlsym").unwrap_or(nothing as *const () as u64), Relaxed);
    }
    // SAFETY: either function has this prototype.
    unsafe { hook::function(REAL.load(Relaxed)) }
}

extern "C" fn hooked_lookup(handle: *mut c_void, name: Passed<c_char>) -> u64 {
    let (found, bytes) = (real()(handle, name), name.bytes().unwrap_or_default());
    if Some(found) != our_export(bytes) {
        return own(|| cuda::wrapper_for_symbol(bytes, found)).unwrap_or(found);
    }
    // A probe for a function that only we define must fail as it would without us.
    let defined = |object: &elf::Object| object.tables().symbol(bytes).filter(|_| !super::is_ours(object));
    match own(|| Some(super::find_object(defined).is_some())) {
        Some(false) => std::hint::black_box(real()(libc::RTLD_NEXT, name)),
        _ => found,
    }
}
