//! A mutex that cannot hang the program.
//!
//! A holder may never come back: a signal handler can call `exit` or `longjmp` on top of it, and a
//! fork handler can wait for the very thread that wants the lock. So a waiter gives up in the end:
//! soon if the holder sleeps, and only after minutes if it is computing, as it does for the marks
//! of a huge block.

use super::fault::{self, Fault};
use super::sys;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

/// A lock is normally held for less time than it takes to fall asleep.
const YIELDS: u32 = 200;
const NAP: Duration = Duration::from_micros(200);
/// About three seconds. Naps are counted, because the clock goes on while a debugger stops us.
const PATIENCE: u32 = 12_000;

/// So many times that, about two minutes, for a holder that keeps using the processor.
const ROUNDS_FOR_A_BUSY_HOLDER: u32 = 40;

/// The holders that are known to be busy with something that may take long.
static SLOW_HOLDERS: AtomicU32 = AtomicU32::new(0);

pub struct Lock<T> {
    mutex: Mutex<T>,
    /// The id of the thread that took it last.
    holder: AtomicI32,
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            mutex: Mutex::new(value),
            holder: AtomicI32::new(0),
        }
    }

    /// Only for use inside [`guard::own`].
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    /// Poisoning is ignored: after a panic, [`guard::own`] starts nothing more.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let held = match self.mutex.try_lock() {
            Ok(held) => held,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        self.holder.store(sys::thread_id(), Relaxed);
        Some(held)
    }

    #[cold]
    fn wait(&self) -> MutexGuard<'_, T> {
        for _ in 0..YIELDS {
            std::thread::yield_now();
            if let Some(held) = self.try_lock() {
                return held;
            }
        }
        let holders_time = || sys::processor_time(self.holder.load(Relaxed));
        for _ in 0..ROUNDS_FOR_A_BUSY_HOLDER {
            let time_before = holders_time();
            if let Some(held) = self.nap_until_free() {
                return held;
            }
            if holders_time() == time_before || fault::has_stopped() {
                break;
            }
        }
        fault::give_up(Fault::Stuck)
    }

    fn nap_until_free(&self) -> Option<MutexGuard<'_, T>> {
        let mut naps = 0;
        while naps < PATIENCE && !fault::has_stopped() {
            std::thread::sleep(NAP);
            if let Some(held) = self.try_lock() {
                return Some(held);
            }
            naps += 1;
            if SLOW_HOLDERS.load(Relaxed) > 0 {
                naps = 0;
            }
        }
        None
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
