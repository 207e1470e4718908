//! Loading, fork, unloading and exit.

use crate::guard::{self, Inside, own};
use crate::passed::Text;
use crate::{deep, exec, images, linker, openmp, sanitize, sys, trace, tracker};
use std::any::Any;
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WATCHING: AtomicBool = AtomicBool::new(false);

/// Every lock of ours, held across `fork` so that the child finds none in use. Any fork
/// handler that runs meanwhile finds our hooks passive.
struct Fork {
    _locks: Vec<Box<dyn Any>>,
    _inside: Inside,
}

thread_local! {
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

/// Called by the first hook, so that the handlers do nothing in a process that reaches none.
pub fn watch_process() {
    if WATCHING.load(Relaxed) || WATCHING.swap(true, Relaxed) {
        return;
    }
    std::panic::set_hook(Box::new(|panic| {
        guard::warn_once(format_args!(
            "internal fault; calls are only forwarded from here on: {panic}"
        ));
    }));
}

/// Whether this thread is running the handlers around a `fork`.
pub fn is_forking() -> bool {
    let fork = FORK.take();
    let is_forking = fork.is_some();
    FORK.set(fork);
    is_forking
}

/// In the order in which they nest everywhere else.
fn take_every_lock() -> Vec<Box<dyn Any>> {
    vec![
        Box::new(images::IMAGES.lock()),
        Box::new(deep::MIRROR.lock()),
        Box::new(deep::heap::LARGE_BLOCKS.lock()),
        Box::new(openmp::STATE.lock()),
        Box::new(tracker::TRACKER.lock()),
        Box::new(sanitize::STATE.lock()),
        Box::new(sanitize::FATES.lock()),
        Box::new(trace::RECORDER.lock()),
        Box::new(linker::LINKER.lock()),
    ]
}

extern "C" fn before_fork() {
    if !WATCHING.load(Relaxed) {
        return;
    }
    let Some(inside) = Inside::enter() else {
        return;
    };
    if let Some(locks) = inside.run(take_every_lock) {
        FORK.set(Some(ManuallyDrop::new(Fork {
            _locks: locks,
            _inside: inside,
        })));
    }
}

extern "C" fn after_fork() {
    if let Some(fork) = FORK.take() {
        drop(ManuallyDrop::into_inner(fork));
    }
}

extern "C" fn in_child() {
    if !WATCHING.load(Relaxed) {
        return;
    }
    sys::forked();
    after_fork();
    own(|| {
        deep::forked();
        sanitize::forked();
        tracker::TRACKER.lock().forked();
        trace::forked();
    });
}

/// glibc gives a constructor the arguments of `main`.
extern "C" fn at_load(_: c_int, _: *const Text, environment: *const Text) {
    // SAFETY: for a preloaded library, it is the one that the process started with.
    unsafe { exec::remember(environment) };
    // Registered first, our handlers run innermost, so no other one runs while we hold the locks.
    // SAFETY: the handlers are functions of a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child)) };
    linker::probes::clear_at_start();
}

extern "C" fn at_exit() {
    if WATCHING.load(Relaxed) {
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
