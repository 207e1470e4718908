//! The rules. Each is one file with its manual page, and turns events into findings.

mod address_mixup;
mod bad_device;
mod content;
mod dangling;
mod data_race;
mod duplicate_transfer;
mod extension;
mod findings;
mod host;
mod indexing;
mod kernel;
mod kernel_crash;
mod leaf;
mod leak;
mod misaligned;
mod needless_copy;
mod not_present;
mod out_of_bounds;
mod repeated_allocation;
mod requires_mismatch;
mod round_trip;
mod rule;
mod stale_on_device;
mod stale_on_host;
mod unattached_pointer;
mod uninitialized_copy;
mod uninitialized_read;
mod unread_input;
mod unused_allocation;
mod unused_transfer;
mod waste;
mod wording;

pub use rule::{Needs, Rule};

use super::finding::Finding;
use super::remedy::hazards::Hazards;
use super::replay::{Analysis, Coverage, Event, Known, Process};
use anyhow::{Result, bail};
use findings::Findings;
use rule::Check;

/// What precedes the rules' pages in the manual.
pub const INTRODUCTION: &str = include_str!("manual/introduction.md");

pub static ALL: &[&Rule] = &[
    &misaligned::RULE,
    &extension::RULE,
    &not_present::RULE,
    &out_of_bounds::RULE,
    &unattached_pointer::RULE,
    &stale_on_device::RULE,
    &stale_on_host::RULE,
    &uninitialized_copy::RULE,
    &uninitialized_read::RULE,
    &address_mixup::RULE,
    &data_race::RULE,
    &kernel_crash::RULE,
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

/// The rule of that name, or an error that lists them all.
pub fn named(name: &str) -> Result<&'static Rule> {
    if let Some(rule) = ALL.iter().find(|rule| rule.name == name) {
        return Ok(rule);
    }
    let names: Vec<&str> = ALL.iter().map(|rule| rule.name).collect();
    bail!(
        "there is no rule `{name}`; the rules are {}",
        names.join(", ")
    )
}

/// Every rule, applied to one process.
pub struct Checks {
    applied: Vec<Applied>,
    /// That by which each rule's basis was last set.
    coverage: Option<Coverage>,
}

struct Applied {
    rule: &'static Rule,
    check: Box<dyn Check>,
    findings: Findings,
}

impl Default for Checks {
    fn default() -> Self {
        let applied = ALL.iter().map(|rule| Applied {
            rule,
            check: (rule.new)(),
            findings: Findings::new(rule.name),
        });
        Self {
            applied: applied.collect(),
            coverage: None,
        }
    }
}

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// Those that a rule ran into.
    pub limits: Vec<String>,
    pub hazards: Hazards,
}

impl Analysis for Checks {
    type Output = Checked;

    fn observe(&mut self, process: &Process, event: &Event) {
        let coverage = process.ledger.coverage();
        if self.coverage.replace(coverage) != Some(coverage) {
            for applied in &mut self.applied {
                applied.findings.basis = coverage.of_all(applied.rule.rests_on);
            }
        }
        for applied in &mut self.applied {
            if applied.findings.basis != Known::Unknown {
                applied.check.check(process, event, &mut applied.findings);
            }
        }
    }

    fn output(self) -> Checked {
        let mut checked = Checked::default();
        for mut applied in self.applied {
            checked.limits.append(&mut applied.findings.limits);
            checked
                .hazards
                .merge(std::mem::take(&mut applied.findings.hazards));
            checked.findings.extend(applied.findings.into_list());
        }
        kernel_crash::drop_explained(&mut checked.findings);
        stale_on_host::drop_explained(&mut checked.findings);
        stale_on_device::drop_explained(&mut checked.findings);
        checked
    }
}
