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
    /// Removed once the program has taken the device address, which a library may be using.
    costs: PerMapping<Cost>,
}

impl Check for UnusedAllocation {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        if let Some(mapping) = revealed(process, event) {
            self.costs.remove(mapping.id);
        }
        let Event::Step(step) = event else { return };
        if step.is_launch() {
            return;
        }
        for change in &step.changes {
            let mapping = &change.mapping;
            if change.clause.has(Flags::RETURN_PARAM) {
                self.costs.remove(mapping.id);
            } else if change.action == Action::Created && !change.is_pointer() {
                self.costs.insert(mapping.id, Cost::of(step, change));
            } else if change.action == Action::Removed
                && step.launches_before == mapping.launches_before
                && let Some(cost) = self.costs.remove(mapping.id)
            {
                let origin = &mapping.origin;
                cost.report(findings, origin, step.device, || describe(origin));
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
