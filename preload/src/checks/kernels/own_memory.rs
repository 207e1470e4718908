//! The table from which checks learn that an address outside the arena is the kernels' own.
//!
//! A kernel's heap blocks are entered as they are made. Stacks and the libraries' data are entered by
//! the judge, a window at a time.

use crate::base::memory;
use omplens_core::span::Span;
use omplens_rewriter::{OWN_GRANULE_BITS, OWN_TABLE_SIZE};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const GRANULE: u64 = 1 << OWN_GRANULE_BITS;
/// Above the sanitizers' shadows, and below the arenas.
const PLACE: u64 = 20 << 40;
/// A larger heap block is left to the judge.
const LARGEST_BLOCK: u64 = 1 << 20;

/// What the table says of a granule.
const FOREIGN: u8 = 0;
const GRANTED: u8 = 1;
const BLOCK_BEGINS: u8 = 2;
const BLOCK_GOES_ON: u8 = 3;

static TABLE: OnceBox<Option<&'static [AtomicU8]>> = OnceBox::new();

/// Gives the table's address.
pub fn set_up() -> Option<u64> {
    let map = || {
        let pages = memory::map_sparse_zeros_near(PLACE, OWN_TABLE_SIZE)?;
        // SAFETY: the pages are fresh, and never unmapped.
        Some(unsafe { std::slice::from_raw_parts(pages.as_ptr().cast(), OWN_TABLE_SIZE) })
    };
    Some((*TABLE.get_or_init(|| Box::new(map())))?.as_ptr() as u64)
}

#[inline]
fn table() -> &'static [AtomicU8] {
    TABLE.get().copied().flatten().unwrap_or_default()
}

/// Of every granule that a range touches.
#[inline]
fn entries(span: Span) -> &'static [AtomicU8] {
    let range = (span.begin / GRANULE) as usize..span.end.div_ceil(GRANULE) as usize;
    table().get(range).unwrap_or_default()
}

#[inline]
pub fn covers(span: Span) -> bool {
    let entries = entries(span);
    !entries.is_empty() && entries.iter().all(|it| it.load(Relaxed) != FOREIGN)
}

/// Gives the part of the range that the table can tell from its neighbours.
pub fn grant(span: Span) -> Span {
    let granted = Span::between(
        span.begin.next_multiple_of(GRANULE),
        span.end & !(GRANULE - 1),
    );
    replace(granted, FOREIGN, GRANTED);
    granted
}

pub fn revoke(granted: Span) {
    replace(granted, GRANTED, FOREIGN);
}

fn replace(span: Span, old: u8, new: u8) {
    for entry in entries(span) {
        if entry.load(Relaxed) == old {
            entry.store(new, Relaxed);
        }
    }
}

/// A kernel has allocated it. This and the next two take no lock.
pub fn add_block(block: Span) {
    if block.len() <= LARGEST_BLOCK
        && block.begin.is_multiple_of(GRANULE)
        && let [first, others @ ..] = entries(block)
    {
        first.store(BLOCK_BEGINS, Relaxed);
        for entry in others {
            entry.store(BLOCK_GOES_ON, Relaxed);
        }
    }
}

/// For any heap block that is about to be freed.
pub fn remove_block(begin: u64) {
    if let Some([first, others @ ..]) = table().get((begin / GRANULE) as usize..)
        && first.load(Relaxed) == BLOCK_BEGINS
    {
        first.store(FOREIGN, Relaxed);
        for entry in others
            .iter()
            .take_while(|it| it.load(Relaxed) == BLOCK_GOES_ON)
        {
            entry.store(FOREIGN, Relaxed);
        }
    }
}

/// The host has got this part of a pool that libomp may have made for a kernel.
pub fn remove_part(span: Span) {
    replace(span.first(LARGEST_BLOCK), BLOCK_GOES_ON, FOREIGN);
}
