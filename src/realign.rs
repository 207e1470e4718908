//! Where `--realign` puts a block, so that each of its bytes has its host address modulo 256.

use crate::POINTER_SIZE;
use crate::map::Flags;
use crate::padding::{GPU_BLOCK_ALIGNMENT, HOST_BLOCK_ALIGNMENT};
use crate::span::Span;

/// One item of a map list.
#[derive(Clone, Copy)]
pub struct Mapped {
    pub base: u64,
    pub span: Span,
    pub flags: Flags,
}

/// What the runtime allocates a block for.
#[derive(Clone, Copy)]
pub struct Wish {
    /// The host address that it books.
    pub host: u64,
    /// With any padding.
    pub size: u64,
}

impl Wish {
    /// How far past an aligned address the block must begin, if it is this item's.
    pub fn offset_for(self, item: Mapped) -> Option<u64> {
        let is_its_pointer = item.flags & Flags::PTR_AND_OBJ != Flags::NONE
            && self.host == item.base
            && self.size == POINTER_SIZE;
        if is_its_pointer {
            return Some(self.host % GPU_BLOCK_ALIGNMENT);
        }
        let padding = self.size.checked_sub(item.span.len())?;
        let origin = item.span.begin.checked_sub(padding)?;
        // Up to LLVM 16, the padding is booked too.
        let is_its_data = !item.span.is_empty()
            && padding < HOST_BLOCK_ALIGNMENT
            && [item.span.begin, origin].contains(&self.host);
        is_its_data.then_some(origin % GPU_BLOCK_ALIGNMENT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEM: Mapped = Mapped {
        base: 0x1000,
        span: Span {
            begin: 0x2114,
            end: 0x2134,
        },
        flags: Flags::PTR_AND_OBJ,
    };

    fn offset(host: u64, size: u64) -> Option<u64> {
        Wish { host, size }.offset_for(ITEM)
    }

    #[test]
    fn padding_moves_the_start_back_under_either_rule() {
        assert_eq!(offset(0x2114, 32), Some(0x14));
        assert_eq!(offset(0x2114, 36), Some(0x10));
        assert_eq!(offset(0x2110, 36), Some(0x10));
        assert_eq!(offset(0x1000, 8), Some(0));
    }

    #[test]
    fn a_block_for_something_else_is_not_moved() {
        assert_eq!(offset(0x2114, 31), None);
        assert_eq!(offset(0x2114, 64), None);
        assert_eq!(offset(0x3114, 32), None);
    }
}
