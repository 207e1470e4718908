//! One writer and one reader for every four bytes that a launch has touched.

use crate::span::Span;
use rustc_hash::FxHashMap;

pub const GRANULE: u64 = 4;
pub const CELLS_A_CHUNK: usize = 64;
const CHUNK: u64 = CELLS_A_CHUNK as u64 * GRANULE;
const CACHED_CHUNKS: usize = 64;

/// An access, as far as it lies in one granule.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// From the top: the epoch, four of a shape's flags, and a bit for each byte.
    packed: u32,
    pub instruction: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub writer: Mark,
    pub reader: Mark,
}

const _: () = assert!(size_of::<Cell>() as u64 == 4 * GRANULE);

impl Mark {
    pub const MOST_EPOCHS: usize = 1 << 24;
    const NIBBLE: u32 = 0xf;

    pub fn new(epoch: u32, flags: u8, bytes: u8, instruction: u32) -> Self {
        Self {
            packed: epoch << 8 | (u32::from(flags) & Self::NIBBLE) << 4 | u32::from(bytes),
            instruction,
        }
    }

    pub fn epoch(self) -> u32 {
        self.packed >> 8
    }

    pub fn has(self, flag: u8) -> bool {
        self.packed >> 4 & Self::NIBBLE & u32::from(flag) != 0
    }

    pub fn bytes(self) -> u8 {
        (self.packed & Self::NIBBLE) as u8
    }

    /// Takes the place of an earlier one, and keeps its bytes if that is of the same epoch.
    pub fn after(mut self, earlier: Self) -> Self {
        if earlier.epoch() == self.epoch() {
            self.packed |= u32::from(earlier.bytes());
        }
        self
    }
}

/// A bit for each byte of the granule at `granule` that a range covers.
#[inline]
pub fn bytes_in(granule: u64, span: Span) -> u8 {
    let first = span.begin.saturating_sub(granule);
    let end = (span.end - granule).min(GRANULE);
    (1 << end) - (1 << first)
}

pub struct Shadow {
    cells: Vec<Cell>,
    /// Where each chunk's cells begin.
    chunks: FxHashMap<u64, usize>,
    recent: [(u64, usize); CACHED_CHUNKS],
}

impl Default for Shadow {
    fn default() -> Self {
        Self {
            cells: Vec::new(),
            chunks: FxHashMap::default(),
            recent: [(u64::MAX, 0); CACHED_CHUNKS],
        }
    }
}

impl Shadow {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn cell(&mut self, address: u64) -> &mut Cell {
        let chunk = address / CHUNK;
        // Arrays begin at the same low bits.
        let slot = (chunk ^ chunk >> 7 ^ chunk >> 20) as usize % CACHED_CHUNKS;
        if self.recent[slot].0 != chunk {
            self.recent[slot] = (chunk, self.start_of(chunk));
        }
        &mut self.cells[self.recent[slot].1 + (address % CHUNK / GRANULE) as usize]
    }

    fn start_of(&mut self, chunk: u64) -> usize {
        *self.chunks.entry(chunk).or_insert_with(|| {
            let start = self.cells.len();
            self.cells.resize(start + CELLS_A_CHUNK, Cell::default());
            start
        })
    }

    /// The memory has a new owner.
    pub fn forget(&mut self, span: Span) {
        for chunk in span.begin / CHUNK..span.end.div_ceil(CHUNK) {
            if let Some(start) = self.chunks.get(&chunk) {
                let part = Span::sized(chunk * CHUNK, CHUNK).intersection(span);
                let first = (part.begin % CHUNK / GRANULE) as usize;
                let end = (part.end - chunk * CHUNK).div_ceil(GRANULE) as usize;
                self.cells[start + first..start + end].fill(Cell::default());
            }
        }
    }
}
