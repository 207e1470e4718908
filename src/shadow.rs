//! What each byte of a mapping was when it was last copied, to tell later which side changed it.

use crate::POINTER_SIZE;
use crate::little_endian::u64_at;
use crate::span::Span;
use std::collections::TryReserveError;
use std::ops::Range;

/// Read as floats, doubles or integers, these bytes are finite numbers that keep their top 16 bits
/// when a small number is added.
pub const PATTERN: [u8; 8] = 0x432a_8c37_4b2a_8c37_u64.to_le_bytes();
/// Those top 16 bits.
const STABLE_BYTES: usize = 2;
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

/// What a copy does to the attached pointers in its range.
#[derive(Clone, Copy, PartialEq)]
pub enum Attachments {
    /// The runtime protects them in updates and copies back.
    Kept,
    /// It does not always when a map copies in.
    InDoubt,
}

#[derive(Debug)]
pub struct Shadow {
    begin: u64,
    remembered: Vec<u8>,
    marks: Vec<Mark>,
}

/// An aligned word that was copied or attached.
#[derive(Clone, Copy)]
pub struct Word {
    pub address: u64,
    pub mark: Mark,
    /// As the host had it.
    pub value: u64,
}

/// The bytes that met a condition.
#[derive(Debug, Default, PartialEq)]
pub struct Found {
    pub bytes: u64,
    pub runs: Vec<Span>,
}

impl Found {
    pub fn whole(span: Span) -> Self {
        let mut found = Self::default();
        found.add(span);
        found
    }

    fn add(&mut self, run: Span) {
        if run.is_empty() {
            return;
        }
        self.bytes += run.len();
        if self.runs.len() < 2 * RUNS_KEPT {
            self.runs.push(run);
            return;
        }
        let longest = &mut self.runs[RUNS_KEPT..];
        if let Some(shortest) = longest.iter_mut().min_by_key(|kept| kept.len())
            && run.len() > shortest.len()
        {
            *shortest = run;
        }
    }
}

/// One byte of a comparison.
struct Byte {
    /// Its index in the bytes that are being compared.
    index: usize,
    mark: Mark,
    remembered: u8,
}

fn try_filled<T: Clone>(value: T, length: usize) -> Result<Vec<T>, TryReserveError> {
    let mut filled = Vec::new();
    filled.try_reserve_exact(length)?;
    filled.resize(length, value);
    Ok(filled)
}

impl Shadow {
    /// The memory that it takes for each byte of its span.
    pub const COST: u64 = 2;

    pub fn new(span: Span) -> Result<Self, TryReserveError> {
        let length = span.len() as usize;
        Ok(Self {
            begin: span.begin,
            remembered: try_filled(0, length)?,
            marks: try_filled(Mark::Unknown, length)?,
        })
    }

    pub fn span(&self) -> Span {
        Span::sized(self.begin, self.marks.len() as u64)
    }

    fn range(&self, span: Span) -> Range<usize> {
        let inside = self.span().intersection(span);
        if inside.is_empty() {
            return 0..0;
        }
        let start = (inside.begin - self.begin) as usize;
        start..start + inside.len() as usize
    }

    fn range_of(&self, begin: u64, bytes: &[u8]) -> Range<usize> {
        self.range(Span::sized(begin, bytes.len() as u64))
    }

    pub fn has(&self, span: Span, mark: Mark) -> bool {
        // Without an early exit, this is vectorised.
        let mut found = false;
        for other in &self.marks[self.range(span)] {
            found |= *other == mark;
        }
        found
    }

    pub fn forget(&mut self, span: Span) {
        let range = self.range(span);
        self.marks[range].fill(Mark::Unknown);
    }

