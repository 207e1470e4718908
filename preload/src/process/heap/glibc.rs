//! What glibc's allocator itself says about a block. Its functions could crash on one that has
//! been freed, so the header is read in a way that cannot.

use crate::base::peek;
use crate::base::sys;
use omplens_core::span::Span;

const WORD: u64 = 8;
const ALIGNMENT: u64 = 16;
const SMALLEST_CHUNK: u64 = 32;
/// The most by which a chunk from the heap exceeds what was asked for.
const MOST_SPARE: u64 = 2 * SMALLEST_CHUNK;

/// The low bits of a chunk's size.
const PREVIOUS_IN_USE: u64 = 0x1;
const HAS_OWN_MAPPING: u64 = 0x2;
const FLAGS: u64 = 0x7;

pub struct Chunk {
    pub usable: Span,
    /// It has just the size that `malloc` gives a block like this.
    pub is_as_allocated: bool,
}

impl Chunk {
    /// `None` if the block has been freed, or its size has changed.
    pub fn holding(block: Span) -> Option<Self> {
        let header = block.begin - WORD;
        let size_word = peek::word(header)?;
        let size = size_word & !FLAGS;
        let needed = (block.len() + WORD).next_multiple_of(ALIGNMENT);
        let needed = needed.max(SMALLEST_CHUNK);

        if size_word & HAS_OWN_MAPPING != 0 {
            let page_size = sys::page_size();
            // From glibc 2.43, the size leaves out the last bytes of the mapping.
            let end = (header - WORD).checked_add(size)?;
            let usable = Span::between(block.begin, end.checked_next_multiple_of(page_size)?);
            let chunk = Self {
                usable,
                is_as_allocated: usable.len() < needed + page_size,
            };
            return chunk.fits(block, 2 * page_size).then_some(chunk);
        }
        let next_size_word = peek::word(header.checked_add(size)?)?;
        let chunk = Self {
            usable: Span::sized(block.begin, size.checked_sub(WORD)?),
            // A free chunk is handed out whole if its rest would be too small for another.
            is_as_allocated: (needed..needed + SMALLEST_CHUNK).contains(&size),
        };
        let is_in_use = next_size_word & PREVIOUS_IN_USE != 0;
        (is_in_use && chunk.fits(block, MOST_SPARE)).then_some(chunk)
    }

    fn fits(&self, block: Span, most_spare: u64) -> bool {
        self.usable.covers(block) && self.usable.len() - block.len() <= most_spare
    }
}
