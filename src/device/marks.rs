//! What has happened to each byte of a device block. `--sanitize` keeps one mark for each.
//!
//! Marks are handled eight to a word, here and in the checks that are put into kernels, so each
//! constant has its bit in all eight bytes.

use crate::trace::Operation;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const WORD: usize = size_of::<u64>();
pub const EVERY_BYTE: u64 = u64::from_ne_bytes([1; WORD]);

/// It has a value that a kernel may rely on.
pub const USABLE: u64 = EVERY_BYTE;
/// That value came from outside the kernels.
pub const SENT: u64 = EVERY_BYTE << 1;
/// A kernel wrote that value, and no copy has fetched it.
pub const WRITTEN: u64 = EVERY_BYTE << 2;
/// A read shifts those three bits onto the next three.
pub const READ_SHIFT: u32 = 3;
/// Its present value has been read, so another read changes nothing.
pub const READ: u64 = USABLE << READ_SHIFT;
/// A value that was sent has been read.
pub const READ_AS_SENT: u64 = SENT << READ_SHIFT;
/// A value that a kernel wrote has been read.
pub const READ_AS_WRITTEN: u64 = WRITTEN << READ_SHIFT;
/// It lies in a live block.
pub const VALID: u64 = EVERY_BYTE << 6;
/// It would be usable, but the host has changed its own copy.
pub const STALE: u64 = EVERY_BYTE << STALE_SHIFT;
const STALE_SHIFT: u32 = 7;

pub const SHIFTED_BY_READ: u64 = USABLE | SENT | WRITTEN;
pub const KEPT_BY_WRITE: u64 = VALID | READ_AS_SENT | READ_AS_WRITTEN;
pub const SET_BY_WRITE: u64 = USABLE | WRITTEN;

pub fn after_read(word: u64) -> u64 {
    word | (word & SHIFTED_BY_READ) << READ_SHIFT
}

pub fn after_write(word: u64) -> u64 {
    word & KEPT_BY_WRITE | SET_BY_WRITE
}

pub fn after_copy_in(word: u64) -> u64 {
    word & KEPT_BY_WRITE | USABLE | SENT
}

pub fn after_copy_out(word: u64) -> u64 {
    word & !WRITTEN
}

/// The host has written its own copy since a kernel wrote this one.
pub fn superseded(word: u64) -> u64 {
    word & !WRITTEN | (word & WRITTEN) >> 1
}

pub fn made_unset(word: u64) -> u64 {
    word & KEPT_BY_WRITE
}

pub fn made_stale(word: u64) -> u64 {
    word & !(USABLE | READ) | (word & USABLE) << STALE_SHIFT
}

pub fn made_fresh(word: u64) -> u64 {
    word & !STALE | (word & STALE) >> STALE_SHIFT
}

/// A bit in each byte that has no value at all.
pub fn unset(word: u64) -> u64 {
    !made_fresh(word) & USABLE
}

/// A bit in each byte that a kernel wrote, and that has been read since.
pub fn written_and_read(word: u64) -> u64 {
    word & WRITTEN & (word & READ) >> 1
}

/// The lowest bit of each byte that has any.
pub fn any_bit(word: u64) -> u64 {
    const LOW_SEVEN: u64 = 0x7f * EVERY_BYTE;
    (((word & LOW_SEVEN) + LOW_SEVEN) | word) >> 7 & EVERY_BYTE
}

/// The marks of consecutive bytes. Kernels change them at the same time.
#[derive(Clone)]
pub struct Marks<'a> {
    words: &'a [AtomicU64],
    bytes: Range<usize>,
}

impl<'a> Marks<'a> {
    pub fn new(words: &'a [AtomicU64], bytes: Range<usize>) -> Self {
        Self { words, bytes }
    }

    /// Counted from its own first mark.
    pub fn part(&self, range: Range<usize>) -> Self {
        let start = self.bytes.start;
        Self::new(self.words, start + range.start..start + range.end)
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The words that hold its marks. The first and the last may hold others too.
    pub fn words(&self) -> &'a [AtomicU64] {
        &self.words[self.bytes.start / WORD..self.bytes.end.div_ceil(WORD)]
    }

    /// `out` has a byte for each mark.
    pub fn copy_to(&self, out: &mut [u8]) {
        let mut skipped = self.bytes.start % WORD;
        let mut rest = out;
        for word in self.words() {
            let bytes = word.load(Relaxed).to_le_bytes();
            if skipped == 0
                && let Some(whole) = rest.first_chunk_mut()
            {
                *whole = bytes;
                rest = &mut rest[WORD..];
            } else {
                let count = rest.len().min(WORD - skipped);
                rest[..count].copy_from_slice(&bytes[skipped..][..count]);
                rest = &mut rest[count..];
                skipped = 0;
            }
        }
    }

