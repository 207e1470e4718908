//! Disjoint address ranges, each with a value.

use crate::span::Span;
use rustc_hash::FxBuildHasher;
use std::collections::{BTreeSet, HashMap};

/// Most lookups name a region's first byte, which the hash map finds several times faster than the tree.
#[derive(Debug)]
pub struct RegionMap<T> {
    begins: BTreeSet<u64>,
    by_begin: HashMap<u64, (u64, T), FxBuildHasher>,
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

    fn starting_at(&self, begin: u64) -> Option<(Span, &T)> {
        self.by_begin
            .get(&begin)
            .map(|(end, value)| (Span { begin, end: *end }, value))
    }

    pub fn get(&self, address: u64) -> Option<(Span, &T)> {
        let around = || {
            self.starting_at(*self.begins.range(..address).next_back()?)
                .filter(|(region, _)| region.contains(address))
        };
        self.starting_at(address).or_else(around)
    }

    /// The regions that share a byte with `span`, lowest first.
    pub fn overlapping(&self, span: Span) -> impl Iterator<Item = (Span, &T)> {
        let first = self
            .get(span.begin)
            .map_or(span.begin, |(region, _)| region.begin);
        let last = if span.is_empty() { first } else { span.end };
        self.begins
            .range(first..last)
            .filter_map(|begin| self.starting_at(*begin))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.by_begin.values_mut().map(|(_, value)| value)
    }

    /// Adds a region and evicts those it overlaps, whose release must have gone unseen.
    pub fn insert(&mut self, span: Span, value: T) -> Vec<(Span, T)> {
        let evicted = self.remove_overlapping(span);
        if !span.is_empty() {
            self.begins.insert(span.begin);
            self.by_begin.insert(span.begin, (span.end, value));
        }
        evicted
    }

    /// Removes the region that starts exactly at `begin`.
    pub fn remove(&mut self, begin: u64) -> Option<(Span, T)> {
        let (end, value) = self.by_begin.remove(&begin)?;
        self.begins.remove(&begin);
        Some((Span { begin, end }, value))
    }

    pub fn remove_overlapping(&mut self, span: Span) -> Vec<(Span, T)> {
        let begins: Vec<u64> = self
            .overlapping(span)
            .map(|(region, _)| region.begin)
            .collect();
        begins
            .into_iter()
            .filter_map(|begin| self.remove(begin))
            .collect()
    }

    pub fn remove_if(&mut self, condition: impl Fn(&T) -> bool) -> Vec<(Span, T)> {
        let matching = self
            .by_begin
            .iter()
            .filter(|(_, (_, value))| condition(value));
        let begins: Vec<u64> = matching.map(|(begin, _)| *begin).collect();
        begins
            .into_iter()
            .filter_map(|begin| self.remove(begin))
            .collect()
    }
}

impl<T: Clone> RegionMap<T> {
    /// Changes the value of the bytes in `span`, splitting the regions at its ends.
    pub fn update(&mut self, span: Span, change: impl Fn(&mut T)) {
        for (region, mut value) in self.remove_overlapping(span) {
            let inside = region.intersection(span);
            self.insert(
                Span {
                    end: inside.begin,
                    ..region
                },
                value.clone(),
            );
            self.insert(
                Span {
                    begin: inside.end,
                    ..region
                },
                value.clone(),
            );
            change(&mut value);
            self.insert(inside, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// For each byte: the start of its region, and the value.
    type Naive = [Option<(u64, u32)>; 96];

    fn clear(naive: &mut Naive, condition: impl Fn(u64, u32) -> bool) {
        naive
            .iter_mut()
            .for_each(|byte| *byte = byte.filter(|(start, value)| !condition(*start, *value)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn agrees_with_a_value_for_each_byte(steps in prop::collection::vec((0..6, 0u64..64, 0u64..24, 0u32..9), 1..60)) {
            let (mut map, mut naive): (_, Naive) = (RegionMap::new(), [None; 96]);
            for (operation, begin, size, value) in steps {
                let span = Span::sized(begin, size);
                let bytes = begin as usize..span.end as usize;
                let hit: Vec<u64> = naive[bytes.clone()].iter().flatten().map(|(start, _)| *start).collect();
                let mut distinct = hit.clone();
                distinct.dedup();
                prop_assert_eq!(map.overlapping(span).map(|(region, _)| region.begin).collect::<Vec<_>>(), distinct);
                match operation {
                    0 => {
                        map.remove(begin);
                        clear(&mut naive, |start, _| start == begin);
                    }
                    1 => {
                        map.remove_if(|other| *other == value);
                        clear(&mut naive, |_, other| other == value);
                    }
                    2 => {
                        map.update(span, |old| *old += value);
                        for (address, byte) in (0..).zip(&mut naive) {
                            match byte {
                                Some((start, old)) if span.contains(address) => (*start, *old) = (begin.max(*start), *old + value),
                                Some((start, _)) if address >= span.end && hit.contains(start) => *start = span.end,
                                _ => {}
                            }
                        }
                    }
                    _ => {
                        map.insert(span, value);
                        clear(&mut naive, |start, _| hit.contains(&start));
                        naive[bytes].fill(Some((begin, value)));
                    }
                }
                for (address, expected) in (0..).zip(naive) {
                    prop_assert_eq!(map.get(address).map(|(region, value)| (region.begin, *value)), expected);
                }
            }
        }
    }
}
