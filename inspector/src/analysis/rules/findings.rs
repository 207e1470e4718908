//! Collects what one rule finds in one process.

use crate::analysis::finding::Finding;
use crate::analysis::remedy::hazards::Hazards;
use crate::analysis::replay::{Clause, Known, Mapping, Site};
use crate::analysis::severity::Severity;
use rustc_hash::FxHashMap;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

/// Where a finding is, and what it is about.
pub struct Subject<'a> {
    pub site: &'a Site,
    pub name: &'a Rc<str>,
    pub device: Option<i64>,
}

impl Clause {
    pub(super) fn on(&self, device: i64) -> Subject<'_> {
        Subject {
            site: self.site(),
            name: &self.item().label,
            device: Some(device),
        }
    }
}

impl Mapping {
    pub(super) fn subject(&self) -> Subject<'_> {
        Subject {
            site: self.site(),
            name: &self.item().label,
            device: Some(self.device),
        }
    }
}

/// Names a finding that has been reported, so that a rule can add to it.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Reported(usize);

#[derive(Eq, Hash, PartialEq)]
struct Key {
    site: usize,
    name: Rc<str>,
    severity: Severity,
}

pub struct Findings {
    rule: &'static str,
    /// How the weakest of the facts that the rule rests on is known by now.
    pub basis: Known,
    /// For a finding about an access: when the latest launch that was counted began.
    pub latest_launch: FxHashMap<Reported, u64>,
    /// What the rule had to leave out.
    pub limits: Vec<String>,
    pub hazards: Hazards,
    known: FxHashMap<Key, Reported>,
    found: Vec<Finding>,
}

impl Findings {
    pub fn new(rule: &'static str) -> Self {
        Self {
            rule,
            basis: Known::Seen,
            latest_launch: FxHashMap::default(),
            limits: Vec::new(),
            hazards: Hazards::default(),
            known: FxHashMap::default(),
            found: Vec::new(),
        }
    }

    /// Counts an occurrence. Only the first is described.
    pub fn report(
        &mut self,
        severity: Severity,
        subject: Subject,
        describe: impl FnOnce() -> Finding,
    ) -> Reported {
        let is_lowered = severity.given(self.basis) < severity;
        let severity = severity.given(self.basis);
        let key = Key {
            site: subject.site.id,
            name: subject.name.clone(),
            severity,
        };
        let reported = *self.known.entry(key).or_insert_with(|| {
            let mut finding = Finding {
                rule: self.rule,
                severity,
                subject: Some(subject.name.to_string()),
                place: subject.site.place.clone(),
                ..describe()
            };
            if is_lowered {
                finding = finding
                    .note("earlier constructs are missing from the trace, so this is not certain");
            }
            self.found.push(finding);
            Reported(self.found.len() - 1)
        });
        let finding = &mut self[reported];
        finding.count = finding.count.saturating_add(1);
        if let Some(device) = subject.device {
            finding.devices.insert(device);
        }
        reported
    }

    /// The same for what was seen, whatever else is missing from the trace.
    pub fn report_seen(
        &mut self,
        severity: Severity,
        subject: Subject,
        describe: impl FnOnce() -> Finding,
    ) -> Reported {
        let basis = std::mem::replace(&mut self.basis, Known::Seen);
        let reported = self.report(severity, subject, describe);
        self.basis = basis;
        reported
    }

    pub fn note_limit(&mut self, limit: &str) {
        let text = format!("`{}` {limit}", self.rule);
        if !self.limits.contains(&text) {
            self.limits.push(text);
        }
    }

    pub fn into_list(self) -> Vec<Finding> {
        self.found
    }
}

impl Index<Reported> for Findings {
    type Output = Finding;

    fn index(&self, reported: Reported) -> &Finding {
        &self.found[reported.0]
    }
}

impl IndexMut<Reported> for Findings {
    fn index_mut(&mut self, reported: Reported) -> &mut Finding {
        &mut self.found[reported.0]
    }
}
