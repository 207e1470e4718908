//! The same host range is allocated and freed repeatedly.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::waste::{Cost, Ranges};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Event, Process};
use omplens_core::model::Action;

pub static RULE: Rule = Rule {
    name: "repeated-allocation",
    manual: include_str!("manual/repeated-allocation.md"),
    needs: Needs::Calls,
    needs_history: false,
    needs_device: false,
    new: || Box::<RepeatedAllocation>::default(),
};

#[derive(Default)]
struct RepeatedAllocation {
    allocated: Ranges<()>,
}

impl Check for RepeatedAllocation {
    fn check(&mut self, _: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for change in step.with(Action::Created) {
            let earlier = self.allocated.replace(change, (), findings);
            if earlier.is_some() {
                let clause = &change.clause;
                Cost::of(step, change).report(findings, clause, step.device, || describe(clause));
            }
        }
    }
}

fn describe(clause: &Clause) -> Finding {
    Finding::new(
        format!(
            "`{}` is allocated and freed on the device again and again",
            clause.label()
        ),
        format!(
            "keep it mapped, with an enclosing `{} target data map({}: {})`",
            clause.site().sentinel(),
            clause.map_type(),
            clause.listed_parts()
        ),
    )
}
