//! A mutex that cannot hang the program.
//!
//! A holder may never come back: a signal handler can call `exit` or `longjmp` on top of it, and a
//! fork handler can wait for the very thread that wants the lock. So a waiter gives up in the end.

use crate::guard::{self, Fault};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

/// A lock is normally held for less time than it takes to fall asleep.
const YIELDS: u32 = 200;
const NAP: Duration = Duration::from_micros(200);
/// About three seconds. Naps are counted, because the clock goes on while a debugger stops us.
const PATIENCE: u32 = 12_000;

/// The holders that are known to be busy with something that may take long.
static SLOW_HOLDERS: AtomicU32 = AtomicU32::new(0);

pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Only for use inside [`guard::own`].
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    /// Poisoning is ignored: after a panic, [`guard::own`] starts nothing more.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(held) => Some(held),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn wait(&self) -> MutexGuard<'_, T> {
        for _ in 0..YIELDS {
            std::thread::yield_now();
            if let Some(held) = self.try_lock() {
                return held;
            }
        }
        let mut naps = 0;
        while naps < PATIENCE && !guard::has_stopped() {
            std::thread::sleep(NAP);
            if let Some(held) = self.try_lock() {
                return held;
            }
            naps += 1;
            if SLOW_HOLDERS.load(Relaxed) > 0 {
                naps = 0;
            }
        }
        guard::give_up(Fault::Stuck)
    }
}

/// Runs work that waits for a disk or a device under a lock. Waiters stay patient meanwhile.
pub fn slowly<T>(work: impl FnOnce() -> T) -> T {
    SLOW_HOLDERS.fetch_add(1, Relaxed);
    let result = work();
    SLOW_HOLDERS.fetch_sub(1, Relaxed);
    result
}

/// A hash map that can start in a `static`.
pub type Map<K, V> = std::collections::HashMap<K, V, rustc_hash::FxBuildHasher>;

pub const fn new_map<K, V>() -> Map<K, V> {
    Map::with_hasher(rustc_hash::FxBuildHasher)
}
