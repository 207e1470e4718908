//! Counts the times that code has run which can write to the host's memory without being seen.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static HAS_RUN: AtomicBool = AtomicBool::new(false);
static IS_ALWAYS_RUNNING: AtomicBool = AtomicBool::new(false);
static COUNT: AtomicU64 = AtomicU64::new(0);

/// The program is about to call a library. This takes no lock, and its threads share no store.
#[inline]
pub fn library_called() {
    if !HAS_RUN.load(Relaxed) {
        HAS_RUN.store(true, Relaxed);
    }
}

/// Some of the program's own code has no checks.
pub fn code_is_unchecked() {
    IS_ALWAYS_RUNNING.store(true, Relaxed);
}

/// It is the same as at an earlier call only if no such code has started since.
pub fn count() -> u64 {
    if HAS_RUN.swap(false, Relaxed) || IS_ALWAYS_RUNNING.load(Relaxed) {
        COUNT.fetch_add(1, Relaxed);
    }
    COUNT.load(Relaxed)
}
