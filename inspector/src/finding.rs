//! What a rule reports. Renderers know this type and no rule.

use crate::layout::Layout;
use crate::place::Place;
use crate::replay::{Clause, Site};
use crate::rules::Rule;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const MOST_RELATED: usize = 12;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    Deserialize,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd,
    Serialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub subject: Option<String>,
    pub message: String,
    pub help: String,
    #[serde(flatten)]
    pub place: Place,
    pub count: u64,
    pub related: Vec<Related>,
    pub notes: Vec<String>,
    /// Alternatives, any one of which removes the finding.
    pub fixes: Vec<Fix>,
    pub layout: Option<Layout>,
    /// What a waste costs in all.
    pub bytes: Option<u64>,
    pub nanoseconds: Option<u64>,
    pub devices: BTreeSet<i64>,
    pub ranks: BTreeSet<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Related {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

/// A change to a directive's clauses.
#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    /// The list items to take out.
    pub remove: Vec<String>,
    /// The clause to put in.
    pub add: String,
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
        self.notes.extend(note);
        self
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

    /// What makes two findings repeats of each other.
    pub fn identity(&self) -> (&'static str, String, Option<String>) {
        (self.rule, self.place.to_string(), self.subject.clone())
    }

    fn absorb(&mut self, mut other: Self) {
        if other.severity > self.severity {
            std::mem::swap(self, &mut other);
        }
        let sum =
            |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.count = self.count.saturating_add(other.count);
        (self.bytes, self.nanoseconds) = (
            sum(self.bytes, other.bytes),
            sum(self.nanoseconds, other.nanoseconds),
        );
        self.devices.extend(other.devices);
        self.ranks.extend(other.ranks);
        other
            .related
            .iter()
            .for_each(|related| self.relate(&related.place, &related.message));
    }
}

/// Merges repeats, and puts the gravest and then the most wasteful first.
pub fn merged(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut distinct = BTreeMap::new();
    for finding in findings {
        match distinct.entry(finding.identity()) {
            Entry::Vacant(entry) => drop(entry.insert(finding)),
            Entry::Occupied(mut entry) => entry.get_mut().absorb(finding),
        }
    }
    let mut findings: Vec<Finding> = distinct.into_values().collect();
    findings.sort_by_cached_key(|it| {
        (
            std::cmp::Reverse((it.severity, it.bytes.is_none(), it.bytes, it.nanoseconds)),
            it.place.clone(),
        )
    });
    findings
}

/// Where a finding is, and what it is about.
pub struct Subject<'a> {
    pub site: &'a Site,
    pub name: Option<&'a Rc<str>>,
    pub device: Option<i64>,
}

impl Clause {
    pub fn on(&self, device: i64) -> Subject<'_> {
        Subject {
            site: self.site(),
            name: Some(&self.item().label),
            device: Some(device),
        }
    }
}

/// The findings of one rule in one process.
pub struct Findings {
    rule: &'static Rule,
    /// A rule that rests on the table's history cannot be sure if part of that is missing.
    pub history_is_whole: bool,
    positions: FxHashMap<(usize, Option<Rc<str>>, Severity), usize>,
    pub found: Vec<Finding>,
}

impl Findings {
    pub fn new(rule: &'static Rule) -> Self {
        Self {
            rule,
            history_is_whole: true,
            positions: FxHashMap::default(),
            found: Vec::new(),
        }
    }

    /// Counts an occurrence, and gives its position in `found`. Only the first is described.
    pub fn report(
        &mut self,
        severity: Severity,
        subject: Subject,
        describe: impl FnOnce() -> Finding,
    ) -> usize {
        let in_doubt =
            self.rule.needs_history && !self.history_is_whole && severity > Severity::Note;
        let severity = if in_doubt { Severity::Note } else { severity };
        let position = *self
            .positions
            .entry((subject.site.id, subject.name.cloned(), severity))
            .or_insert_with(|| {
                let mut finding = describe();
                (finding.rule, finding.severity) = (self.rule.name, severity);
                (finding.subject, finding.place) = (
                    subject.name.map(|name| name.to_string()),
                    subject.site.place.clone(),
                );
                finding.notes.extend(in_doubt.then(|| {
                    "earlier constructs are missing from the trace, so this is not certain".into()
                }));
                self.found.push(finding);
                self.found.len() - 1
            });
        let finding = &mut self.found[position];
        finding.count += 1;
        finding.devices.extend(subject.device);
        position
    }
}
