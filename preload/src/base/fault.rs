//! Our own faults. The first ends our work for good, after which hooks only forward.

use super::sys;
use once_cell::race::OnceBox;
use std::fmt::Display;
use std::panic::{catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static STOPPED: AtomicBool = AtomicBool::new(false);
static LAST_WORDS: OnceBox<fn(reason: &str)> = OnceBox::new();

#[derive(Clone, Copy)]
pub enum Fault {
    Panic,
    ShortOfMemory,
    Stuck,
}

impl Fault {
    fn reason(self) -> &'static str {
        match self {
            Self::Panic => "omplens had an internal fault",
            Self::ShortOfMemory => "memory is short",
            Self::Stuck => "a signal or fork handler kept another thread's record from finishing",
        }
    }
}

/// Leaves the work in hand, from anywhere inside the guard.
pub fn give_up(fault: Fault) -> ! {
    resume_unwind(Box::new(fault))
}

pub fn has_stopped() -> bool {
    STOPPED.load(Relaxed)
}

/// `tell` will be given the reason for stopping.
pub fn on_stop(tell: fn(reason: &str)) {
    LAST_WORDS.get_or_init(|| Box::new(tell));
}

pub(super) fn stop(fault: Fault) {
    if STOPPED.swap(true, Relaxed) {
        return;
    }
    let _ = catch_unwind(|| {
        let reason = fault.reason();
        warn_once(format_args!(
            "{reason}; calls are only forwarded from here on"
        ));
        if let Some(tell) = LAST_WORDS.get() {
            tell(reason);
        }
    });
}

/// Prints the process's first warning, and no later one.
pub fn warn_once(message: impl Display) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        sys::write_to_stderr(&format!("omplens: warning: {message}\n"));
    }
}
