//! The rules. Each is one file with its manual page, and turns events into findings.

mod bad_device;
mod dangling;
mod duplicate_transfer;
mod extension;
mod leak;
mod misaligned;
mod needless_copy;
mod not_present;
mod out_of_bounds;
mod repeated_allocation;
mod requires_mismatch;
mod round_trip;
mod stale_on_device;
mod stale_on_host;
mod unattached_pointer;
mod uninitialized_copy;
mod unused_allocation;
mod unused_transfer;
mod waste;
mod wording;

use crate::finding::{Finding, Findings};
use crate::replay::{Analysis, Event, Process};

pub static ALL: &[&Rule] = &[
    &misaligned::RULE,
    &extension::RULE,
    &not_present::RULE,
    &out_of_bounds::RULE,
    &unattached_pointer::RULE,
    &stale_on_device::RULE,
    &stale_on_host::RULE,
    &uninitialized_copy::RULE,
    &dangling::RULE,
    &leak::RULE,
    &requires_mismatch::RULE,
    &bad_device::RULE,
    &duplicate_transfer::RULE,
    &round_trip::RULE,
    &repeated_allocation::RULE,
    &unused_allocation::RULE,
    &unused_transfer::RULE,
    &needless_copy::RULE,
];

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
    let names = || {
        ALL.iter()
            .map(|rule| rule.name)
            .collect::<Vec<_>>()
            .join(", ")
    };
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
        Self(
            ALL.iter()
                .map(|rule| ((rule.new)(), Findings::new(rule)))
                .collect(),
        )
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
        self.0
            .into_iter()
            .flat_map(|(_, findings)| findings.found)
            .collect()
    }
}
