//! Fortran's array descriptors.

use crate::POINTER_SIZE;
use crate::bounds::{ArrayBounds, Axis};
use crate::little_endian::u64_at;
use crate::map::{Entry, Flags};
use crate::span::Span;
use std::ops::Range;

/// `CFI_cdesc_t`, in words: the address, the element's size, the version with the rank above it,
/// and three words for each dimension.
const ELEMENT_SIZE: usize = 1;
const VERSION_AND_RANK: usize = 2;
const AXES: usize = 3;
const WORDS_AN_AXIS: usize = 3;
const WORD: usize = POINTER_SIZE as usize;
/// A version is a date.
const VERSIONS: Range<u32> = 20180515..20400000;
const HIGHEST_RANK: u8 = 15;

/// The part that tells a descriptor's size.
pub const HEAD: u64 = (AXES * WORD) as u64;

/// `None` unless these bytes begin an array's descriptor.
pub fn size(head: &[u8]) -> Option<u64> {
    Some(((AXES + rank(head)? * WORDS_AN_AXIS) * WORD) as u64)
}

fn rank(bytes: &[u8]) -> Option<usize> {
    let word = u64_at(bytes, VERSION_AND_RANK * WORD)?;
    let rank = (word >> u32::BITS) as u8;
    let is_valid = VERSIONS.contains(&(word as u32)) && (1..=HIGHEST_RANK).contains(&rank);
    is_valid.then_some(rank.into())
}

/// `None` unless they describe a contiguous array.
pub fn bounds(bytes: &[u8]) -> Option<ArrayBounds> {
    let word = |index: usize| u64_at(bytes, index * WORD);
    let mut array = ArrayBounds {
        first: word(0)?,
        element_size: word(ELEMENT_SIZE)?,
        axes: Vec::new(),
    };
    let mut stride = array.element_size;
    for dimension in 0..rank(bytes)? {
        let start = AXES + dimension * WORDS_AN_AXIS;
        let axis = Axis {
            lower: word(start)? as i64,
            extent: word(start + 1)?,
        };
        if word(start + 2)? != stride {
            return None;
        }
        stride = stride.checked_mul(axis.extent)?;
        array.axes.push(axis);
    }
    Some(array)
}

/// flang maps an array with three entries in a row: its descriptor, with or without the first word;
/// that word; and the data. Gives the whole descriptor if these are such.
pub fn mapped_by(descriptor: &Entry, address: &Entry, data: &Entry) -> Option<Span> {
    let whole = Span::between(data.base(), descriptor.span().end);
    let is_such = data.has(Flags::PTR_AND_OBJ)
        && descriptor.is_inline_member()
        && address.span() == data.pointer_span()
        && [whole.begin, address.span().end].contains(&descriptor.begin)
        && whole.len() >= HEAD;
    is_such.then_some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descriptor(stride: u64) -> Vec<u8> {
        let words = [1000, 8, 20240719 | 1 << 32, -2i64 as u64, 10, stride];
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    #[test]
    fn only_a_contiguous_array_has_bounds() {
        assert_eq!(size(&descriptor(8)), Some(48));
        let array = bounds(&descriptor(8)).unwrap();
        assert_eq!(
            (array.axes[0].lower, array.span()),
            (-2, Span::sized(1000, 80))
        );
        assert_eq!(bounds(&descriptor(16)), None);
        assert_eq!(bounds(&[0; 48]), None);
    }
}
