//! The boundary between the program and our own code.

use crate::{lifecycle, memory, sys, trace};
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

static STOPPED: AtomicBool = AtomicBool::new(false);

/// Why our own work ends for good, after which hooks only forward.
#[derive(Clone, Copy)]
pub enum Fault {
    Panic,
    ShortOfMemory,
    Stuck,
}

impl Fault {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Panic => "omplens had an internal fault",
            Self::ShortOfMemory => "memory is short",
            Self::Stuck => "a signal or fork handler kept another thread's record from finishing",
        }
    }
}

/// Runs our own work so that the program cannot tell: errno is kept, the thread is not cancelled,
/// and a fault stops here.
///
/// It gives `None` after a fault, and if this thread is inside our work already: we caused the
/// call ourselves, or a signal or fork handler made it, and the thread may be holding any lock.
pub fn own<T>(work: impl FnOnce() -> T) -> Option<T> {
    Inside::enter()?.run(work)
}

/// While this lives, hooks on its thread only forward.
pub struct Inside(());

impl Inside {
    pub fn enter() -> Option<Self> {
        if has_stopped() || INSIDE.replace(true) {
            return None;
        }
        Some(Self(()))
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let _errno = sys::keep_errno();
        let _uncancellable = sys::defer_cancellation();
        let result = catch_unwind(AssertUnwindSafe(|| {
            lifecycle::watch_process();
            work()
        }));
        match &result {
            Err(payload) => stop(payload.downcast_ref().copied().unwrap_or(Fault::Panic)),
            Ok(_) if memory::has_run_short() => stop(Fault::ShortOfMemory),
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

/// Leaves the work in hand, from anywhere inside [`own`].
pub fn give_up(fault: Fault) -> ! {
    resume_unwind(Box::new(fault))
}

pub fn has_stopped() -> bool {
    STOPPED.load(Relaxed)
}

fn stop(fault: Fault) {
    if STOPPED.swap(true, Relaxed) {
        return;
    }
    let _ = catch_unwind(|| {
        let reason = fault.reason();
        warn_once(format_args!(
            "{reason}; calls are only forwarded from here on"
        ));
        trace::abandon(reason);
    });
}

/// Prints the process's first warning, and no later one.
pub fn warn_once(message: impl Display) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        sys::write_to_stderr(&format!("omplens: warning: {message}\n"));
    }
}
