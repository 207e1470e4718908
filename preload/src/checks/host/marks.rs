//! Where the marks of the host's bytes lie.
//!
//! A table has the distance to the marks for each chunk of the address space. Chunks without any
//! mark share one region of zeros. A device's arena leads to its own marks.

use crate::base::memory;
use crate::process::device_memory::arena;
use omplens_core::device::marks::Marks;
use omplens_core::shadow::{PAGE, aligned_parts};
use omplens_core::span::Span;
use omplens_rewriter::{CHUNK_BITS, TO_MARK};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const CHUNK: u64 = 1 << CHUNK_BITS;
const ADDRESS_BITS: u32 = 47;
const CHUNKS: usize = 1 << (ADDRESS_BITS - CHUNK_BITS);
/// A check reads a little past the end, for an access that leaves its chunk.
const REGION: usize = CHUNK as usize + 4096;
const WORD: u64 = size_of::<u64>() as u64;

struct Table {
    distances: &'static [AtomicU64],
    zeros: u64,
}

static TABLE: OnceBox<Option<Table>> = OnceBox::new();

impl Table {
    fn new() -> Option<Self> {
        let zeros = new_region()?;
        let start = memory::map_low_zeros(CHUNKS * WORD as usize)?;
        // SAFETY: the pages are fresh, aligned and never unmapped.
        let distances = unsafe { std::slice::from_raw_parts(start.as_ptr().cast(), CHUNKS) };
        let table = Self { distances, zeros };
        table.lead_to_zeros(0..CHUNKS as u64);
        Some(table)
    }

    fn lead_to_zeros(&self, chunks: std::ops::Range<u64>) {
        for chunk in chunks {
            self.lead(chunk, self.zeros);
        }
    }

    fn lead(&self, chunk: u64, marks: u64) {
        self.distances[chunk as usize].store(marks.wrapping_sub(chunk * CHUNK), Relaxed);
    }

    /// `None` if it has no marks.
    #[inline]
    fn region_of(&self, chunk: u64) -> Option<u64> {
        let distance = self.distances.get(chunk as usize)?.load(Relaxed);
        Some(distance.wrapping_add(chunk * CHUNK)).filter(|it| *it != self.zeros)
    }
}

fn new_region() -> Option<u64> {
    Some(memory::map_sparse_zeros(REGION)?.as_ptr() as u64)
}

fn table() -> Option<&'static Table> {
    TABLE.get()?.as_ref()
}

/// The table's address, which fits in an instruction.
pub fn set_up() -> Option<u32> {
    let table = TABLE.get_or_init(|| Box::new(Table::new())).as_ref()?;
    Some(table.distances.as_ptr() as u32)
}

#[inline]
fn in_region(region: u64, span: Span) -> Marks<'static> {
    let first = region + span.begin % CHUNK;
    let skipped = first % WORD;
    let count = (skipped + span.len()).div_ceil(WORD);
    // SAFETY: a region has a mark for each byte of its chunk, in which the range lies. It is never
    // unmapped, and any thread may change its words.
    let words =
        unsafe { std::slice::from_raw_parts((first - skipped) as *const _, count as usize) };
    Marks::new(words, skipped as usize..(skipped + span.len()) as usize)
}

/// Whether a range is the host's, and can have marks.
pub fn covers(span: Span) -> bool {
    span.end >> ADDRESS_BITS == 0 && !arena::holds(span.begin)
}

/// Those of a range within one page of the host's. Callers take turns.
pub fn of(span: Span) -> Marks<'static> {
    let chunk = span.begin / CHUNK;
    assert!(span.end <= (chunk + 1) * CHUNK);
    let table = table().expect("nothing is marked before the set-up");
    let region = table.region_of(chunk).unwrap_or_else(|| {
        let region = new_region().unwrap_or_else(|| memory::give_up());
        table.lead(chunk, region);
        region
    });
    in_region(region, span)
}

/// All of a range is about to be marked.
pub fn expect_dense(span: Span) {
    for part in aligned_parts(span, CHUNK).filter(|it| it.len() >= memory::HUGE_PAGE) {
        memory::prefer_huge_pages(Span::sized(of(part).address(), part.len()));
    }
}

/// Whether any byte of any range has one of these bits. It takes no lock and calls no library.
#[inline]
pub fn any_has(mut span: Span, bits: u64) -> bool {
    let Some(table) = table() else {
        return false;
    };
    while !span.is_empty() && span.begin >> ADDRESS_BITS == 0 {
        let chunk = span.begin / CHUNK;
        let part = span.first(CHUNK - span.begin % CHUNK);
        if table
            .region_of(chunk)
            .is_some_and(|it| in_region(it, part).any_has(bits))
        {
            return true;
        }
        span.begin = part.end;
    }
    false
}

/// Whether every byte of a range has all of these bits. Callers take turns.
pub fn all_have(span: Span, bits: u64) -> bool {
    let mut parts = aligned_parts(span, PAGE);
    parts.all(|part| any_has(part, bits) && of(part).all_have(bits))
}

/// The host's accesses to the live blocks in these whole chunks of an arena trap from now on.
pub fn watch_device_memory(span: Span) {
    if let Some(table) = table() {
        for chunk in span.begin / CHUNK..span.end / CHUNK {
            table.lead(chunk, chunk * CHUNK + TO_MARK);
        }
    }
}

/// They no longer do in the chunk that is given back.
pub fn ignore_device_memory(address: u64) -> Span {
    let chunk = address / CHUNK;
    table().inspect(|table| table.lead_to_zeros(chunk..chunk + 1));
    Span::sized(chunk * CHUNK, CHUNK)
}

/// No access traps ever again.
pub fn switch_off() {
    table().inspect(|table| table.lead_to_zeros(0..CHUNKS as u64));
}
