//! The address space in which one device's blocks lie, with their marks in its upper half.
//!
//! All of it can be written, so a stray store harms nothing.

use super::lazy_fill;
use crate::base::memory;
use omplens_core::device::marks::{Marks, VALID};
use omplens_core::shadow::{PAGE, PATTERN};
use omplens_core::span::Span;
use omplens_rewriter::{ARENA_BITS, TO_MARK};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SIZE: u64 = 1 << ARENA_BITS;
const WORD: u64 = size_of::<u64>() as u64;
/// Counted in twice an arena's size: above the sanitizers' shadows, and below our own tables.
const PLACES: Range<u64> = 8..20;
/// The last bytes of the lower half have no room for their marks.
const UNUSED_END: u64 = PAGE;

/// The pages of a smaller block are kept when it is freed.
const SMALLEST_RETURNED: u64 = 64 << 10;

const SMALLEST_LAZY: u64 = 64 << 20;

/// A bit for each place that has an arena.
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// Takes no lock.
#[inline]
pub fn holds(address: u64) -> bool {
    let place = address / (2 * SIZE);
    PLACES.contains(&place)
        && TAKEN.load(Relaxed) >> place & 1 != 0
        && address % (2 * SIZE) < SIZE - UNUSED_END
}

/// Whether a range lies in one arena.
#[inline]
pub fn covers(span: Span) -> bool {
    holds(span.begin) && span.len() < SIZE && holds(span.end)
}

pub fn marks(span: Span) -> Marks<'static> {
    let skipped = (span.begin % WORD) as usize;
    Marks::new(words(span, TO_MARK), skipped..skipped + span.len() as usize)
}

/// A range's own bytes, in the form that marks have.
pub fn bytes(span: Span) -> Marks<'static> {
    let skipped = (span.begin % WORD) as usize;
    Marks::new(contents(span), skipped..skipped + span.len() as usize)
}

/// Gives a new block the pattern, and marks that say only that it exists. If it `may_stay_unused`, a
/// large one takes memory only as it is written.
pub fn fill(block: Span, may_stay_unused: bool) {
    let pattern = u64::from_le_bytes(PATTERN);
    let pages = whole_pages(block);
    let mut eager = vec![block];
    if may_stay_unused
        && pages.len() >= SMALLEST_LAZY
        && lazy_fill::repeat(pages, pattern)
        && lazy_fill::repeat(whole_pages(marks_of(pages)), VALID)
    {
        // The marks' pages begin elsewhere.
        eager = vec![block.first(2 * PAGE), block.last(2 * PAGE)];
    } else {
        memory::prefer_huge_pages(block);
        memory::prefer_huge_pages(marks_of(block));
    }
    for part in eager {
        for word in contents(part) {
            word.store(pattern, Relaxed);
        }
        marks(part).update(|_| VALID);
    }
}

fn marks_of(span: Span) -> Span {
    Span::sized(span.begin + TO_MARK, span.len())
}

fn whole_pages(span: Span) -> Span {
    Span::between(span.begin.next_multiple_of(PAGE), span.end / PAGE * PAGE)
}

/// The marks of a range that begins and ends with a word.
#[inline]
pub fn whole_marks(span: Span) -> Option<&'static [AtomicU64]> {
    ((span.begin | span.end).is_multiple_of(WORD)).then(|| words(span, TO_MARK))
}

/// The words that hold a range's bytes.
pub fn contents(span: Span) -> &'static [AtomicU64] {
    words(span, 0)
}

#[inline]
fn words(span: Span, shift: u64) -> &'static [AtomicU64] {
    assert!(covers(span));
    let first = span.begin / WORD;
    let count = span.end.div_ceil(WORD) - first;
    // SAFETY: an arena is never unmapped, and any thread may change its words.
    unsafe { std::slice::from_raw_parts((first * WORD + shift) as *const _, count as usize) }
}

/// The addresses of a new arena's blocks.
pub fn reserve() -> Option<Span> {
    let size = 2 * SIZE as usize;
    let place = PLACES
        .clone()
        .find(|place| memory::map_zeros_at(place * 2 * SIZE, size))?;
    let begin = place * 2 * SIZE;
    memory::keep_sparse(std::ptr::NonNull::new(begin as *mut u8)?, size);
    TAKEN.fetch_or(1 << place, Relaxed);
    Some(Span::sized(begin, SIZE))
}

/// Takes a freed block's marks away.
pub fn clear(block: Span) {
    if block.len() < SMALLEST_RETURNED {
        marks(block).update(|_| 0);
    } else {
        zero(block);
        zero(marks_of(block));
    }
}

/// Gives back the pages of a large block or of its marks.
fn zero(span: Span) {
    let pages = whole_pages(span);
    lazy_fill::zeros(pages);
    // SAFETY: the range is that of a freed block, and zeros are as good as anything there.
    unsafe {
        (span.begin as *mut u8).write_bytes(0, (pages.begin - span.begin) as usize);
        (pages.end as *mut u8).write_bytes(0, (span.end - pages.end) as usize);
    }
}
