//! A value and a mark for each byte of a short range.

use super::{Attachments, Mark, PATTERN, Word};
use crate::POINTER_SIZE;
use crate::span::Span;
use std::ops::Range;

/// The top of a number that starts from the pattern, which adding something small leaves alone.
const STABLE_BYTES: usize = 2;

#[derive(Clone, Debug)]
pub struct Exact {
    begin: u64,
    remembered: Vec<u8>,
    marks: Vec<Mark>,
}

/// Both sides' bytes for part of an [`Exact`], as they are now.
#[derive(Clone, Copy)]
pub struct View<'a> {
    span: Span,
    remembered: &'a [u8],
    marks: &'a [Mark],
    /// Empty if they cannot be read.
    host: &'a [u8],
    device: &'a [u8],
}

/// What numbers that started as the pattern look like. The last that applies counts.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Descent {
    Unchanged,
    /// The pattern plus something small.
    Derived,
    Unrelated,
}

impl Exact {
    pub fn unknown(span: Span) -> Self {
        Self::uniform(span.begin, vec![0; span.len() as usize], Mark::Unknown)
    }

    pub fn uniform(begin: u64, remembered: Vec<u8>, mark: Mark) -> Self {
        Self {
            begin,
            marks: vec![mark; remembered.len()],
            remembered,
        }
    }

    /// `span` must lie inside.
    fn range(&self, span: Span) -> Range<usize> {
        let start = (span.begin - self.begin) as usize;
        start..start + span.len() as usize
    }

    pub fn remembered(&self, span: Span) -> &[u8] {
        &self.remembered[self.range(span)]
    }

    pub fn has(&self, span: Span, mark: Mark) -> bool {
        // Without an early exit, this is vectorised.
        let mut found = false;
        for other in &self.marks[self.range(span)] {
            found |= *other == mark;
        }
        found
    }

    pub fn has_pointers(&self, span: Span) -> bool {
        self.has(span, Mark::Attached) || self.has(span, Mark::Doubtful)
    }

    pub fn forget(&mut self, span: Span) {
        let range = self.range(span);
        self.marks[range].fill(Mark::Unknown);
    }

    pub fn set(&mut self, span: Span, bytes: &[u8], mark: Mark) {
        let range = self.range(span);
        self.marks[range.clone()].fill(mark);
        self.remembered[range].copy_from_slice(bytes);
    }

    pub fn copied(&mut self, span: Span, host: &[u8], attachments: Attachments) {
        if !self.has_pointers(span) {
            self.set(span, host, Mark::Copied);
            return;
        }
        for (index, byte) in self.range(span).zip(host) {
            let is_pointer = matches!(self.marks[index], Mark::Attached | Mark::Doubtful);
            if is_pointer && attachments == Attachments::Kept {
                continue;
            }
            self.remembered[index] = *byte;
            self.marks[index] = if is_pointer {
                Mark::Doubtful
            } else {
                Mark::Copied
            };
        }
    }

    pub fn spare(&mut self, span: Span) {
        let range = self.range(span);
        for mark in &mut self.marks[range] {
            if *mark == Mark::Unknown {
                *mark = Mark::Doubtful;
            }
        }
    }

    /// Gives the pattern to each stretch that nothing was copied to, and names it.
    pub fn fill(&mut self, filled: &mut dyn FnMut(Span)) {
        let mut start = 0;
        for stretch in self.marks.chunk_by_mut(|a, b| a == b) {
            if stretch[0] == Mark::Unknown {
                let span = Span::sized(self.begin + start as u64, stretch.len() as u64);
                self.remembered[start..start + stretch.len()].copy_from_slice(&pattern(span));
                stretch.fill(Mark::Filled);
                filled(span);
            }
            start += stretch.len();
        }
    }

    /// The whole, aligned ones whose values are known.
    pub fn words(&self, span: Span) -> impl Iterator<Item = Word> {
        const WORD: usize = POINTER_SIZE as usize;
        let first = span.begin.next_multiple_of(POINTER_SIZE).min(span.end);
        let range = self.range(Span::between(first, span.end));
        let values = self.remembered[range.clone()].as_chunks::<WORD>().0;
        let marks = self.marks[range].as_chunks::<WORD>().0;
        let words = values.iter().zip(marks).enumerate();
        words.filter_map(move |(index, (value, [mark, .., last]))| {
            let is_known = mark == last && !matches!(mark, Mark::Unknown | Mark::Filled);
            is_known.then_some(Word {
                address: first + (index * WORD) as u64,
                mark: *mark,
                value: u64::from_ne_bytes(*value),
            })
        })
    }

    pub fn view<'a>(&'a self, span: Span, host: &'a [u8], device: &'a [u8]) -> View<'a> {
        View {
            span,
            remembered: self.remembered(span),
            marks: &self.marks[self.range(span)],
            host,
            device,
        }
    }
}

