//! Finds a Fortran array's bounds in the descriptors that a launch maps.

use super::launch::Launch;
use crate::base::peek;
use omplens_core::bounds::ArrayBounds;
use omplens_core::descriptor;
use omplens_core::span::Span;

/// The contiguous array that holds a host address.
pub fn bounds_at(launch: &Launch, address: u64) -> Option<ArrayBounds> {
    let mapped = launch.plan.entries.iter().filter(|it| it.is_mapped());
    let places = mapped.flat_map(|entry| [entry.begin, entry.base()]);
    let mut arrays = places.filter_map(read);
    arrays.find(|array| array.span().contains(address))
}

fn read(address: u64) -> Option<ArrayBounds> {
    let head = peek::bytes(Span::sized(address, descriptor::HEAD))?;
    let whole = peek::bytes(Span::sized(address, descriptor::size(&head)?))?;
    descriptor::bounds(&whole)
}
