//! Host ranges, each with the visits that it had under any name.

use super::visit::Deeds;
use super::{Episode, Story, Tally};
use crate::analysis::replay::Site;
use omplens_core::regions::{Region, RegionMap};
use omplens_core::span::Span;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

/// So many ranges may be unmapped before those that were not visited lately are forgotten.
pub const MOST_IDLE: usize = 4096;

#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Kind {
    pub site: usize,
    pub label: Rc<str>,
    pub deeds: Deeds,
}

/// The visits of one kind.
#[derive(Clone)]
pub struct Repeats {
    pub site: Rc<Site>,
    pub directive: &'static str,
    /// The number of the first among all visits.
    pub first: u64,
    pub span: Span,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Folded {
    pub repeats: FxHashMap<Kind, Repeats>,
    rests_on_addresses: bool,
}

/// A name whose story is wanted.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Subject {
    pub name: Rc<str>,
    /// Only its pointer or descriptor is here.
    pub is_pointer: bool,
}

#[derive(Default)]
pub struct Memory {
    pub folded: Folded,
    /// The part that each stands for.
    pub subjects: Vec<(Subject, Span)>,
    /// Its live mappings.
    pub mappings: u64,
    pub is_recent: bool,
    base: u64,
    label: Rc<str>,
    owner: Option<Rc<str>>,
}

/// What a new mapping says about the identity of its memory.
pub struct Claim<'a> {
    pub span: Span,
    pub base: u64,
    pub label: &'a Rc<str>,
    /// Its variable, unless that is a parameter, which may stand for any other.
    pub owner: Option<&'a Rc<str>>,
    /// If it had been freed, the trace would say so.
    pub is_watched: bool,
}

#[derive(Default)]
pub struct Memories {
    ranges: RegionMap<Memory>,
    /// Those that were added since the latest clearing.
    added: usize,
    kept: usize,
    pub has_forgotten: bool,
    stories: FxHashMap<Subject, Folded>,
}

impl Folded {
    fn add(&mut self, kind: Kind, repeats: Repeats) {
        match self.repeats.entry(kind) {
            Entry::Vacant(entry) => {
                entry.insert(repeats);
            }
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                known.first = known.first.min(repeats.first);
                known.span = known.span.hull(repeats.span);
                known.tally.add(&repeats.tally);
            }
        }
    }

    fn into_story(self) -> Story {
        let mut all = Vec::from_iter(self.repeats);
        all.sort_by_key(|(_, repeats)| repeats.first);
        let episodes = all.into_iter().map(|(kind, repeats)| Episode {
            place: repeats.site.place.clone(),
            directive: repeats.directive,
            name: kind.label.to_string(),
            deeds: kind.deeds,
            tally: repeats.tally,
        });
        Story {
            accesses: Default::default(),
            episodes: episodes.collect(),
            processes: 1,
            rests_on_addresses: self.rests_on_addresses,
        }
    }
}

impl Memory {
    pub fn name(&mut self, subject: &Subject, span: Span) {
        match self.subjects.iter_mut().find(|(it, _)| it == subject) {
            Some((_, known)) => *known = known.hull(span),
            None => self.subjects.push((subject.clone(), span)),
        }
    }

    /// `span` is its own. A stack and a heap give one address to many variables in turn.
    fn is_claimed_again(&self, span: Span, claim: &Claim) -> bool {
        let is_in_line =
            self.base == claim.base || span.covers(claim.span) || claim.span.covers(span);
        let has_other_owner = self
            .owner
            .as_ref()
            .zip(claim.owner)
            .is_some_and(|(a, b)| a != b);
        self.mappings > 0 || claim.is_watched || (is_in_line && !has_other_owner)
    }

    fn note_claim(&mut self, claim: &Claim) {
        let is_certain = self.mappings > 0 || claim.is_watched || self.label == *claim.label;
        self.folded.rests_on_addresses |= !is_certain;
        if self.owner.is_none() {
            self.owner = claim.owner.cloned();
        }
    }

    fn absorb(&mut self, other: Self) {
        self.mappings += other.mappings;
        self.owner = self.owner.take().or(other.owner);
        self.folded.rests_on_addresses |= other.folded.rests_on_addresses;
        for (kind, repeats) in other.folded.repeats {
            self.folded.add(kind, repeats);
        }
        for (subject, span) in &other.subjects {
            self.name(subject, *span);
        }
    }
}

impl Memories {
    pub fn holding(&mut self, address: u64) -> Option<&mut Memory> {
        self.ranges.get_mut(address)
    }

    /// Makes one range hold all of a new mapping.
    pub fn claim(&mut self, claim: &Claim) {
        let known = self.ranges.get(claim.span.begin);
        if known.is_some_and(|it| {
            it.span.covers(claim.span) && it.value.is_claimed_again(it.span, claim)
        }) && let Some(memory) = self.holding(claim.span.begin)
        {
            memory.note_claim(claim);
            return;
        }
        self.make_room();
        let mut span = claim.span;
        let mut memory = Memory {
            base: claim.base,
            label: claim.label.clone(),
            owner: claim.owner.cloned(),
            ..Memory::default()
        };
        for mut earlier in self.ranges.remove_overlapping(claim.span) {
            if earlier.value.is_claimed_again(earlier.span, claim) {
                span = span.hull(earlier.span);
                earlier.value.note_claim(claim);
                memory.absorb(earlier.value);
            } else {
                self.retire(earlier.value);
            }
        }
        self.ranges.insert(span, memory);
    }

    pub fn free(&mut self, block: Span) {
        for Region { span, value } in self.ranges.remove_overlapping(block) {
            if value.mappings > 0 {
                self.ranges.insert(span, value);
            } else {
                self.retire(value);
            }
        }
    }

    /// Where the visits go that concern a name and no memory.
    pub fn story_of(&mut self, subject: &Subject) -> &mut Folded {
        self.stories.entry(subject.clone()).or_default()
    }

    pub fn into_stories(mut self) -> impl Iterator<Item = (Subject, Story)> {
        for range in self.ranges.remove_if(|_| true) {
            self.retire(range.value);
        }
        let stories = self.stories.into_iter();
        stories.map(|(subject, folded)| (subject, folded.into_story()))
    }

    fn make_room(&mut self) {
        self.added += 1;
        if self.added < MOST_IDLE.max(self.kept) {
            return;
        }
        self.added = 0;
        for range in self
            .ranges
            .remove_if(|it| it.mappings == 0 && !it.is_recent)
        {
            self.has_forgotten = true;
            self.retire(range.value);
        }
        self.kept = 0;
        for memory in self.ranges.values_mut() {
            memory.is_recent = false;
            self.kept += usize::from(memory.mappings > 0);
        }
    }

    /// Each of its subjects gets the visits to its own part.
    fn retire(&mut self, memory: Memory) {
        for (subject, span) in &memory.subjects {
            for (kind, repeats) in &memory.folded.repeats {
                if repeats.span.overlaps(*span) {
                    let story = self.story_of(subject);
                    story.rests_on_addresses |= memory.folded.rests_on_addresses;
                    story.add(kind.clone(), repeats.clone());
                }
            }
        }
    }
}
