//! The boundary between the program and our own code.

use super::fault::{self, Fault};
use super::{memory, spare_stack, sys};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

static HAS_WORKED: AtomicBool = AtomicBool::new(false);

/// Runs our own work so that the program cannot tell: errno is kept, the thread is not cancelled,
/// its stack does not run out, and a fault stops here.
///
/// It gives `None` after a fault, and if this thread is inside our work already: we caused the
/// call ourselves, or a signal or fork handler made it, and the thread may be holding any lock.
pub fn own<T>(work: impl FnOnce() -> T) -> Option<T> {
    Inside::enter()?.run(work)
}

/// Whether any hook has been reached. Shells and launchers inherit the library, and never get here.
pub fn has_worked() -> bool {
    HAS_WORKED.load(Relaxed)
}

/// While this lives, hooks on its thread only forward.
pub struct Inside(());

impl Inside {
    pub fn enter() -> Option<Self> {
        if fault::has_stopped() || INSIDE.replace(true) {
            return None;
        }
        Some(Self(()))
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let mut work = Some(work);
        let mut result = None;
        spare_stack::with_room(&mut || result = work.take().and_then(Self::contain));
        result
    }

    fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
        let _errno = sys::keep_errno();
        let _uncancellable = sys::defer_cancellation();
        let result = catch_unwind(AssertUnwindSafe(|| {
            if !has_worked() && !HAS_WORKED.swap(true, Relaxed) {
                word_panics();
            }
            work()
        }));
        match &result {
            Err(payload) => fault::stop(payload.downcast_ref().copied().unwrap_or(Fault::Panic)),
            Ok(_) if memory::has_run_short() => fault::stop(Fault::ShortOfMemory),
            Ok(_) => {}
        }
        result.ok()
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

fn word_panics() {
    std::panic::set_hook(Box::new(|panic| {
        fault::warn_once(format_args!(
            "internal fault; calls are only forwarded from here on: {panic}"
        ));
    }));
}
