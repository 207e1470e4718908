//! The address space in which one device's blocks lie, with their marks in its upper half.
//!
//! All of it can be written, so a stray store harms nothing.

use crate::memory;
use omplens_core::marks::{Marks, VALID};
use omplens_core::padding::GPU_BLOCK_ALIGNMENT;
use omplens_core::shadow::PATTERN;
use omplens_core::span::Span;
use omplens_rewriter::{ARENA_BITS, TO_MARK};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SIZE: u64 = 1 << ARENA_BITS;
const WORD: u64 = size_of::<u64>() as u64;
const PAGE: u64 = 4096;
/// Counted in twice an arena's size: above the sanitizers' shadows, and below the executable.
const PLACES: Range<u64> = 8..21;
/// The last bytes of the lower half have no room for their marks.
const UNUSED_END: u64 = PAGE;

/// This much lies between blocks, as long as there are few.
const WIDE_GAP: u64 = 256 << 20;
/// Each of those costs pages of its own.
const MOST_WIDE_GAPS: u64 = 1024;
/// A freed block's place is used again only after so many others of its size were freed.
const QUARANTINE: usize = 128;
/// The pages of a smaller block are kept when it is freed.
const SMALLEST_RETURNED: u64 = 64 << 10;

/// A bit for each place that has an arena.
static TAKEN: AtomicU64 = AtomicU64::new(0);

/// Takes no lock.
pub fn holds(address: u64) -> bool {
    let place = address / (2 * SIZE);
    PLACES.contains(&place)
        && TAKEN.load(Relaxed) >> place & 1 != 0
        && address % (2 * SIZE) < SIZE - UNUSED_END
}

/// Whether a range lies in one arena.
pub fn covers(span: Span) -> bool {
    holds(span.begin) && span.len() < SIZE && holds(span.end)
}

pub fn marks(span: Span) -> Marks<'static> {
    let skipped = (span.begin % WORD) as usize;
    Marks::new(words(span, TO_MARK), skipped..skipped + span.len() as usize)
}

/// Gives a new block the pattern, and marks that say only that it exists.
pub fn fill(block: Span) {
    for word in contents(block) {
        word.store(u64::from_le_bytes(PATTERN), Relaxed);
    }
    marks(block).update(|_| VALID);
}

/// The words that hold a range's bytes.
pub fn contents(span: Span) -> &'static [AtomicU64] {
    words(span, 0)
}

fn words(span: Span, shift: u64) -> &'static [AtomicU64] {
    assert!(covers(span));
    let first = span.begin / WORD;
    let count = span.end.div_ceil(WORD) - first;
    // SAFETY: an arena is never unmapped, and any thread may change its words.
    unsafe { std::slice::from_raw_parts((first * WORD + shift) as *const _, count as usize) }
}

pub struct Arena {
    pub begin: u64,
    /// Where the part that no block has had begins.
    untouched: u64,
    places_made: u64,
    /// The places of freed blocks, by their capacity and oldest first.
    freed: BTreeMap<u64, VecDeque<u64>>,
}

fn capacity(size: u64) -> u64 {
    size.next_power_of_two().max(GPU_BLOCK_ALIGNMENT)
}

impl Arena {
    pub fn reserve() -> Option<Self> {
        let size = 2 * SIZE as usize;
        let place = PLACES
            .clone()
            .find(|place| memory::map_zeros_at(place * 2 * SIZE, size))?;
        let begin = place * 2 * SIZE;
        for advice in [libc::MADV_DONTDUMP, libc::MADV_NOHUGEPAGE] {
            // SAFETY: the range is ours, and this advice changes no content.
            unsafe { libc::madvise(begin as *mut c_void, size, advice) };
        }
        TAKEN.fetch_or(1 << place, Relaxed);
        Some(Self {
            begin,
            untouched: begin,
            places_made: 0,
            freed: BTreeMap::new(),
        })
    }

    pub fn allocate(&mut self, size: u64) -> Option<Span> {
        let capacity = capacity(size);
        let waiting = self.freed.get(&capacity).map_or(0, VecDeque::len);
        let fresh = if waiting < QUARANTINE {
            self.new_place(capacity)
        } else {
            None
        };
        let begin = match fresh {
            Some(begin) => begin,
            None => self.freed.get_mut(&capacity)?.pop_front()?,
        };
        Some(Span::sized(begin, size))
    }

    pub fn free(&mut self, span: Span) {
        if span.len() < SMALLEST_RETURNED {
            marks(span).update(|_| 0);
        } else {
            zero(span);
            zero(Span::sized(span.begin + TO_MARK, span.len()));
        }
        let freed = self.freed.entry(capacity(span.len())).or_default();
        memory::require_reserved(freed.try_reserve(1));
        freed.push_back(span.begin);
    }

    fn new_place(&mut self, capacity: u64) -> Option<u64> {
        let mut gap = capacity;
        if self.places_made < MOST_WIDE_GAPS {
            // Blocks that all begin a page would compete for the same cache lines.
            gap = gap.max(WIDE_GAP) + 5 * GPU_BLOCK_ALIGNMENT;
        }
        let begin = self.untouched + gap;
        if begin + 2 * capacity + WIDE_GAP > self.begin + SIZE {
            return None;
        }
        self.untouched = begin + capacity;
        self.places_made += 1;
        Some(begin)
    }
}

/// Gives back the pages of a large block or of its marks.
fn zero(span: Span) {
    let pages = Span::between(span.begin.next_multiple_of(PAGE), span.end / PAGE * PAGE);
    // SAFETY: the range is that of a freed block, and zeros are as good as anything there.
    unsafe {
        libc::madvise(
            pages.begin as *mut c_void,
            pages.len() as usize,
            libc::MADV_DONTNEED,
        );
        (span.begin as *mut u8).write_bytes(0, (pages.begin - span.begin) as usize);
        (pages.end as *mut u8).write_bytes(0, (span.end - pages.end) as usize);
    }
}
