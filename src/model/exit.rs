//! The end of a region, and `target exit data`.
//!
//! An exit is worked out first and applied afterwards, so that deep mode can ask what it will do.

use super::Model;
use super::mapping::MappingId;
use super::outcome::{Action, Effect, Outcome};
use super::table::{Counts, Lookup};
use crate::map::{Flags, Map};
use crate::regions::RegionMap;
use crate::span::Span;

/// An entry that found its mapping.
#[derive(Debug)]
pub struct Release {
    map: usize,
    id: MappingId,
    span: Span,
    /// The mapping's counts afterwards.
    counts: Counts,
    /// It finds only the last reference left.
    ends: bool,
    copies_out: bool,
    may_free: bool,
    removes: bool,
}

impl Model {
    /// What an exit with this list would do now.
    pub fn foresee_exit(&self, device: i64, maps: &[Map]) -> Outcome {
        let mut outcome = Outcome::default();
        self.plan_exit(device, maps, &mut Vec::new(), &mut outcome);
        outcome
    }

    pub(super) fn exit(&mut self, device: i64, maps: &[Map], outcome: &mut Outcome) {
        let mut releases = std::mem::take(&mut self.releases);
        self.plan_exit(device, maps, &mut releases, outcome);
        for release in &releases {
            self.table[release.id].counts = release.counts;
        }
        for removal in outcome.with(Action::Removed) {
            self.table.remove(removal.mapping.id);
        }
        releases.clear();
        self.releases = releases;
    }

    /// Leaves `releases` in the runtime's order, which is the list's backwards.
    fn plan_exit(
        &self,
        device: i64,
        maps: &[Map],
        releases: &mut Vec<Release>,
        outcome: &mut Outcome,
    ) {
        for (index, map) in maps.iter().enumerate().rev() {
            if map.entry.is_mapped() {
                releases.extend(self.find_released(device, index, map, outcome));
            }
        }

        // What happens to one mapping does not depend on any other.
        releases.sort_unstable_by_key(|release| (release.id, std::cmp::Reverse(release.map)));
        for of_mapping in releases.chunk_by_mut(|a, b| a.id == b.id) {
            self.count_down(maps, of_mapping);
            if self.behaviour.copies_by_construct {
                copy_by_construct(maps, of_mapping);
            }
            self.decide_removal(maps, of_mapping);
        }
        releases.sort_unstable_by_key(|release| std::cmp::Reverse(release.map));

        // Blocks are freed after all the copies.
        for release in releases.iter() {
            outcome.effects.push(self.effect(Action::Released, release));
            if release.copies_out {
                outcome
                    .effects
                    .push(self.effect(Action::CopiedOut, release));
            }
        }
        for release in releases.iter().filter(|release| release.removes) {
            outcome.effects.push(Effect {
                span: self.table[release.id].mapping.span,
                count: 0,
                ..self.effect(Action::Removed, release)
            });
        }
    }

    fn find_released(
        &self,
        device: i64,
        index: usize,
        map: &Map,
        outcome: &mut Outcome,
    ) -> Option<Release> {
        let span = self.behaviour.block_for(map).booked;
        let lookup = self.table.lookup(device, span).for_entry(&map.entry);
        let Lookup::Inside(id) = lookup else {
            self.skip(lookup, index, map, span, outcome);
            return None;
        };
        Some(Release {
            map: index,
            id,
            span,
            counts: Counts::default(),
            ends: false,
            copies_out: false,
            may_free: false,
            removes: false,
        })
    }

    /// Takes one mapping's references away, entry by entry.
    fn count_down(&self, maps: &[Map], releases: &mut [Release]) {
        let row = &self.table[releases[0].id];
        let defers = self.behaviour.defers_last_release;
        let mut counts = row.counts;
        for position in 0..releases.len() {
            let map = &maps[releases[position].map];
            let entry = &map.entry;
            let drops_reference = !entry.is_inline_member() && !self.behaviour.spares(map);
            let deletes = entry.has(Flags::DELETE);

            let total = row.count_with(counts);
            let count = counts.selected_by(entry);
            let was_last = total == *count && (*count == 1 || deletes);
            if deletes && (drops_reference || !defers) {
                *count = 1;
            }
            if drops_reference && !(was_last && defers) {
                *count = count.saturating_sub(1);
            }

            let (earlier, rest) = releases.split_at_mut(position);
            let release = &mut rest[0];
            release.counts = counts;
            release.ends = was_last;
            release.copies_out = entry.has(Flags::FROM)
                && (was_last || entry.has(Flags::ALWAYS))
                && !release.span.is_empty();
            if self.behaviour.frees_after_each_mapper {
                release.may_free = drops_reference && was_last;
                if map.is_first_component() && was_last {
                    spare_for_mapper(maps, release, earlier);
                }
            } else {
                release.may_free = !entry.is_inline_member();
            }
        }
    }

    /// Marks the release that frees the mapping, if any does.
    fn decide_removal(&self, maps: &[Map], releases: &mut [Release]) {
        let row = &self.table[releases[0].id];
        let left = releases[releases.len() - 1].counts;
        let is_unreferenced = left.total() == 0 || self.behaviour.defers_last_release;
        if row.mapping.is_permanent() || !is_unreferenced {
            return;
        }
        // The runtime frees for mappers' components first, and then for the list itself.
        let is_listed = |release: &Release| maps[release.map].component.is_none();
        let deciding = if self.behaviour.frees_after_each_mapper {
            let freeing = releases.iter_mut().filter(|release| release.may_free);
            freeing.min_by_key(|release| is_listed(release))
        } else {
            releases.iter_mut().max_by_key(|release| is_listed(release))
        };
        if let Some(release) = deciding {
            release.removes = release.may_free;
        }
    }

    fn effect(&self, action: Action, release: &Release) -> Effect {
        let row = &self.table[release.id];
        Effect {
            action,
            map: release.map,
            mapping: row.mapping,
            span: release.span,
            count: row.count_with(release.counts),
        }
    }
}

/// Keeps a mapper's other components from freeing the block at which its first one begins.
fn spare_for_mapper(maps: &[Map], first: &Release, others: &mut [Release]) {
    for other in others {
        let is_same_mapper = maps[other.map].listed_at == maps[first.map].listed_at;
        if is_same_mapper && other.span.begin == first.span.begin {
            other.may_free = false;
        }
    }
}

/// Each `from` copies if the mapping ends, unless another has copied its bytes.
fn copy_by_construct(maps: &[Map], releases: &mut [Release]) {
    let ends = releases.iter().any(|release| release.ends);
    let mut copied = RegionMap::new();
    // Those that need not wait for the mapping's end come first.
    for waited in [false, true] {
        for release in releases.iter_mut() {
            let asks = maps[release.map].entry.has(Flags::FROM) && !release.span.is_empty();
            let is_due = if waited {
                ends && asks && !release.copies_out
            } else {
                release.copies_out
            };
            if !is_due {
                continue;
            }
            let earlier = copied.get(release.span.begin);
            release.copies_out = !earlier.is_some_and(|it| it.span.covers(release.span));
            if release.copies_out {
                copied.insert(release.span, ());
            }
        }
    }
}