    /// Notes a copy in either direction of the host bytes from `begin`.
    pub fn copied(&mut self, begin: u64, host: &[u8], attachments: Attachments) {
        let span = Span::sized(begin, host.len() as u64);
        let range = self.range(span);
        if !self.has(span, Mark::Attached) && !self.has(span, Mark::Doubtful) {
            self.marks[range.clone()].fill(Mark::Copied);
            self.remembered[range.clone()].copy_from_slice(&host[..range.len()]);
            return;
        }
        for (index, byte) in range.zip(host) {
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

    pub fn attached(&mut self, address: u64, host_value: u64) {
        let bytes = host_value.to_le_bytes();
        let range = self.range_of(address, &bytes);
        if range.len() == bytes.len() {
            self.marks[range.clone()].fill(Mark::Attached);
            self.remembered[range].copy_from_slice(&bytes);
        }
    }

    /// Keeps the pattern away from bytes that the runtime may have written.
    pub fn spare(&mut self, span: Span) {
        let range = self.range(span);
        for mark in &mut self.marks[range] {
            if *mark == Mark::Unknown {
                *mark = Mark::Doubtful;
            }
        }
    }

    /// Gives the pattern to each stretch that nothing was copied to, through `write`.
    pub fn fill(&mut self, mut write: impl FnMut(u64, &[u8]) -> bool) {
        let mut start = 0;
        for stretch in self.marks.chunk_by_mut(|a, b| a == b) {
            if stretch[0] == Mark::Unknown {
                let bytes = &mut self.remembered[start..start + stretch.len()];
                for (byte, pattern) in bytes.iter_mut().zip(PATTERN.iter().cycle()) {
                    *byte = *pattern;
                }
                if write(self.begin + start as u64, bytes) {
                    stretch.fill(Mark::Filled);
                }
            }
            start += stretch.len();
        }
    }

    /// Whether one side's bytes from `begin` are all as remembered.
    pub fn matches(&self, begin: u64, bytes: &[u8]) -> bool {
        self.remembered[self.range_of(begin, bytes)] == *bytes
    }

    /// The bytes from `begin`, with one of these marks, that `changed` altered since their last
    /// copy and `other` does not have.
    pub fn newer(&self, begin: u64, changed: &[u8], other: &[u8], marks: &[Mark]) -> Found {
        let mut found = Found::default();
        self.visit_newer(begin, changed, other, marks, &mut |run| found.add(run));
        found
    }

    /// Gives every run of those bytes.
    pub fn visit_newer(
        &self,
        begin: u64,
        changed: &[u8],
        other: &[u8],
        marks: &[Mark],
        visit: &mut dyn FnMut(Span),
    ) {
        let is_newer = |byte: Byte| {
            let now = changed[byte.index];
            now != byte.remembered
                && marks.contains(&byte.mark)
                && other.get(byte.index) != Some(&now)
        };
        self.visit_runs(begin, changed, is_newer, visit);
    }

    /// Gives every run that the host has changed and the device has not.
    pub fn visit_unsent(&self, host: &[u8], device: &[u8], visit: &mut dyn FnMut(Span)) {
        let is_unsent = |byte: Byte| {
            byte.mark == Mark::Copied
                && host[byte.index] != byte.remembered
                && device.get(byte.index) == Some(&byte.remembered)
        };
        self.visit_runs(self.begin, host, is_unsent, visit);
    }

    /// The device's bytes from `begin` that still hold the pattern.
    pub fn unwritten(&self, begin: u64, device: &[u8]) -> Found {
        let is_unwritten =
            |byte: Byte| byte.mark == Mark::Filled && device[byte.index] == byte.remembered;
        let mut found = Found::default();
        self.visit_runs(begin, device, is_unwritten, &mut |run| found.add(run));
        found
    }

    /// Whether, as numbers of this width, the bytes look like the pattern plus something small.
    /// Of 4-byte numbers only every other one is tried: the rest hold the top of a double.
    pub fn is_derived(&self, begin: u64, device: &[u8], width: usize) -> bool {
        let range = self.range_of(begin, device);
        let marks = &self.marks[range.clone()];
        if range.len() != device.len() || marks.iter().any(|mark| *mark != Mark::Filled) {
            return false;
        }
        let top = width - STABLE_BYTES..width;
        let patterns = self.remembered[range].chunks(PATTERN.len());
        let mut has_changed = false;
        for (now, pattern) in device.chunks(PATTERN.len()).zip(patterns) {
            if now.len() < width {
                break;
            }
            if now[top.clone()] != pattern[top.clone()] {
                return false;
            }
            has_changed |= now[..width] != pattern[..width];
        }
        has_changed
    }

    pub fn words(&self, span: Span) -> impl Iterator<Item = Word> {
        let inside = self.span().intersection(span);
        let aligned = Span::between(inside.begin.next_multiple_of(POINTER_SIZE), inside.end);
        aligned
            .chunks(POINTER_SIZE)
            .filter(|word| word.len() == POINTER_SIZE)
            .filter_map(|word| self.word(word))
    }

    fn word(&self, span: Span) -> Option<Word> {
        let range = self.range(span);
        let mark = self.marks[range.start];
        if mark != self.marks[range.end - 1] || matches!(mark, Mark::Unknown | Mark::Filled) {
            return None;
        }
        Some(Word {
            address: span.begin,
            mark,
            value: u64_at(&self.remembered, range.start)?,
        })
    }

    /// Some of the runs may be empty.
    fn visit_runs(
        &self,
        begin: u64,
        bytes: &[u8],
        condition: impl Fn(Byte) -> bool,
        visit: &mut dyn FnMut(Span),
    ) {
        let mut run = Span::default();
        for (index, shadowed) in self.range_of(begin, bytes).enumerate() {
            let byte = Byte {
                index,
                mark: self.marks[shadowed],
                remembered: self.remembered[shadowed],
            };
            if !condition(byte) {
                continue;
            }
            let address = begin + index as u64;
            if run.end != address {
                visit(run);
                run = Span::sized(address, 0);
            }
            run.end += 1;
        }
        visit(run);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEGIN: u64 = 64;

    fn filled(length: u64) -> Shadow {
        let mut shadow = Shadow::new(Span::sized(BEGIN, length)).unwrap();
        shadow.fill(|_, _| true);
        shadow
    }

    #[test]
    fn a_shadow_that_cannot_be_allocated_is_an_error() {
        assert!(Shadow::new(Span::sized(BEGIN, 1 << 62)).is_err());
    }

    #[test]
    fn only_the_side_that_changed_is_newer() {
        let mut shadow = filled(4);
        shadow.copied(BEGIN, &[1, 2, 3, 4], Attachments::InDoubt);
        let host = [9, 2, 7, 4];
        let device = [1, 8, 7, 4];
        let newer = |changed, other| shadow.newer(BEGIN, changed, other, &[Mark::Copied]).runs;
        assert_eq!(newer(&host, &device), [Span::sized(BEGIN, 1)]);
        assert_eq!(newer(&device, &host), [Span::sized(BEGIN + 1, 1)]);
    }

    #[test]
    fn sums_into_the_pattern_are_recognised_and_plain_stores_are_not() {
        let shadow = filled(8);
        let double = f64::from_le_bytes(PATTERN);
        let float = f32::from_le_bytes(*PATTERN.first_chunk().unwrap());
        let integer = u64::from_le_bytes(PATTERN);
        assert!(shadow.is_derived(BEGIN, &(double + 1234.5).to_le_bytes(), 8));
        assert!(shadow.is_derived(BEGIN, &(float + 100.0).to_le_bytes(), 4));
        assert!(shadow.is_derived(BEGIN, &(integer - 70_000).to_le_bytes(), 8));
        assert!(!shadow.is_derived(BEGIN, &1234.5f64.to_le_bytes(), 8));
        assert!(!shadow.is_derived(BEGIN, &PATTERN, 8));
        assert!(!shadow.is_derived(BEGIN, &[&[1, 0, 0, 0], &PATTERN[4..]].concat(), 4));
    }

    #[test]
    fn a_long_unwritten_run_is_kept_among_many_short_ones() {
        let mut device = PATTERN.repeat(125);
        for index in (0..900).step_by(3) {
            device[index] = 0;
        }
        let found = filled(1000).unwritten(BEGIN, &device);
        assert_eq!(found.bytes, 700);
        assert_eq!(found.runs.len(), 2 * RUNS_KEPT);
        assert!(found.runs.contains(&Span::sized(BEGIN + 898, 102)));
    }
}
