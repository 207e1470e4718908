//! The rules. Each is one file with its manual page, and turns events into findings.

mod bad_device;
mod misaligned;
mod requires_mismatch;

use crate::finding::{Finding, Findings};
use crate::replay::{Analysis, Event, Process};

pub static ALL: &[&Rule] = &[&misaligned::RULE, &requires_mismatch::RULE, &bad_device::RULE];

pub struct Rule {
    pub name: &'static str,
    /// Markdown: a heading, a one-line summary, the cause, and a faulty and a fixed example.
    pub manual: &'static str,
    pub needs_deep: bool,
    /// Its findings rest on every earlier construct being in the trace.
    pub needs_history: bool,
    new: fn() -> Box<dyn Check>,
}

impl Rule {
    pub fn summary(&self) -> &'static str {
        self.manual.lines().nth(2).unwrap_or_default()
    }
}

/// The rule of that name, or an error that lists them all.
pub fn named(name: &str) -> anyhow::Result<&'static Rule> {
    let names = || ALL.iter().map(|rule| rule.name).collect::<Vec<_>>().join(", ");
    ALL.iter()
        .copied()
        .find(|rule| rule.name == name)
        .ok_or_else(|| anyhow::anyhow!("there is no rule `{name}`; the rules are {}", names()))
}

trait Check {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings);
}

/// Every rule, applied to one process.
pub struct Checks(Vec<(Box<dyn Check>, Findings)>);

impl Default for Checks {
    fn default() -> Self {
        Self(ALL.iter().map(|rule| ((rule.new)(), Findings::new(rule))).collect())
    }
}

impl Analysis for Checks {
    type Output = Vec<Finding>;

    fn observe(&mut self, process: &Process, event: &Event) {
        for (check, findings) in &mut self.0 {
            findings.history_is_whole = process.history_is_whole;
            check.check(process, event, findings);
        }
    }

    fn output(self) -> Vec<Finding> {
        self.0.into_iter().flat_map(|(_, findings)| findings.found).collect()
    }
}
