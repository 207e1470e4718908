//! What each byte of a mapping was when it was last copied, to tell later which side changed it.

use crate::span::Span;
use std::ops::Range;

/// Read as floats, doubles or integers, these bytes are finite numbers that keep their top 16 bits
/// when a small number is added.
const PATTERN: [u8; 8] = 0x432a_8c37_4b2a_8c37_u64.to_le_bytes();
/// Runs are reported up to this many from the start, and as many of the longest.
const RUNS_KEPT: usize = 16;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mark {
    Unknown,
    /// Both sides had the remembered value.
    Copied,
    /// The device was given the pattern, and nothing has been copied since.
    Filled,
    /// Part of a pointer that is attached; the remembered value is the host's.
    Attached,
    /// The runtime may have written it, as when a copy lands on an attached pointer.
    Doubtful,
}

#[derive(Debug, Default)]
pub struct Shadow {
    begin: u64,
    remembered: Vec<u8>,
    marks: Vec<Mark>,
}

/// The bytes that met a condition.
#[derive(Debug, Default, PartialEq)]
pub struct Found {
    pub bytes: u64,
    pub runs: Vec<Span>,
}

impl Found {
    fn add(&mut self, run: Span) {
        self.bytes += run.len();
        if run.is_empty() {
            return;
        }
        if self.runs.len() < 2 * RUNS_KEPT {
            self.runs.push(run);
        } else if let Some(shortest) = self.runs[RUNS_KEPT..]
            .iter_mut()
            .min_by_key(|kept| kept.len())
        {
            *shortest = if run.len() > shortest.len() {
                run
            } else {
                *shortest
            };
        }
    }
}

impl Shadow {
    pub fn new(span: Span) -> Self {
        let length = span.len() as usize;
        Self {
            begin: span.begin,
            remembered: vec![0; length],
            marks: vec![Mark::Unknown; length],
        }
    }

    pub fn span(&self) -> Span {
        Span::sized(self.begin, self.marks.len() as u64)
    }

    fn range(&self, span: Span) -> Range<usize> {
        let inside = self.span().intersection(span);
        if inside.is_empty() {
            0..0
        } else {
            (inside.begin - self.begin) as usize..(inside.end - self.begin) as usize
        }
    }

    pub fn has(&self, span: Span, mark: Mark) -> bool {
        // Without an early exit, this is vectorised.
        self.marks[self.range(span)]
            .iter()
            .fold(false, |any, other| any | (*other == mark))
    }

    pub fn forget(&mut self, span: Span) {
        let range = self.range(span);
        self.marks[range].fill(Mark::Unknown);
    }

    /// Notes a copy in either direction of the host bytes from `begin`. The runtime protects
    /// attached pointers in updates and copies back, but not always when a map copies in.
    pub fn copied(&mut self, begin: u64, host: &[u8], keeps_attachments: bool) {
        let span = Span::sized(begin, host.len() as u64);
        let range = self.range(span);
        if !self.has(span, Mark::Attached) && !self.has(span, Mark::Doubtful) {
            self.marks[range.clone()].fill(Mark::Copied);
            return self.remembered[range.clone()].copy_from_slice(&host[..range.len()]);
        }
        for (index, byte) in range.zip(host) {
            match self.marks[index] {
                Mark::Attached | Mark::Doubtful if keeps_attachments => {}
                Mark::Attached | Mark::Doubtful => {
                    (self.marks[index], self.remembered[index]) = (Mark::Doubtful, *byte)
                }
                _ => (self.marks[index], self.remembered[index]) = (Mark::Copied, *byte),
            }
        }
    }

    pub fn attached(&mut self, address: u64, host_value: u64) {
        let range = self.range(Span::sized(address, 8));
        if range.len() == 8 {
            self.marks[range.clone()].fill(Mark::Attached);
            self.remembered[range].copy_from_slice(&host_value.to_le_bytes());
        }
    }

    /// Keeps the pattern away from bytes that the runtime may have written.
    pub fn spare(&mut self, span: Span) {
        let range = self.range(span);
        self.marks[range]
            .iter_mut()
            .filter(|mark| **mark == Mark::Unknown)
            .for_each(|mark| *mark = Mark::Doubtful);
    }

    /// Gives the pattern to each stretch that nothing was copied to, through `write`.
    pub fn fill(&mut self, mut write: impl FnMut(u64, &[u8]) -> bool) {
        let mut start = 0;
        for stretch in self.marks.chunk_by_mut(|a, b| a == b) {
            let bytes = &mut self.remembered[start..start + stretch.len()];
            if stretch[0] == Mark::Unknown {
                bytes
                    .iter_mut()
                    .zip(PATTERN.iter().cycle())
                    .for_each(|(byte, pattern)| *byte = *pattern);
                if write(self.begin + start as u64, bytes) {
                    stretch.fill(Mark::Filled);
                }
            }
            start += stretch.len();
        }
    }

    /// Whether one side's bytes from `begin` are all as remembered.
    pub fn matches(&self, begin: u64, bytes: &[u8]) -> bool {
        self.remembered[self.range(Span::sized(begin, bytes.len() as u64))] == *bytes
    }

