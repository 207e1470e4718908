//! What happened to a variable, with repeats folded.
//!
//! `visit` sums up what one construct did to one item. `memory` keeps the visits of each host range
//! under all of its names, and `name` says which of those the user means.

mod collector;
mod memory;
mod name;
mod visit;

pub use collector::{Collector, Gathered};
pub use name::nearest;
pub use visit::{Deed, Deeds, Reason};

use crate::analysis::traffic::Traffic;
use crate::input::place::Place;
use omplens_core::trace::Operation;
use std::collections::{BTreeMap, BTreeSet};

/// The life of the memory that a name stands for.
#[derive(Default)]
pub struct Story {
    /// In the order of their first runs.
    pub episodes: Vec<Episode>,
    /// Who was seen to read and write it.
    pub accesses: BTreeSet<Access>,
    pub processes: usize,
    /// Two mappings under different names were joined for their address alone.
    pub rests_on_addresses: bool,
}

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd, serde::Serialize)]
pub struct Access {
    /// `host` or `device`.
    pub side: &'static str,
    #[serde(flatten)]
    pub place: Place,
    pub operation: Operation,
}

/// The runs of one directive in which it did the same to one item.
#[derive(Clone)]
pub struct Episode {
    pub place: Place,
    pub directive: &'static str,
    /// What the directive calls it.
    pub name: String,
    pub deeds: Deeds,
    pub tally: Tally,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub runs: u64,
    /// The runs whose kernel is not counted for another part of the variable.
    pub launches: u64,
    /// Of the largest run.
    pub size: u64,
    pub traffic: Traffic,
    /// The mapping's counts once the directive has begun, and once it has ended.
    pub references_during: Option<Extremes>,
    pub references_after: Option<Extremes>,
    pub devices: BTreeSet<i64>,
}

#[derive(Clone, Copy, serde::Serialize)]
pub struct Extremes {
    pub least: u64,
    pub most: u64,
}

impl Extremes {
    fn of(count: u64) -> Self {
        Self {
            least: count,
            most: count,
        }
    }

    fn joined(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        let (Some(a), Some(b)) = (a, b) else {
            return a.or(b);
        };
        Some(Self {
            least: a.least.min(b.least),
            most: a.most.max(b.most),
        })
    }
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.launches += other.launches;
        self.size = self.size.max(other.size);
        self.traffic += other.traffic;
        self.references_during = Extremes::joined(self.references_during, other.references_during);
        self.references_after = Extremes::joined(self.references_after, other.references_after);
        self.devices.extend(&other.devices);
    }
}

impl Story {
    /// In both directions.
    pub fn bytes(&self) -> u64 {
        let each = self.episodes.iter().map(|it| it.tally.traffic.bytes());
        each.fold(0, u64::saturating_add)
    }

    /// The most that a directive lists under that name. Others may stand for more, or for less.
    pub fn size_of(&self, name: &str) -> Option<u64> {
        let pointee = Deeds::of(Deed::Used, Reason::ThroughPointer);
        let listed = self.episodes.iter().filter(|it| it.deeds != pointee);
        let own = listed.filter(|it| it.name == name);
        own.map(|it| it.tally.size).max().filter(|size| *size > 0)
    }

    /// A value that kernels only receive as an argument has none.
    pub fn has_memory(&self) -> bool {
        let mut deeds = self.episodes.iter().flat_map(|it| it.deeds.iter());
        deeds.any(|(_, reason)| reason != Reason::ByValue)
    }

    /// In the order of their first use.
    pub fn names(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let names = self.episodes.iter().map(|it| it.name.as_str());
        names.filter(|name| seen.insert(*name)).collect()
    }

    pub fn devices(&self) -> BTreeSet<i64> {
        let devices = self.episodes.iter().flat_map(|it| &it.tally.devices);
        devices.copied().collect()
    }

    /// Adds another process's story, and joins the instances of a template.
    fn add(&mut self, other: Self) {
        self.processes += other.processes;
        self.accesses.extend(other.accesses);
        self.rests_on_addresses |= other.rests_on_addresses;
        let mut positions = BTreeMap::new();
        let earlier = std::mem::take(&mut self.episodes);
        for episode in earlier.into_iter().chain(other.episodes) {
            let key = (
                episode.place.key(),
                episode.directive,
                episode.name.clone(),
                episode.deeds,
            );
            let position = *positions.entry(key).or_insert(self.episodes.len());
            match self.episodes.get_mut(position) {
                Some(known) => known.tally.add(&episode.tally),
                None => self.episodes.push(episode),
            }
        }
    }
}

impl FromIterator<Self> for Gathered {
    fn from_iter<I: IntoIterator<Item = Self>>(processes: I) -> Self {
        let mut all = Self::default();
        for process in processes {
            for (name, story) in process.stories {
                all.stories.entry(name).or_default().add(story);
            }
            all.names.extend(process.names);
            all.notices.extend(process.notices);
        }
        all
    }
}
