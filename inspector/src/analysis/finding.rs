//! What a rule reports. Renderers know this type and no rule.

use super::layout::Layout;
use super::remedy::{Edit, Fix, Remedy};
use super::replay::Site;
use super::severity::Severity;
use crate::input::place::{Place, file_name};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

const MOST_RELATED: usize = 12;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub subject: Option<String>,
    pub message: String,
    pub help: String,
    /// What keeps the program going meanwhile. It becomes the end of `help`.
    #[serde(skip)]
    pub stopgap: Option<&'static str>,
    #[serde(flatten)]
    pub place: Place,
    pub count: u64,
    pub related: Vec<Related>,
    pub notes: Vec<String>,
    pub fix: Option<Fix>,
    /// Why an edit that the rule had in mind was held back.
    pub no_fix: Option<String>,
    /// What becomes `fix`.
    #[serde(skip)]
    pub remedies: Vec<Remedy>,
    #[serde(skip)]
    pub ranking: Ranking,
    pub layout: Option<Layout>,
    /// What a waste costs in all. It has a time only if every occurrence was measured.
    pub bytes: Option<u64>,
    pub nanoseconds: Option<u64>,
    pub devices: BTreeSet<i64>,
    pub ranks: BTreeSet<u32>,
    /// The runs that have it, where there are several: each by its command line or its process.
    pub commands: BTreeSet<String>,
    /// Only runs from before a rebuild have it.
    pub earlier_build: bool,
}

/// How a suspicion ranks. Compared field by field.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Ranking {
    pub likelihood: Likelihood,
    bytes_at_stake: u64,
}

#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Likelihood {
    /// Correct programs do this all the time.
    Low,
    #[default]
    Even,
    High,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Related {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

impl Finding {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: help.into(),
            ..Self::default()
        }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn maybe_note(mut self, note: Option<String>) -> Self {
        if let Some(note) = note {
            self.notes.push(note);
        }
        self
    }

    /// Its help then describes the edit, unless a run forbids that.
    pub fn mended_by(mut self, remedy: impl Into<Option<Remedy>>) -> Self {
        if let Some(remedy) = remedy.into() {
            self.add_remedy(remedy);
        }
        self
    }

    /// Each occurrence may need an edit of its own.
    pub fn add_remedy(&mut self, remedy: Remedy) {
        if !self.remedies.contains(&remedy) {
            self.remedies.push(remedy);
        }
    }

    pub fn ranked(mut self, likelihood: Likelihood, bytes_at_stake: u64) -> Self {
        self.ranking = Ranking {
            likelihood,
            bytes_at_stake,
        };
        self
    }

    pub fn is_waste(&self) -> bool {
        self.bytes.is_some()
    }

    pub fn edits(&self) -> &[Edit] {
        self.fix.as_ref().map_or(&[], |fix| &fix.edits)
    }

    pub fn also(mut self, site: &Site, message: impl Into<String>) -> Self {
        self.relate(&site.place, &message.into());
        self
    }

    pub fn relate(&mut self, place: &Place, message: &str) {
        let is_known = self
            .related
            .iter()
            .any(|known| known.place == *place && known.message == message);
        if !is_known && self.related.len() < MOST_RELATED && *place != Place::default() {
            self.related.push(Related {
                place: place.clone(),
                message: message.into(),
            });
        }
    }

    /// Whether it points at the same line, itself or by a related place.
    pub fn mentions(&self, place: &Place) -> bool {
        let line = place.key();
        self.places().any(|own| own.key() == line)
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        let related = self.related.iter().map(|it| &it.place);
        [&self.place].into_iter().chain(related)
    }

    pub fn identity(&self) -> Identity {
        Identity {
            rule: self.rule,
            place: self.place.key(),
            subject: self.subject.clone(),
        }
    }

    /// What stays the same when lines move.
    pub fn fingerprint(&self) -> u64 {
        let place = &self.place;
        let statement = place.source.as_deref().unwrap_or_default();
        let parts = [
            self.rule,
            place.file.as_deref().map_or("", file_name),
            place.function.as_deref().unwrap_or_default(),
            self.subject.as_deref().unwrap_or_default(),
            &String::from_iter(statement.split_whitespace()),
        ];
        xxh3_64(parts.join("\n").as_bytes())
    }

    fn absorb(&mut self, mut other: Self) {
        if (!other.earlier_build, other.severity) > (!self.earlier_build, self.severity) {
            std::mem::swap(self, &mut other);
        }
        self.count = self.count.saturating_add(other.count);
        self.bytes = sum_if_both(self.bytes, other.bytes);
        self.nanoseconds = sum_if_both(self.nanoseconds, other.nanoseconds);
        self.ranking = self.ranking.max(other.ranking);
        if self.earlier_build == other.earlier_build {
            for remedy in other.remedies {
                self.add_remedy(remedy);
            }
        }
        self.devices.extend(other.devices);
        self.ranks.extend(other.ranks);
        self.commands.extend(other.commands);
        for related in &other.related {
            self.relate(&related.place, &related.message);
        }
    }

    fn weight(&self) -> Weight {
        Weight {
            severity: self.severity,
            is_fault: !self.is_waste(),
            // Errors and warnings stay in the order of the source.
            ranking: (self.severity == Severity::Note).then_some(self.ranking),
            bytes: self.bytes,
            nanoseconds: self.nanoseconds,
        }
    }
}

/// What makes two findings repeats of each other.
#[derive(Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Identity {
    rule: &'static str,
    place: String,
    subject: Option<String>,
}

/// Compared field by field.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Weight {
    severity: Severity,
    is_fault: bool,
    ranking: Option<Ranking>,
    bytes: Option<u64>,
    nanoseconds: Option<u64>,
}

/// A part of a total must not pass for all of it.
pub fn sum_if_both(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    Some(a?.saturating_add(b?))
}

/// Merges repeats, and puts the gravest first, then the likeliest, then the most wasteful.
pub fn merged(findings: Vec<Finding>) -> Vec<Finding> {
    let mut distinct = BTreeMap::new();
    for finding in findings {
        match distinct.entry(finding.identity()) {
            Entry::Vacant(entry) => {
                entry.insert(finding);
            }
            Entry::Occupied(mut entry) => entry.get_mut().absorb(finding),
        }
    }
    let mut findings: Vec<Finding> = distinct.into_values().collect();
    findings.sort_by_cached_key(|it| (Reverse(it.weight()), it.place.clone()));
    findings
}
