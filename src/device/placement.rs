//! Chooses the address of each device block.
//!
//! Blocks are aligned as on a GPU, lie far apart, and are not used again at once. So an access that
//! leaves its block, or outlives it, most likely meets no other.

use crate::padding::GPU_BLOCK_ALIGNMENT;
use crate::span::Span;
use std::collections::{BTreeMap, TryReserveError, VecDeque};

/// This much lies between blocks, as long as there are few.
const WIDE_GAP: u64 = 256 << 20;
/// Each of those costs pages of its own.
const MOST_WIDE_GAPS: u64 = 1024;
/// A freed block's place is used again only after so many others of its size were freed.
pub(super) const QUARANTINE: usize = 128;

pub struct Placement {
    pub arena: Span,
    /// Where the part that no block has had begins.
    untouched: u64,
    places_made: u64,
    /// The places of freed blocks, by their capacity and oldest first.
    freed: BTreeMap<u64, VecDeque<u64>>,
}

fn capacity(size: u64) -> u64 {
    size.next_power_of_two().max(GPU_BLOCK_ALIGNMENT)
}

impl Placement {
    pub fn new(arena: Span) -> Self {
        Self {
            arena,
            untouched: arena.begin,
            places_made: 0,
            freed: BTreeMap::new(),
        }
    }

    /// The block begins `offset` bytes past an aligned address.
    pub fn allocate(&mut self, size: u64, offset: u64) -> Option<Span> {
        let capacity = capacity(size + offset);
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
        Some(Span::sized(begin + offset, size))
    }

    pub fn free(&mut self, block: Span) -> Result<(), TryReserveError> {
        let offset = block.begin % GPU_BLOCK_ALIGNMENT;
        let freed = self
            .freed
            .entry(capacity(block.len() + offset))
            .or_default();
        freed.try_reserve(1)?;
        freed.push_back(block.begin - offset);
        Ok(())
    }

    fn new_place(&mut self, capacity: u64) -> Option<u64> {
        let mut gap = capacity;
        if self.places_made < MOST_WIDE_GAPS {
            // Blocks that all begin a page would compete for the same cache lines.
            gap = gap.max(WIDE_GAP) + 5 * GPU_BLOCK_ALIGNMENT;
        }
        let begin = self.untouched + gap;
        if begin + 2 * capacity + WIDE_GAP > self.arena.end {
            return None;
        }
        self.untouched = begin + capacity;
        self.places_made += 1;
        Some(begin)
    }
}
