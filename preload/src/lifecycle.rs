//! Fork, unloading and exit.

use crate::guard::{self, own};
use crate::{deep, linker, openmp, trace, tracker};
use std::any::Any;
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static WATCHING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Every lock of ours, held across `fork` so that the child finds none in use.
    static HELD: Cell<Option<ManuallyDrop<Box<dyn Any>>>> = const { Cell::new(None) };
}

/// Called by the first hook, so that a process that reaches none is left entirely alone.
pub fn watch_process() {
    if WATCHING.load(Relaxed) || WATCHING.swap(true, Relaxed) {
        return;
    }
    std::panic::set_hook(Box::new(|panic| {
        guard::warn_once(format_args!(
            "internal fault; calls are only forwarded from here on: {panic}"
        ));
    }));
    // SAFETY: the handlers are functions of a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child)) };
}

extern "C" fn before_fork() {
    // Other libraries' handlers run while we hold the locks, and must find our hooks passive.
    if !guard::set_busy(true) {
        // The order in which they nest everywhere else.
        let outer = (
            deep::MIRROR.lock(),
            openmp::STATE.lock(),
            tracker::TRACKER.lock(),
        );
        let locks = (
            outer,
            trace::RECORDER.lock(),
            linker::LINKER.lock(),
            deep::heap::pause(),
        );
        HELD.set(Some(ManuallyDrop::new(Box::new(locks))));
    }
}

extern "C" fn after_fork() {
    if let Some(locks) = HELD.take() {
        drop(ManuallyDrop::into_inner(locks));
        guard::set_busy(false);
    }
}

extern "C" fn in_child() {
    after_fork();
    own(|| {
        deep::forked();
        tracker::TRACKER.lock().forked();
        trace::RECORDER.lock().as_mut().map(trace::Recorder::forked)
    });
}

extern "C" fn at_exit() {
    if WATCHING.load(Relaxed) {
        own(|| trace::RECORDER.lock().as_mut().map(trace::Recorder::finish));
    }
}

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