pub fn pattern(span: Span) -> Vec<u8> {
    let length = span.len() as usize;
    let mut bytes = PATTERN.repeat(length.div_ceil(PATTERN.len()));
    bytes.truncate(length);
    bytes
}

/// Of 4-byte numbers only every other one is tried: the rest hold the top of a double.
fn descent(before: &[u8], now: &[u8], width: usize) -> Descent {
    let top = width - STABLE_BYTES..width;
    let mut descent = Descent::Unchanged;
    for (now, before) in now.chunks(PATTERN.len()).zip(before.chunks(PATTERN.len())) {
        if now.len() < width {
            break;
        }
        if now[top.clone()] != before[top.clone()] {
            return Descent::Unrelated;
        }
        if now[..width] != before[..width] {
            descent = Descent::Derived;
        }
    }
    descent
}

/// Whether bytes that were the pattern now look like the pattern plus something small.
pub fn is_sum(before: &[u8], now: &[u8]) -> bool {
    let widths = [size_of::<u32>(), size_of::<u64>()];
    before.iter().all(|byte| PATTERN.contains(byte))
        && widths
            .iter()
            .any(|width| descent(before, now, *width) == Descent::Derived)
}

impl View<'_> {
    /// The runs that the host has changed since their last copy, and the device does not have.
    pub fn host_newer(&self, visit: &mut dyn FnMut(Span)) {
        self.newer(self.host, self.device, &[Mark::Copied], visit);
    }

    pub fn host_bytes(&self, run: Span) -> &[u8] {
        &self.host[(run.begin - self.span.begin) as usize..][..run.len() as usize]
    }

    /// The same the other way round.
    pub fn device_newer(&self, visit: &mut dyn FnMut(Span)) {
        self.newer(self.device, self.host, &[Mark::Copied, Mark::Filled], visit);
    }

    fn newer(&self, changed: &[u8], other: &[u8], marks: &[Mark], visit: &mut dyn FnMut(Span)) {
        if changed.is_empty() || changed == self.remembered {
            return;
        }
        let is_newer = |at: usize| {
            changed[at] != self.remembered[at]
                && marks.contains(&self.marks[at])
                && other.get(at) != Some(&changed[at])
        };
        self.runs(is_newer, visit);
    }

    /// The runs that the host has changed and the device has not.
    pub fn unsent(&self, visit: &mut dyn FnMut(Span)) {
        let is_unsent = |at: usize| {
            self.marks[at] == Mark::Copied
                && self
                    .host
                    .get(at)
                    .is_some_and(|it| *it != self.remembered[at])
                && self.device[at] == self.remembered[at]
        };
        self.runs(is_unsent, visit);
    }

    /// The runs in which the device still holds the pattern.
    pub fn unwritten(&self, visit: &mut dyn FnMut(Span)) {
        // Most results have none, and this is far quicker to see.
        let pairs = self.device.iter().zip(self.remembered);
        if !pairs.fold(false, |any, (now, before)| any | (now == before)) {
            return;
        }
        let is_unwritten =
            |at: usize| self.marks[at] == Mark::Filled && self.device[at] == self.remembered[at];
        self.runs(is_unwritten, visit);
    }

    pub fn host_has_data(&self, run: Span) -> bool {
        let skipped = (run.begin - self.span.begin) as usize;
        let mut bytes = self.host.iter().skip(skipped).take(run.len() as usize);
        bytes.any(|byte| *byte != 0)
    }

    /// Reads the device's bytes as numbers of this width.
    pub fn descent(&self, width: usize) -> Descent {
        if self.marks.iter().any(|mark| *mark != Mark::Filled) {
            return Descent::Unrelated;
        }
        descent(self.remembered, self.device, width)
    }

    fn runs(&self, condition: impl Fn(usize) -> bool, visit: &mut dyn FnMut(Span)) {
        let length = self.marks.len();
        let mut next = 0;
        while let Some(start) = (next..length).find(|at| condition(*at)) {
            next = (start..length).find(|at| !condition(*at)).unwrap_or(length);
            visit(Span::sized(
                self.span.begin + start as u64,
                (next - start) as u64,
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_aligned_and_known_words_are_given() {
        let mut exact = Exact::uniform(5, Vec::from_iter(5..45), Mark::Copied);
        exact.forget(Span::sized(23, 1));
        let addresses = |span| Vec::from_iter(exact.words(span).map(|it| it.address));
        assert_eq!(addresses(Span::between(5, 45)), [8, 24, 32]);
        assert_eq!(addresses(Span::between(9, 39)), [24]);
        assert_eq!(addresses(Span::between(41, 45)), [0; 0]);

        let first = exact.words(Span::between(5, 45)).next().unwrap();
        assert_eq!(first.value.to_ne_bytes(), [8, 9, 10, 11, 12, 13, 14, 15]);
    }
}
