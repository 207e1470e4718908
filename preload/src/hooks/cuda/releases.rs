//! The calls that end memory, one block at a time or with a whole context or module.

use super::Call;
use crate::base::guard::own;
use crate::base::user_pointer::UserPointer;
use crate::process::cuda_driver;
use crate::process::regions::{self, Remains, SUCCESS, TRACKER};
use omplens_core::span::Span;

fn primary_context(ordinal: i32) -> Option<u64> {
    TRACKER.lock().primaries.get(&ordinal).copied()
}

impl<Forward: FnOnce() -> i32> Call<Forward> {
    pub fn frees(self, address: u64) -> i32 {
        regions::release(self.name, address, Remains::Nothing, self.forward)
    }

    pub fn frees_in_stream(self, address: u64) -> i32 {
        regions::release(self.name, address, Remains::FreedBlock, self.forward)
    }

    pub fn unmaps(self, span: Span) -> i32 {
        regions::release_taken(self.name, self.forward, |regions| {
            regions.remove_overlapping(span)
        })
    }

    /// Frees everything of a context or module.
    pub fn tears_down(self, holder: u64) -> i32 {
        self.may_tear_down(|| Some(holder))
    }

    pub fn retains_primary(self, context: UserPointer<u64>, ordinal: i32) -> i32 {
        self.then(|| {
            if let Some(context) = context.get() {
                TRACKER.lock().primaries.insert(ordinal, context);
            }
        })
    }

    pub fn resets_primary(self, ordinal: i32) -> i32 {
        self.may_tear_down(|| primary_context(ordinal))
    }

    /// Only the last release of a primary context ends it.
    pub fn releases_primary(self, ordinal: i32) -> i32 {
        self.may_tear_down(|| match cuda_driver::is_primary_context_active(ordinal) {
            Some(true) => None,
            _ => primary_context(ordinal),
        })
    }

    /// `ended` is asked afterwards which context or module is gone.
    fn may_tear_down(self, ended: impl FnOnce() -> Option<u64>) -> i32 {
        let is_counted = own(|| TRACKER.lock().teardowns += 1).is_some();
        let status = regions::as_outer_call(self.name, self.forward);
        own(|| {
            if status == SUCCESS
                && let Some(holder) = ended()
            {
                TRACKER.lock().end_holder(holder, self.name);
            }
            if is_counted {
                let mut tracker = TRACKER.lock();
                tracker.teardowns = tracker.teardowns.saturating_sub(1);
            }
        });
        status
    }
}
