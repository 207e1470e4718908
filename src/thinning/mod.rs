//! Keeps the evidence of a late fault in a trace that is nearly full.
//!
//! The preload goes on writing every record, and from time to time replaces the file's latest
//! stretch with what [`Thinner::thin`] leaves of it. That is each construct which shows something
//! new, and whatever the replay needs to have the right mappings then. A launch or an update leaves
//! the mappings as they were, so it can go by itself. Entries and exits go only together, in a run
//! that undoes itself.
//!
//! A fault that only the replay would find, in a construct that looks like earlier ones, can be
//! lost. So a thinned trace never counts as checked.

mod novelty;
#[cfg(test)]
mod tests;

use crate::trace::{Construct, List, Record};
use novelty::Novelty;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};
use std::ops::Range;

#[derive(Default)]
pub struct Thinner {
    kinds: FxHashMap<u32, Construct>,
    novelty: Novelty,
}

/// Records that stay or go together: a construct, or one record outside any.
#[derive(Default)]
struct Unit {
    site: Option<u32>,
    kind: Option<Construct>,
    device: i64,
    positions: Vec<usize>,
    /// Where the lists that it refers to are.
    lists: Vec<Range<usize>>,
    is_kept: bool,
    /// The sum of a hash of each thing that it makes, less those of the things that it ends.
    balance: u64,
    /// It makes a mapping, a heap block or a region.
    opens: bool,
}

/// The latest list with each id.
#[derive(Default)]
struct Lists {
    by_id: FxHashMap<u32, Range<usize>>,
    unfinished_from: Option<usize>,
}

fn hash_of(key: impl Hash) -> u64 {
    // Mixed again, because sums of the quick hash would often be equal.
    xxhash_rust::xxh3::xxh3_64(&FxBuildHasher.hash_one(key).to_le_bytes())
}

impl Thinner {
    /// Every site must be given, also those from before the first stretch.
    pub fn add_site(&mut self, id: u32, kind: Construct) {
        self.kinds.insert(id, kind);
    }

    /// A stretch must define each list that it refers to. If it begins with a count of skipped
    /// constructs, that is added to.
    pub fn thin(&mut self, mut stretch: Vec<Record>) -> Vec<Record> {
        let earlier = match stretch.first() {
            Some(Record::Skipped(skipped)) => Some(*skipped),
            _ => None,
        };
        stretch.drain(..usize::from(earlier.is_some()));
        let mut units = self.units(&stretch);
        keep_unbalanced(&mut units);

        let mut is_kept = vec![false; stretch.len()];
        let mut skipped = earlier.unwrap_or_default();
        for unit in units {
            if unit.is_kept {
                let lists = unit.lists.into_iter().flatten();
                for position in unit.positions.into_iter().chain(lists) {
                    is_kept[position] = true;
                }
            } else {
                skipped.constructs += u64::from(unit.kind.is_some());
                skipped.kernels += u64::from(unit.kind == Some(Construct::Launch));
            }
        }

        let mut kept = Vec::new();
        if earlier.is_some() || is_kept.contains(&false) {
            kept.push(skipped.into());
        }
        let marked = stretch.into_iter().zip(is_kept);
        kept.extend(marked.filter_map(|(record, is_kept)| is_kept.then_some(record)));
        kept
    }

    /// In the order in which they end, as a replay takes them.
    fn units(&mut self, stretch: &[Record]) -> Vec<Unit> {
        let mut units = Vec::new();
        let mut in_flight: FxHashMap<u32, Vec<Unit>> = FxHashMap::default();
        let mut lists = Lists::default();
        for (position, record) in stretch.iter().enumerate() {
            if let Record::List(list) = record {
                lists.add(position, list);
                continue;
            }
            if let Record::Begin(begin) = record {
                in_flight.entry(begin.thread).or_default().push(Unit {
                    site: Some(begin.site),
                    kind: self.kinds.get(&begin.site).copied(),
                    device: begin.device,
                    ..Unit::default()
                });
            }

            let of_thread = record.thread().and_then(|it| in_flight.get_mut(&it));
            match of_thread.filter(|constructs| !constructs.is_empty()) {
                Some(constructs) => {
                    let current = constructs.len() - 1;
                    self.add(&mut constructs[current], stretch, position, &lists);
                    if matches!(record, Record::Done(_)) {
                        units.extend(constructs.pop());
                    }
                }
                None => {
                    let mut unit = Unit::default();
                    self.add(&mut unit, stretch, position, &lists);
                    units.push(unit);
                }
            }
        }

        for mut unfinished in in_flight.into_values().flatten() {
            unfinished.is_kept = true;
            units.push(unfinished);
        }
        units
    }

    fn add(&mut self, unit: &mut Unit, stretch: &[Record], position: usize, lists: &Lists) {
        let record = &stretch[position];
        unit.positions.push(position);
        unit.is_kept |= self.novelty.is_new(unit.site, record);

        let list = match record {
            Record::Begin(begin) => begin.list,
            Record::Mapper(mapper) => mapper.list,
            Record::Block(block) => return unit.open(("block", block.span.begin)),
            Record::Freed(freed) => return unit.close(("block", freed.span.begin)),
            Record::Region(region) => return unit.open(("region", region.id)),
            Record::Release(release) => return unit.close(("region", release.region)),
            _ => return,
        };
        let range = lists.by_id.get(&list).cloned().unwrap_or_default();
        for record in &stretch[range.clone()] {
            if let Record::List(list) = record {
                unit.is_kept |= self.novelty.is_new(unit.site, record);
                unit.add_entries(list);
            }
        }
        unit.lists.push(range);
    }
}

impl Lists {
    fn add(&mut self, position: usize, list: &List) {
        let first = self.unfinished_from.take().unwrap_or(position);
        if list.more {
            self.unfinished_from = Some(first);
        }
        self.by_id.insert(list.id, first..position + 1);
    }
}

impl Unit {
    fn open(&mut self, key: impl Hash) {
        self.balance = self.balance.wrapping_add(hash_of(key));
        self.opens = true;
    }

    fn close(&mut self, key: impl Hash) {
        self.balance = self.balance.wrapping_sub(hash_of(key));
    }

    fn add_entries(&mut self, list: &List) {
        for entry in list.entries.iter().filter(|it| it.is_mapped()) {
            match self.kind {
                Some(Construct::Enter) => self.open((self.device, entry.begin)),
                Some(Construct::Exit) => self.close((self.device, entry.begin)),
                _ => {}
            }
        }
    }
}

/// Keeps what makes or ends something, unless it lies in a run that ends all that it makes, and in
/// which nothing is kept. Such a run begins and ends at the same sum of balances.
fn keep_unbalanced(units: &mut [Unit]) {
    let mut waiting: Vec<usize> = Vec::new();
    let mut needed = Vec::new();
    // By the sum so far: how many were waiting when something was opened at that sum.
    let mut openings: FxHashMap<u64, usize> = FxHashMap::default();
    let mut sum: u64 = 0;
    for (index, unit) in units.iter().enumerate() {
        if unit.is_kept {
            needed.append(&mut waiting);
            openings.clear();
        } else if unit.balance != 0 {
            if unit.opens {
                openings.insert(sum, waiting.len());
            }
            waiting.push(index);
            sum = sum.wrapping_add(unit.balance);
            if let Some(&before) = openings.get(&sum) {
                waiting.truncate(before);
                openings.retain(|_, count| *count < before);
            }
        }
    }
    for index in needed.into_iter().chain(waiting) {
        units[index].is_kept = true;
    }
}
