//! The heap's blocks: the program's, the libraries', and those that the program has freed.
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

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Program,
    /// A kernel, or the OpenMP runtime.
    Library,
    /// The program has freed it. What has been allocated there since comes first.
    Nobody,
}

/// From the lowest bits up: a block's size, the number of the trace that knows it, its holder, and
/// its era.
#[derive(Clone, Copy, PartialEq)]
struct Cell(u32);

impl Cell {
    const EMPTY: Self = Self(0);
    const SIZE_MASK: u32 = 0xfff;
    const TOLD_SHIFT: u32 = 12;
    const TOLD_MASK: u32 = 0xf << Self::TOLD_SHIFT;
    const HOLDER_SHIFT: u32 = 16;
    const HOLDER_MASK: u32 = 0b11;
    const ERA_SHIFT: u32 = 18;
    const LAST_ERA: u32 = u32::MAX >> Self::ERA_SHIFT;

    fn new(size: u64, holder: Holder) -> Self {
        let era = ERA.load(Relaxed) << Self::ERA_SHIFT;
        Self(size.min(LARGE) as u32 | (holder as u32) << Self::HOLDER_SHIFT | era)
    }

    fn holder(self) -> Holder {
        match self.0 >> Self::HOLDER_SHIFT & Self::HOLDER_MASK {
            0 => Holder::Program,
            1 => Holder::Library,
            _ => Holder::Nobody,
        }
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
            holder: self.holder(),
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
    pub holder: Holder,
    /// The trace has a `block` record for it.
    pub is_told: bool,
    /// It may have been resized or allocated unseen.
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

/// For a block that gets no cell. The program will never use it, so what it has freed there stays known.
pub fn evict_live(span: Span) {
    evict(span, |cell| cell.holder() != Holder::Nobody);
}

/// A live block that is still known where a new one lies was released unseen.
#[inline]
fn evict(span: Span, is_evicted: impl Fn(Cell) -> bool) {
    let searched = span.first(if span.len() < LARGE { LARGE } else { 1 });
    table::for_each_set(searched, |begin, place| {
        let cell = Cell(place.load(Relaxed));
        if !is_evicted(cell) {
            return;
        }
        if cell == cell.told()
            && let Some(stale) = take(begin)
        {
            own(|| stale.write_lost());
        }
        place.store(Cell::EMPTY.0, Relaxed);
    });
}

pub fn add(span: Span, holder: Holder) {
    // Some allocators put the tiniest blocks closer together than the table can tell.
    if span.is_empty() || !span.begin.is_multiple_of(GRANULE) {
        return;
    }
    evict(span, |_| true);
    let Some(cell) = table::make_cell(span.begin) else {
        return;
    };
    if span.len() < LARGE || own(|| add_large(span, cell)) == Some(true) {
        cell.store(Cell::new(span.len(), holder).0, Relaxed);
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

/// Ends the block that starts at an address, and gives it if it is the program's.
pub fn take(begin: u64) -> Option<Block> {
    let place = table::cell(begin)?;
    let cell = Cell(place.load(Relaxed));
    if cell == Cell::EMPTY || cell.holder() == Holder::Nobody || !begin.is_multiple_of(GRANULE) {
        return None;
    }
    // A large one stays in the map until another takes its place.
    if cell.holder() == Holder::Library {
        place.store(Cell::EMPTY.0, Relaxed);
        return None;
    }
    place.store(Cell::new(cell.size(), Holder::Nobody).0, Relaxed);
    if cell.size() < LARGE {
        return cell.small_block(begin);
    }
    let span = own(|| Some(LARGE_BLOCKS.lock().get(begin)?.span)).flatten()?;
    Some(cell.block(span))
}

/// One of the program's.
pub fn block_at(address: u64) -> Option<Span> {
    let block = any_block_at(address).filter(|it| it.holder == Holder::Program);
    Some(block?.span)
}

pub fn any_block_at(address: u64) -> Option<Block> {
    let large = first_large_in(Span::sized(address, 1), |_| true);
    match large {
        Some(large) if large.holder != Holder::Nobody => Some(large),
        _ => small_block_at(address).or(large),
    }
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

/// The program's block that holds a range's first byte, or else one that starts inside it.
pub fn first_in(range: Span) -> Option<Block> {
    let is_programs = |block: &Block| block.holder == Holder::Program;
    if range.is_empty() {
        return None;
    }
    let large = first_large_in(range, is_programs);
    if large.is_some_and(|it| it.span.contains(range.begin)) {
        return large;
    }
    let mut small = small_block_at(range.begin).filter(is_programs);
    if small.is_none() {
        // Only the start of a long range is searched.
        let later = Span::between((range.begin | (GRANULE - 1)).saturating_add(1), range.end);
        table::for_each_set(later.first(LARGE), |begin, cell| {
            small = small.or(Cell(cell.load(Relaxed))
                .small_block(begin)
                .filter(is_programs));
        });
    }
    small.or(large)
}

fn first_large_in(range: Span, counts: impl Fn(&Block) -> bool) -> Option<Block> {
    let blocks = LARGE_BLOCKS.lock();
    blocks.overlapping(range).find_map(|region| {
        let cell = Cell(region.value.load(Relaxed));
        // Its cell may be empty by now, or a small block's.
        Some(cell.block(region.span)).filter(|it| cell.size() == LARGE && counts(it))
    })
}

fn small_block_at(address: u64) -> Option<Block> {
    let before = Span::between(address.saturating_sub(LARGE), address.saturating_add(1));
    let (begin, cell) = table::last_set(before)?;
    Cell(cell)
        .small_block(begin)
        .filter(|it| it.span.contains(address))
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
