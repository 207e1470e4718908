//! The live heap blocks.
//!
//! Programs make millions of small ones, so each is only a number in the cell of its first byte,
//! and is found from an inner address by walking back. Large ones are in a map as well.
//!
//! `add` and `take` are for the allocator's hooks. Everything else runs inside the guard.

use super::table::{self, GRANULE};
use crate::base::guard::own;
use crate::base::linker;
use crate::base::lock::Lock;
use crate::process::trace;
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;
use omplens_core::trace::Freed;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// From this size on a block is large.
const LARGE: u64 = Cell::SIZE_MASK as u64;
/// The callers of `free` that the trace names.
const FRAMES: usize = 4;

/// Each one's cell.
pub static LARGE_BLOCKS: Lock<RegionMap<&'static AtomicU32>> = Lock::new(RegionMap::new());

/// Rises whenever the blocks that exist may have been changed unseen.
static ERA: AtomicU32 = AtomicU32::new(0);
/// Rises in a forked child, whose trace has been told of no block.
static TRACE_NUMBER: AtomicU32 = AtomicU32::new(1);

/// From the lowest bits up: a block's size, the number of the trace that knows it, and its era.
#[derive(Clone, Copy, PartialEq)]
struct Cell(u32);

impl Cell {
    const EMPTY: Self = Self(0);
    const SIZE_MASK: u32 = 0xfff;
    const TOLD_SHIFT: u32 = 12;
    const TOLD_MASK: u32 = 0xf << Self::TOLD_SHIFT;
    const ERA_SHIFT: u32 = 16;
    const LAST_ERA: u32 = u32::MAX >> Self::ERA_SHIFT;

    fn at(address: u64) -> Self {
        table::cell(address).map_or(Self::EMPTY, |cell| Self(cell.load(Relaxed)))
    }

    fn for_size(size: u64) -> Self {
        Self(size.min(LARGE) as u32 | ERA.load(Relaxed) << Self::ERA_SHIFT)
    }

    fn size(self) -> u64 {
        (self.0 & Self::SIZE_MASK).into()
    }

    fn told(self) -> Self {
        let number = (TRACE_NUMBER.load(Relaxed) << Self::TOLD_SHIFT) & Self::TOLD_MASK;
        Self(self.0 & !Self::TOLD_MASK | number)
    }

    fn block(self, span: Span) -> Block {
        let era = self.0 >> Self::ERA_SHIFT;
        Block {
            span,
            is_told: self == self.told(),
            is_in_doubt: era != ERA.load(Relaxed) || era == Self::LAST_ERA,
        }
    }

    fn small_block(self, begin: u64) -> Option<Block> {
        let is_small = self != Self::EMPTY && self.size() < LARGE;
        is_small.then(|| self.block(Span::sized(begin, self.size())))
    }
}

#[derive(Clone, Copy)]
pub struct Block {
    pub span: Span,
    /// The trace has a `block` record for it.
    pub is_told: bool,
    /// It may have been resized unseen.
    pub is_in_doubt: bool,
}

impl Block {
    pub fn write_freed(&self) {
        if self.is_told {
            let mut callers = linker::callers();
            callers.truncate(FRAMES);
            trace::with(|recorder| {
                let span = self.span;
                let stack = Some(recorder.stack(&callers));
                recorder.write(Freed { span, stack });
            });
        }
    }

    /// It was only resized, or its release went unseen.
    pub fn write_lost(&self) {
        if self.is_told {
            let span = self.span;
            trace::write(Freed { span, stack: None });
        }
    }
}

/// A block that is still known where a new one lies was released unseen.
pub fn evict(span: Span) {
    let searched = if span.len() < LARGE {
        span
    } else {
        span.first(1)
    };
    for granule in searched.chunks(GRANULE) {
        if let Some(stale) = take(granule.begin)
            && stale.is_told
        {
            own(|| stale.write_lost());
        }
    }
}

