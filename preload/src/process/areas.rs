//! What the host has got from `mmap` and from OpenMP's allocators, under `--sanitize`.

use crate::base::lock::Lock;
use crate::base::memory;
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;

pub static AREAS: Lock<RegionMap<()>> = Lock::new(RegionMap::new());

pub fn add(area: Span) {
    let mut areas = AREAS.lock();
    memory::require_reserved(areas.try_reserve());
    areas.insert(area, ());
}

/// An area that ends in part is forgotten whole.
pub fn remove(span: Span) {
    AREAS.lock().remove_overlapping(span);
}

pub fn at(address: u64) -> Option<Span> {
    Some(AREAS.lock().get(address)?.span)
}

pub fn within(span: Span) -> Vec<Span> {
    AREAS.lock().overlapping(span).map(|it| it.span).collect()
}
