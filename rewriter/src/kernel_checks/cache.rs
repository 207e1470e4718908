//! The ranges outside the arena that each thread's checks let pass, until the next launch.

use super::MARK_SKEW;
use super::controls::Controls;
use crate::trap::{Site, thread_offset};
use omplens_core::span::Span;
use std::cell::Cell;
use std::mem::offset_of;

/// Each site has one of these, and shares it with sites that are far away in the code.
const CACHED_RANGES: usize = 64;

/// How a range outside the arena may be used.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    /// By any site, with nothing to keep track of.
    Everywhere,
    /// The same, by one site alone.
    Site,
    /// By one site, which keeps the marks at this address.
    Marked(u64),
}

#[derive(Clone, Copy)]
#[repr(C)]
struct CachedRange {
    begin: u64,
    size: u64,
    /// 0 if its bytes have no marks.
    marks: u64,
    is_shared: bool,
}

const EMPTY: CachedRange = CachedRange {
    begin: 0,
    size: 0,
    marks: 0,
    is_shared: false,
};

thread_local! {
    static EPOCH: Cell<u64> = const { Cell::new(0) };
    static RANGES: [Cell<CachedRange>; CACHED_RANGES] =
        const { [const { Cell::new(EMPTY) }; CACHED_RANGES] };
}

/// From the thread pointer.
pub struct CacheOffsets {
    pub epoch: i64,
    ranges: i64,
}

pub struct RangeOffsets {
    pub begin: i64,
    pub size: i64,
    pub marks: i64,
}

impl CacheOffsets {
    pub fn of_this_library() -> Self {
        Self {
            epoch: EPOCH.with(thread_offset),
            ranges: RANGES.with(thread_offset),
        }
    }

    pub fn range(&self, site: usize) -> RangeOffsets {
        let start = self.ranges + (site % CACHED_RANGES * size_of::<CachedRange>()) as i64;
        RangeOffsets {
            begin: start + offset_of!(CachedRange, begin) as i64,
            size: start + offset_of!(CachedRange, size) as i64,
            marks: start + offset_of!(CachedRange, marks) as i64,
        }
    }
}

impl Controls {
    /// Lets a site pass a range, on this thread.
    pub fn allow(self, site: &Site, range: Span, allowance: Allowance) {
        RANGES.with(|ranges| {
            if EPOCH.replace(self.epoch()) != self.epoch() {
                for cached in ranges {
                    cached.set(EMPTY);
                }
            }
            ranges[site.number % CACHED_RANGES].set(CachedRange {
                begin: range.begin,
                size: range.len(),
                marks: match allowance {
                    Allowance::Marked(address) => address - MARK_SKEW,
                    Allowance::Everywhere | Allowance::Site => 0,
                },
                is_shared: allowance == Allowance::Everywhere,
            });
        });
    }

    /// Whether a span lies in a range that is allowed everywhere. If so, the site takes it over.
    pub fn allows(self, site: &Site, span: Span) -> bool {
        if EPOCH.get() != self.epoch() {
            return false;
        }
        let found = RANGES.with(|ranges| {
            let shared = ranges.iter().map(Cell::get).filter(|it| it.is_shared);
            let mut ranges = shared.map(|it| Span::sized(it.begin, it.size));
            ranges.find(|range| range.covers(span))
        });
        if let Some(range) = found {
            self.allow(site, range, Allowance::Everywhere);
        }
        found.is_some()
    }
}
