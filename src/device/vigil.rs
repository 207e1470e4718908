//! Tells which parts of a large mapping must be compared with the host before a kernel.
//!
//! The host's own code is seen to touch pages. Most libraries may write anywhere, so all of the mapping is
//! due after any call of one. What even that misses, such as another process's write, is found when
//! the launches since the last whole comparison have earned the next.

use crate::shadow::{PAGE, aligned_parts};
use crate::span::Span;
use std::collections::BTreeSet;

/// Each launch earns the comparison of so many bytes.
const EARNED: u64 = 64 << 10;

#[derive(Default)]
pub struct Vigil {
    /// Those that the host has touched since, or in which it differed then.
    pages: BTreeSet<u64>,
    /// How often unseen code had run at the last whole comparison, if there was one.
    unseen_runs: Option<u64>,
    credit: u64,
}

impl Vigil {
    /// For bytes that the host may have changed.
    pub fn suspect(&mut self, span: Span) {
        if self.unseen_runs.is_some() {
            let pages = aligned_parts(span, PAGE).map(|it| it.begin - it.begin % PAGE);
            self.pages.extend(pages);
        }
    }

    /// The parts of `span` to compare now. The caller must suspect again those that differ.
    pub fn take_due(&mut self, span: Span, mapping: Span, unseen_runs: u64) -> Vec<Span> {
        if !span.covers(mapping) {
            return vec![span];
        }
        self.credit += EARNED;
        let pages = std::mem::take(&mut self.pages);
        if self.unseen_runs.replace(unseen_runs) != Some(unseen_runs) || self.credit >= span.len() {
            self.credit = 0;
            return vec![span];
        }
        let mut due: Vec<Span> = Vec::new();
        for part in pages
            .into_iter()
            .map(|it| Span::sized(it, PAGE).intersection(span))
        {
            match due.last_mut() {
                Some(last) if last.end == part.begin => last.end = part.end,
                _ => due.push(part),
            }
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAPPING: Span = Span {
        begin: 100,
        end: 100 + 4 * EARNED,
    };

    #[test]
    fn only_touched_pages_are_due_until_the_whole_has_been_earned() {
        let mut vigil = Vigil::default();
        assert_eq!(vigil.take_due(MAPPING, MAPPING, 0), [MAPPING]);
        vigil.suspect(Span::sized(PAGE - 1, 2));
        assert_eq!(
            vigil.take_due(MAPPING, MAPPING, 0),
            [Span::between(100, 2 * PAGE)]
        );
        assert_eq!(vigil.take_due(MAPPING, MAPPING, 0), []);
        assert_eq!(vigil.take_due(MAPPING, MAPPING, 0), []);
        assert_eq!(vigil.take_due(MAPPING, MAPPING, 0), [MAPPING]);
    }

    #[test]
    fn all_is_due_after_unseen_code() {
        let mut vigil = Vigil::default();
        vigil.take_due(MAPPING, MAPPING, 0);
        assert_eq!(vigil.take_due(MAPPING, MAPPING, 1), [MAPPING]);
    }
}
