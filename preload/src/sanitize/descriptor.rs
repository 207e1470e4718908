//! Finds a Fortran array's bounds in the descriptors that a launch maps.

use super::launch::Launch;
use crate::sys;
use omplens_core::trace::{ArrayBounds, Axis};
use std::ops::Range;

/// `CFI_cdesc_t`, in words: the address, the element's size, the version with the rank above it,
/// and three words for each dimension.
const ELEMENT_SIZE: u64 = 1;
const VERSION_AND_RANK: u64 = 2;
const AXES: u64 = 3;
const WORDS_AN_AXIS: u64 = 3;
/// A version is a date.
const VERSIONS: Range<u32> = 20180515..20400000;
const HIGHEST_RANK: u8 = 15;

/// The contiguous array that holds a host address.
pub fn bounds_at(launch: &Launch, address: u64) -> Option<ArrayBounds> {
    let mapped = launch.plan.entries.iter().filter(|it| it.is_mapped());
    let places = mapped.flat_map(|entry| [entry.begin, entry.base()]);
    let mut arrays = places.filter_map(read);
    arrays.find(|array| array.span().contains(address))
}

fn read(descriptor: u64) -> Option<ArrayBounds> {
    let word =
        |index: u64| sys::read_word(descriptor.checked_add(index * size_of::<u64>() as u64)?);
    let version_and_rank = word(VERSION_AND_RANK)?;
    let rank = (version_and_rank >> u32::BITS) as u8;
    if !VERSIONS.contains(&(version_and_rank as u32)) || !(1..=HIGHEST_RANK).contains(&rank) {
        return None;
    }
    let mut array = ArrayBounds {
        first: word(0)?,
        element_size: word(ELEMENT_SIZE)?,
        axes: Vec::new(),
    };
    let mut stride = array.element_size;
    for dimension in 0..u64::from(rank) {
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
