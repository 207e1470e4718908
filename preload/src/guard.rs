//! The boundary between the program and our own code.

use crate::{lifecycle, sys};
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

thread_local! {
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

static BROKEN: AtomicBool = AtomicBool::new(false);

/// Runs our own work so that the program cannot tell: errno is kept, the thread is not cancelled,
/// and a panic stops here. Gives `None` if our own work caused this call, or after a panic.
pub fn own<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    if BROKEN.load(Relaxed) || BUSY.replace(true) {
        return None;
    }
    let _errno = sys::keep_errno();
    lifecycle::watch_process();
    let result =
        sys::without_cancellation(|| catch_unwind(AssertUnwindSafe(work))).unwrap_or_else(|_| {
            BROKEN.store(true, Relaxed);
            None
        });
    BUSY.set(false);
    result
}

/// Marks this thread as holding our locks, or no longer, and gives what it was before.
pub fn set_busy(busy: bool) -> bool {
    BUSY.replace(busy)
}

/// Prints the process's first warning, and no later one.
pub fn warn_once(message: impl Display) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        sys::write_to_stderr(&format!("omplens: warning: {message}\n"));
    }
}

/// A mutex that ignores poisoning: after a panic, [`own`] runs nothing more.
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A hash map that can start in a `static`.
pub type Map<K, V> = std::collections::HashMap<K, V, rustc_hash::FxBuildHasher>;

pub const fn new_map<K, V>() -> Map<K, V> {
    Map::with_hasher(rustc_hash::FxBuildHasher)
}
