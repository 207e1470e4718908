//! No kernel runs while a mapping exists.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::waste::{Cost, revealed};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Event, Process, Topic};
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping};

pub static RULE: Rule = Rule {
    name: "unused-allocation",
    manual: include_str!("manual/unused-allocation.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Table, Topic::Sequence],
    new: || Box::<UnusedAllocation>::default(),
};

#[derive(Default)]
struct UnusedAllocation {
    /// The program has taken their device addresses, which a library may be using.
    escaped: PerMapping<()>,
}

impl Check for UnusedAllocation {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        if let Some(mapping) = revealed(process, event) {
            self.escaped.insert(mapping.id, ());
        }
        let Event::Step(step) = event else { return };
        if step.is_launch() {
            return;
        }
        for change in &step.changes {
            let mapping = &change.mapping;
            if change.clause.has(Flags::RETURN_PARAM) {
                self.escaped.insert(mapping.id, ());
            } else if change.action == Action::Removed
                && step.launches_before == mapping.launches_before
                && !mapping.is_pointer()
                && self.escaped.get(mapping.id).is_none()
            {
                let origin = mapping.origin();
                Cost::of_making(mapping).report(findings, origin, step.device, || describe(origin));
            }
        }
    }
}

fn describe(origin: &Clause) -> Finding {
    Finding::new(
        format!(
            "`{}` is allocated and freed with no kernel in between",
            origin.label()
        ),
        "remove the map, or make it only where a kernel follows",
    )
}
