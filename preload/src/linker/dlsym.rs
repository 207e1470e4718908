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

/// It can run before anything is set up, so for most names it takes no lock and calls no library.
extern "C" fn route(handle: *mut c_void, name: Passed<c_char>) -> Dlsym {
    match hooked_name(name) {
        None => real(),
        Some(name) if is_ours_alone(name) => failing_lookup,
        Some(_) if handle == libc::RTLD_NEXT => real(),
        Some(_) => wrapping_lookup,
    }
}

fn hooked_name<'a>(name: Passed<c_char>) -> Option<&'a [u8]> {
    let starts_with = |prefix: &&str| {
        prefix
            .bytes()
            .enumerate()
            .all(|(at, byte)| name.at(at) == Some(byte as c_char))
    };
    let name = ["cu", "__cuda", "omp_", "llvm_omp_", "__tgt_"]
        .iter()
        .any(starts_with)
        .then(|| name.bytes())??;
    (name != b"omp_target_is_accessible" && our_export(name).is_some()).then_some(name)
}

fn is_ours_alone(name: &[u8]) -> bool {
    let defined = |object: &elf::Object| {
        object
            .tables()
            .symbol(name)
            .filter(|_| !super::is_ours(object))
    };
    own(|| Some(super::find_object(defined).is_none())).unwrap_or(false)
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
        REAL.store(
            elf::next_libc_function(b"dlsym").unwrap_or(nothing as *const () as u64),
            Relaxed,
        );
    }
    // SAFETY: either function has this prototype.
    unsafe { hook::function(REAL.load(Relaxed)) }
}

/// A probe for a function that only we define must fail as it would without us.
extern "C" fn failing_lookup(_: *mut c_void, name: Passed<c_char>) -> u64 {
    // Not a tail call: the search must start after this library.
    std::hint::black_box(real()(libc::RTLD_NEXT, name))
}

extern "C" fn wrapping_lookup(handle: *mut c_void, name: Passed<c_char>) -> u64 {
    let found = real()(handle, name);
    own(|| {
        name.bytes()
            .filter(|name| our_export(name) != Some(found))
            .and_then(|name| cuda::wrapper_for_symbol(name, found))
    })
    .unwrap_or(found)
}
