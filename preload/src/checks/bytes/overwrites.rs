//! Notices a kernel that overwrites the bytes which its `to` did not bring, and so hardly needed
//! them.

use super::checker::Checker;
use super::compare::Lacking;
use omplens_core::model::Mapping;
use omplens_core::shadow::{self, Found, PAGE};
use omplens_core::span::Span;
use omplens_core::trace::DifferenceKind;

const WORD: usize = size_of::<u64>();

/// Some of those bytes, as the device had them before the kernel.
pub struct Sample {
    lacking: Lacking,
    mapping: Mapping,
    span: Span,
    before: Vec<u8>,
}

impl Sample {
    pub fn take(checker: &Checker, mapping: &Mapping, lacking: Lacking) -> Option<Self> {
        let first = lacking.first_run.begin;
        let page = Span::sized(first - first % WORD as u64, PAGE);
        let span = lacking.comparison.span.intersection(page);
        Some(Self {
            lacking,
            mapping: *mapping,
            span,
            before: checker.read_device(mapping, span)?,
        })
    }

    pub fn check(self, checker: &Checker) {
        let Some(after) = checker.read_device(&self.mapping, self.span) else {
            return;
        };
        if is_overwritten(&self.before, &after) {
            let comparison = self.lacking.comparison;
            comparison.report(DifferenceKind::Overwritten, Found::whole(self.span));
        }
    }
}

/// A few words may get the value that they had. A sum into the fill pattern has read it.
fn is_overwritten(before: &[u8], after: &[u8]) -> bool {
    let words = before.chunks(WORD).zip(after.chunks(WORD));
    let changes: Vec<bool> = words.map(|(old, new)| old != new).collect();
    let changed = changes.iter().filter(|has_changed| **has_changed).count();
    changes.first() == Some(&true) && 2 * changed > changes.len() && !shadow::is_sum(before, after)
}
