//! Disjoint address ranges, each with a value.

use crate::span::Span;
use rustc_hash::FxBuildHasher;
use std::collections::{BTreeSet, HashMap, TryReserveError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region<T> {
    pub span: Span,
    pub value: T,
}

/// Most lookups name a region's first byte, which the hash map finds several times faster than the
/// tree.
#[derive(Debug)]
pub struct RegionMap<T> {
    begins: BTreeSet<u64>,
    by_begin: HashMap<u64, Region<T>, FxBuildHasher>,
}

impl<T> Default for RegionMap<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> RegionMap<T> {
    pub const fn new() -> Self {
        Self {
            begins: BTreeSet::new(),
            by_begin: HashMap::with_hasher(FxBuildHasher),
        }
    }

    /// Makes room for one more region, for a caller that must not abort.
    pub fn try_reserve(&mut self) -> Result<(), TryReserveError> {
        self.by_begin.try_reserve(1)
    }

    pub fn is_empty(&self) -> bool {
        self.by_begin.is_empty()
    }

    /// The region that holds `address`.
    pub fn get(&self, address: u64) -> Option<&Region<T>> {
        if let Some(region) = self.by_begin.get(&address) {
            return Some(region);
        }
        let below = self.begins.range(..address).next_back()?;
        let region = &self.by_begin[below];
        region.span.contains(address).then_some(region)
    }

    pub fn get_mut(&mut self, address: u64) -> Option<&mut T> {
        let begin = self.get(address)?.span.begin;
        Some(&mut self.by_begin.get_mut(&begin)?.value)
    }

    /// The regions that share a byte with `span`, lowest first.
    pub fn overlapping(&self, span: Span) -> impl Iterator<Item = &Region<T>> {
        let around = self.get(span.begin);
        let first = around.map_or(span.begin, |region| region.span.begin);
        let last = if span.is_empty() { first } else { span.end };
        self.begins
            .range(first..last)
            .map(|begin| &self.by_begin[begin])
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.by_begin.values_mut().map(|region| &mut region.value)
    }

    /// Adds a region and evicts those it overlaps, whose release must have gone unseen.
    pub fn insert(&mut self, span: Span, value: T) -> Vec<Region<T>> {
        let evicted = self.remove_overlapping(span);
        if !span.is_empty() {
            self.begins.insert(span.begin);
            self.by_begin.insert(span.begin, Region { span, value });
        }
        evicted
    }

    /// Removes the region that starts exactly at `begin`.
    pub fn remove(&mut self, begin: u64) -> Option<Region<T>> {
        let region = self.by_begin.remove(&begin)?;
        self.begins.remove(&begin);
        Some(region)
    }

    pub fn remove_overlapping(&mut self, span: Span) -> Vec<Region<T>> {
        let overlapping = self.overlapping(span);
        let begins = overlapping.map(|region| region.span.begin).collect();
        self.remove_each(begins)
    }

    pub fn remove_if(&mut self, condition: impl Fn(&T) -> bool) -> Vec<Region<T>> {
        let mut begins = Vec::new();
        for region in self.by_begin.values() {
            if condition(&region.value) {
                begins.push(region.span.begin);
            }
        }
        self.remove_each(begins)
    }

    fn remove_each(&mut self, begins: Vec<u64>) -> Vec<Region<T>> {
        begins
            .into_iter()
            .filter_map(|begin| self.remove(begin))
            .collect()
    }
}

impl<T: Clone> RegionMap<T> {
    /// Changes the value of the bytes in `span`, splitting the regions at its ends.
    pub fn update(&mut self, span: Span, change: impl Fn(&mut T)) {
        for mut region in self.remove_overlapping(span) {
            let inside = region.span.intersection(span);
            let before = Span::between(region.span.begin, inside.begin);
            let after = Span::between(inside.end, region.span.end);
            self.insert(before, region.value.clone());
            self.insert(after, region.value.clone());
            change(&mut region.value);
            self.insert(inside, region.value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Byte {
        region_begin: u64,
        value: u32,
    }

    /// The same map, as a value for each byte.
    struct Naive([Option<Byte>; 96]);

    impl Naive {
        fn begins_in(&self, span: Span) -> Vec<u64> {
            let bytes = &self.0[span.begin as usize..span.end as usize];
            let mut begins: Vec<u64> = bytes.iter().flatten().map(|it| it.region_begin).collect();
            begins.dedup();
            begins
        }

        fn remove_if(&mut self, condition: impl Fn(&Byte) -> bool) {
            for byte in &mut self.0 {
                byte.take_if(|byte| condition(byte));
            }
        }

        fn insert(&mut self, span: Span, value: u32) {
            let hit = self.begins_in(span);
            self.remove_if(|byte| hit.contains(&byte.region_begin));
            self.0[span.begin as usize..span.end as usize].fill(Some(Byte {
                region_begin: span.begin,
                value,
            }));
        }

        fn add(&mut self, span: Span, added: u32) {
            let hit = self.begins_in(span);
            for (address, byte) in (0..).zip(&mut self.0) {
                let Some(byte) = byte else { continue };
                if span.contains(address) {
                    byte.region_begin = byte.region_begin.max(span.begin);
                    byte.value += added;
                } else if address >= span.end && hit.contains(&byte.region_begin) {
                    byte.region_begin = span.end;
                }
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn agrees_with_a_value_for_each_byte(
            steps in prop::collection::vec((0..6, 0u64..64, 0u64..24, 0u32..9), 1..60),
        ) {
            let mut map = RegionMap::new();
            let mut naive = Naive([None; 96]);
            for (operation, begin, size, value) in steps {
                let span = Span::sized(begin, size);
                let begins: Vec<u64> = map.overlapping(span).map(|it| it.span.begin).collect();
                prop_assert_eq!(begins, naive.begins_in(span));
                match operation {
                    0 => {
                        map.remove(begin);
                        naive.remove_if(|byte| byte.region_begin == begin);
                    }
                    1 => {
                        map.remove_if(|other| *other == value);
                        naive.remove_if(|byte| byte.value == value);
                    }
                    2 => {
                        map.update(span, |old| *old += value);
                        naive.add(span, value);
                    }
                    _ => {
                        map.insert(span, value);
                        naive.insert(span, value);
                    }
                }
                for (address, expected) in (0..).zip(naive.0) {
                    let found = map.get(address).map(|region| Byte {
                        region_begin: region.span.begin,
                        value: region.value,
                    });
                    prop_assert_eq!(found, expected);
                }
            }
        }
    }
}
