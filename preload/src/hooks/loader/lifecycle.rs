//! Loading, fork, unloading and exit.

use super::exec;
use super::weak_symbols;
use crate::base::guard::{self, Inside, own};
use crate::base::user_pointer::Text;
use crate::base::{linker, sys};
use crate::observe;
use crate::process::trace;
use std::any::Any;
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;

/// Every lock of ours, held across `fork` so that the child finds none in use. Any fork
/// handler that runs meanwhile finds our hooks passive.
struct Fork {
    _locks: Vec<Box<dyn Any>>,
    _inside: Inside,
}

thread_local! {
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    if !guard::has_worked() {
        return;
    }
    let Some(inside) = Inside::enter() else {
        return;
    };
    if let Some(locks) = inside.run(observe::take_every_lock) {
        sys::set_forking(true);
        FORK.set(Some(ManuallyDrop::new(Fork {
            _locks: locks,
            _inside: inside,
        })));
    }
}

extern "C" fn after_fork() {
    sys::set_forking(false);
    if let Some(fork) = FORK.take() {
        drop(ManuallyDrop::into_inner(fork));
    }
}

extern "C" fn in_child() {
    if !guard::has_worked() {
        return;
    }
    sys::forked();
    after_fork();
    own(observe::forked);
}

/// glibc gives a constructor the arguments of `main`.
extern "C" fn at_load(_: c_int, _: *const Text, environment: *const Text) {
    // SAFETY: for a preloaded library, it is the one that the process started with.
    unsafe { exec::remember(environment) };
    // Registered first, our handlers run innermost, so no other one runs while we hold the locks.
    // SAFETY: the handlers are functions of a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child)) };
    weak_symbols::clear_at_start();
}

extern "C" fn at_exit() {
    if guard::has_worked() {
        own(trace::finish);
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn(c_int, *const Text, *const Text) = at_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

#[allow(missing_abi, reason = "in redhook's expansion")]
mod unloading {
    use super::*;

    redhook::hook! {
        unsafe fn dlclose(handle: *mut c_void) -> c_int => close_and_forget {
            // SAFETY: the program's own call, passed on.
            let result = unsafe { redhook::real!(dlclose)(handle) };
            linker::changed();
            result
        }
    }
}

/// GCC's shared AddressSanitizer refuses to start behind a preload, lest that replace `malloc`.
/// This one does not.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