pub fn add(span: Span) {
    // Some allocators put the tiniest blocks closer together than the table can tell.
    if span.is_empty() || !span.begin.is_multiple_of(GRANULE) {
        return;
    }
    evict(span);
    let Some(cell) = table::make_cell(span.begin) else {
        return;
    };
    if span.len() < LARGE || own(|| add_large(span, cell)) == Some(true) {
        cell.store(Cell::for_size(span.len()).0, Relaxed);
    }
}

fn add_large(span: Span, cell: &'static AtomicU32) -> bool {
    let mut blocks = LARGE_BLOCKS.lock();
    if blocks.try_reserve().is_err() {
        return false;
    }
    for stale in blocks.insert(span, cell) {
        let cell = Cell(stale.value.load(Relaxed));
        if cell.size() == LARGE {
            stale.value.store(Cell::EMPTY.0, Relaxed);
            cell.block(stale.span).write_lost();
        }
    }
    true
}

/// Removes the block that starts at an address.
pub fn take(begin: u64) -> Option<Block> {
    let place = table::cell(begin)?;
    let cell = Cell(place.load(Relaxed));
    if cell == Cell::EMPTY || !begin.is_multiple_of(GRANULE) {
        return None;
    }
    place.store(Cell::EMPTY.0, Relaxed);
    if cell.size() < LARGE {
        return cell.small_block(begin);
    }
    let region = own(|| LARGE_BLOCKS.lock().remove(begin)).flatten()?;
    Some(cell.block(region.span))
}

pub fn block_at(address: u64) -> Option<Span> {
    Some(first_in(Span::sized(address, 1))?.span)
}

/// The widest part of `bounds` around an address that no block lies in, as far as that is searched.
pub fn gap_around(address: u64, bounds: Span) -> Span {
    let mut gap = bounds;
    while let Some(block) = first_in(gap) {
        if block.span.begin > address {
            gap.end = block.span.begin;
        } else {
            gap.begin = block.span.end;
        }
    }
    gap
}

/// The block that holds a range's first byte, or else one that starts inside it.
pub fn first_in(range: Span) -> Option<Block> {
    if range.is_empty() {
        return None;
    }
    match first_large_in(range) {
        Some(large) if large.span.contains(range.begin) => Some(large),
        large => first_small_in(range).or(large),
    }
}

fn first_large_in(range: Span) -> Option<Block> {
    let blocks = LARGE_BLOCKS.lock();
    blocks.overlapping(range).find_map(|region| {
        let cell = Cell(region.value.load(Relaxed));
        // A signal or fork handler can free a block without taking it from the map.
        (cell.size() == LARGE).then(|| cell.block(region.span))
    })
}

/// Only the start of a long range is searched.
fn first_small_in(range: Span) -> Option<Block> {
    let first = range.begin - range.begin % GRANULE;
    let small_at = |address| Cell::at(address).small_block(address);
    let backwards = (0..=LARGE / GRANULE).map_while(|step| first.checked_sub(step * GRANULE));
    if let Some(nearest) = backwards.into_iter().find_map(small_at)
        && nearest.span.contains(range.begin)
    {
        return Some(nearest);
    }
    let forwards = Span::between(first.saturating_add(GRANULE), range.end).first(LARGE);
    forwards
        .chunks(GRANULE)
        .find_map(|granule| small_at(granule.begin))
}

pub fn mark_told(block: &Block) {
    if let Some(cell) = table::cell(block.span.begin) {
        // Another thread may be freeing it.
        let told = |old| (Cell(old) != Cell::EMPTY).then(|| Cell(old).told().0);
        let _ = cell.fetch_update(Relaxed, Relaxed, told);
    }
}

pub fn forget(block: &Block) {
    if let Some(cell) = table::cell(block.span.begin) {
        cell.store(Cell::EMPTY.0, Relaxed);
    }
    LARGE_BLOCKS.lock().remove(block.span.begin);
    block.write_lost();
}

pub fn doubt_existing() {
    let next = |era| (era < Cell::LAST_ERA).then_some(era + 1);
    let _ = ERA.fetch_update(Relaxed, Relaxed, next);
}

pub fn forked() {
    TRACE_NUMBER.fetch_add(1, Relaxed);
}