    /// The bytes from `begin` that `changed` altered since their last copy and `other` does not have.
    pub fn newer(
        &self,
        begin: u64,
        changed: &[u8],
        other: &[u8],
        counts: impl Fn(Mark) -> bool,
    ) -> Found {
        self.find(begin, changed.len(), |at, mark, old| {
            counts(mark) && changed[at] != old && other.get(at) != Some(&changed[at])
        })
    }

    /// The device's bytes from `begin` that still hold the pattern.
    pub fn unwritten(&self, begin: u64, device: &[u8]) -> Found {
        self.find(begin, device.len(), |at, mark, old| {
            mark == Mark::Filled && device[at] == old
        })
    }

    /// Whether, as numbers of this width, the bytes look like the pattern plus something small.
    /// Of 4-byte numbers only every other one is tried: the rest hold the top of a double.
    pub fn is_derived(&self, begin: u64, device: &[u8], width: usize) -> bool {
        let range = self.range(Span::sized(begin, device.len() as u64));
        let numbers = || {
            device
                .chunks(8)
                .zip(self.remembered[range.clone()].chunks(8))
                .filter_map(|(now, old)| now.get(..width).zip(old.get(..width)))
        };
        range.len() == device.len()
            && self.marks[range.clone()]
                .iter()
                .all(|mark| *mark == Mark::Filled)
            && numbers().all(|(now, old)| now[width - 2..] == old[width - 2..])
            && numbers().any(|(now, old)| now != old)
    }

    /// The aligned words of `span` that were copied or attached: their address, mark and host value.
    pub fn words(&self, span: Span) -> impl Iterator<Item = (u64, Mark, u64)> {
        let inside = self.span().intersection(span);
        (inside.begin.next_multiple_of(8)..inside.end.saturating_sub(7))
            .step_by(8)
            .filter_map(|address| {
                let index = (address - self.begin) as usize;
                let (mark, value) = (
                    self.marks[index],
                    u64::from_le_bytes(*self.remembered[index..].first_chunk()?),
                );
                (mark == self.marks[index + 7] && !matches!(mark, Mark::Unknown | Mark::Filled))
                    .then_some((address, mark, value))
            })
    }

    fn find(
        &self,
        begin: u64,
        length: usize,
        condition: impl Fn(usize, Mark, u8) -> bool,
    ) -> Found {
        let (mut found, mut run) = (Found::default(), Span::default());
        for (at, index) in self.range(Span::sized(begin, length as u64)).enumerate() {
            if condition(at, self.marks[index], self.remembered[index]) {
                let address = begin + at as u64;
                if run.end != address {
                    found.add(std::mem::replace(&mut run, Span::sized(address, 0)));
                }
                run.end += 1;
            }
        }
        found.add(run);
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(length: u64) -> (Shadow, Vec<u8>) {
        let (mut shadow, mut device) = (Shadow::new(Span::sized(64, length)), Vec::new());
        shadow.fill(|_, bytes| {
            device.extend(bytes);
            true
        });
        (shadow, device)
    }

    #[test]
    fn only_the_side_that_changed_is_newer() {
        let mut shadow = Shadow::new(Span::sized(64, 4));
        shadow.copied(64, &[1, 2, 3, 4], false);
        let (host, device) = ([9, 2, 7, 4], [1, 8, 7, 4]);
        assert_eq!(
            shadow.newer(64, &host, &device, |_| true).runs,
            [Span::sized(64, 1)]
        );
        assert_eq!(
            shadow.newer(64, &device, &host, |_| true).runs,
            [Span::sized(65, 1)]
        );
    }

    #[test]
    fn sums_into_the_pattern_are_recognised_and_plain_stores_are_not() {
        let (shadow, pattern) = filled(8);
        let (double, float) = (
            f64::from_le_bytes(PATTERN),
            f32::from_le_bytes(*PATTERN.first_chunk().unwrap()),
        );
        assert!(shadow.is_derived(64, &(double + 1234.5).to_le_bytes(), 8));
        assert!(shadow.is_derived(64, &(float + 100.0).to_le_bytes(), 4));
        assert!(shadow.is_derived(64, &(u64::from_le_bytes(PATTERN) - 70_000).to_le_bytes(), 8));
        assert!(
            !shadow.is_derived(64, &1234.5f64.to_le_bytes(), 8)
                && !shadow.is_derived(64, &pattern, 8)
        );
        assert!(!shadow.is_derived(64, &[&[1, 0, 0, 0], &pattern[4..]].concat(), 4));
    }

    #[test]
    fn a_long_unwritten_run_is_kept_among_many_short_ones() {
        let (shadow, mut device) = filled(1000);
        (0..900).step_by(3).for_each(|at| device[at] = 0);
        let found = shadow.unwritten(64, &device);
        assert_eq!((found.bytes, found.runs.len()), (700, 32));
        assert!(found.runs.contains(&Span::sized(64 + 898, 102)));
    }
}