    /// The first runs of marks in which `select` leaves a bit, counted from its own first mark.
    pub fn runs(&self, select: impl Fn(u64) -> u64) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let run = self.part(start..self.len()).first_run(&select)?;
            let run = start + run.start..start + run.end;
            start = run.end;
            Some(run)
        })
    }

    /// That of its first mark.
    pub fn address(&self) -> u64 {
        self.words.as_ptr() as u64 + self.bytes.start as u64
    }

    /// The first run of marks in which `select` leaves a bit, counted from its own first mark.
    pub fn first_run(&self, select: impl Fn(u64) -> u64) -> Option<Range<usize>> {
        let start = self.position(&select)?;
        let rest = self.part(start..self.bytes.len());
        let is_unselected = |word| !any_bit(select(word)) & EVERY_BYTE;
        let length = rest.position(is_unselected).unwrap_or(rest.bytes.len());
        Some(start..start + length)
    }

    pub fn update(&self, change: impl Fn(u64) -> u64) {
        self.visit(|word, mask| {
            if mask == u64::MAX {
                word.store(change(word.load(Relaxed)), Relaxed);
            } else {
                // Another thread may own the word's other bytes.
                let changed = |old| Some(old & !mask | change(old) & mask);
                let _ = word.fetch_update(Relaxed, Relaxed, changed);
            }
        });
    }

    pub fn apply(&self, operation: Operation) {
        // Threads that read the same bytes must not all write their marks.
        if operation.reads() && !self.all_have(READ) {
            self.update(after_read);
        }
        if operation.writes() {
            self.update(after_write);
        }
    }

    /// A kernel copies as many bytes to these. Those without a value have none here either.
    pub fn write_copy_of(&self, source: &Marks) {
        let distance = self.address().abs_diff(source.address());
        if distance < self.len() as u64 {
            // The source's marks would change on the way.
            return self.update(after_write);
        }
        let mut start = 0;
        for run in source.runs(unset) {
            self.part(start..run.start).update(after_write);
            start = run.end;
            self.part(run).update(made_unset);
        }
        self.part(start..self.len()).update(after_write);
    }

    /// Whether `select` leaves a bit in any mark.
    pub fn any(&self, select: impl Fn(u64) -> u64) -> bool {
        let mut found = 0;
        self.visit(|word, mask| found |= select(word.load(Relaxed)) & mask);
        found != 0
    }

    pub fn any_has(&self, bits: u64) -> bool {
        self.any(|word| word & bits)
    }

    pub fn all_have(&self, bits: u64) -> bool {
        !self.any(|word| !word & bits)
    }

    /// The distance to the first mark in which `select` leaves a bit.
    pub fn position(&self, select: impl Fn(u64) -> u64) -> Option<usize> {
        let mut at = self.bytes.start;
        while at < self.bytes.end {
            let found = select(self.words[at / WORD].load(Relaxed)) >> (at % WORD * 8);
            if found != 0 {
                at += found.trailing_zeros() as usize / 8;
                return (at < self.bytes.end).then_some(at - self.bytes.start);
            }
            at += WORD - at % WORD;
        }
        None
    }

    /// Gives each word, and a mask of its bytes that belong to the range.
    fn visit(&self, mut visit: impl FnMut(&AtomicU64, u64)) {
        if self.bytes.is_empty() {
            return;
        }
        let last_byte = self.bytes.end - 1;
        let head = u64::MAX << (self.bytes.start % WORD * 8);
        let tail = u64::MAX >> ((WORD - 1 - last_byte % WORD) * 8);
        match &self.words[self.bytes.start / WORD..=last_byte / WORD] {
            [] => {}
            [only] => visit(only, head & tail),
            [first, middle @ .., last] => {
                visit(first, head);
                for word in middle {
                    visit(word, u64::MAX);
                }
                visit(last, tail);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_read_of_an_unset_byte_leaves_it_unset_and_unread() {
        assert_eq!(after_read(VALID), VALID);
        assert_eq!(unset(VALID), USABLE);
    }

    #[test]
    fn a_write_keeps_what_was_read_before() {
        let word = after_write(after_read(after_copy_in(VALID)));
        assert_eq!(word, VALID | USABLE | WRITTEN | READ_AS_SENT);
        assert_eq!(written_and_read(word), 0);
        assert_ne!(written_and_read(after_read(word)), 0);
    }

    #[test]
    fn only_a_byte_with_a_value_can_be_stale() {
        let sent = after_copy_in(VALID);
        assert_eq!(made_stale(VALID), VALID);
        assert_eq!(unset(made_stale(sent)), 0);
        assert_eq!(after_read(made_stale(sent)) & READ, 0);
        assert_eq!(made_fresh(made_stale(sent)), sent);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_update_changes_its_own_bytes_only(start in 0usize..32, length in 0usize..32) {
            let words = [const { AtomicU64::new(0) }; 8];
            let all = Marks::new(&words, 0..64);
            all.part(start..start + length).update(after_write);
            let run = all.first_run(|word| word & WRITTEN);
            prop_assert_eq!(run, (length > 0).then_some(start..start + length));
            for index in 0..64 {
                let is_inside = (start..start + length).contains(&index);
                prop_assert_eq!(all.part(index..index + 1).any_has(WRITTEN), is_inside);
            }
        }
    }
}
