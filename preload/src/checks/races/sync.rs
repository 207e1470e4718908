//! Barriers, locks and `single`. A thread that has to wait lets the others run.

use super::league::Pause;
use super::thread::Thread;
use omplens_core::races::Lock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

impl Thread<'_> {
    pub fn barrier(&self) {
        if self.team_size() > 1 {
            self.pause(Pause::AtBarrier);
        }
    }

    /// Whether it is the first to come to its next `single` construct.
    pub fn is_single(&self) -> bool {
        let Some(region) = self.shared_region() else {
            return true;
        };
        self.singles.update(|count| count + 1);
        let is_first = region.singles.get() < self.singles.get();
        region.singles.update(|count| count.max(self.singles.get()));
        is_first
    }

    pub fn flush(&self) {
        self.tell_detector(|detector, strand, who| {
            detector.release(strand, who);
            detector.acquire(strand, who);
        });
        self.note_idle();
    }

    /// Teams on other cores may want it too.
    pub fn lock(&self, lock: Lock, is_taken: &AtomicBool) {
        self.lock_by(lock, || !is_taken.swap(true, Acquire));
    }

    pub fn unlock(&self, lock: Lock, is_taken: &AtomicBool) {
        self.leave(lock);
        is_taken.store(false, Release);
        if matches!(lock, Lock::Named(_)) {
            self.note_idle();
        }
    }

    pub fn lock_by(&self, lock: Lock, try_lock: impl Fn() -> bool) {
        while !try_lock() {
            self.pause(Pause::Stalled);
        }
        self.enter(lock);
    }

    /// It has got a lock.
    pub fn enter(&self, lock: Lock) {
        self.change(|who| {
            if let Some(free) = who.locks.iter_mut().find(|it| it.is_none()) {
                *free = Some(lock);
            }
        });
        if matches!(lock, Lock::Named(_) | Lock::Ordered) {
            self.tell_detector(|detector, strand, who| detector.acquire(strand, who));
        }
    }

    pub fn leave(&self, lock: Lock) {
        if matches!(lock, Lock::Named(_) | Lock::Ordered) {
            self.tell_detector(|detector, strand, who| detector.release(strand, who));
        }
        self.change(|who| {
            if let Some(held) = who.locks.iter_mut().rfind(|it| **it == Some(lock)) {
                *held = None;
            }
        });
    }

    /// Each of flang's threads makes both levels of a combined reduction.
    pub fn reduction_lock(&self) -> Lock {
        let is_of_threads = self.region.is_some() || self.serial_depth.get() > 0;
        if is_of_threads && !self.kernel().is_flangs {
            Lock::Reduction
        } else {
            Lock::TeamsReduction
        }
    }
}
