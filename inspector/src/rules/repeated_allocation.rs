//! The same host range is allocated and freed repeatedly.

use super::waste::{Cost, Recent};
use super::{Check, Rule};
use crate::finding::{Finding, Findings};
use crate::replay::{Event, Process};
use omplens_core::table::Action;

pub static RULE: Rule = Rule {
    name: "repeated-allocation",
    manual: include_str!("manual/repeated-allocation.md"),
    needs_deep: false,
    needs_history: false,
    new: || Box::<RepeatedAllocation>::default(),
};

#[derive(Default)]
struct RepeatedAllocation {
    allocated: Recent<()>,
}

impl Check for RepeatedAllocation {
    fn check(&mut self, _: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for change in step.with(Action::Created) {
            if self
                .allocated
                .replace(step.device, change.span, ())
                .is_some()
            {
                let clause = &change.clause;
                Cost::of(step, change).report(findings, clause, step.device, || {
                    let parts: Vec<String> =
                        clause.parts().iter().map(|part| part.text().to_owned()).collect();
                    Finding::new(
                        format!("`{}` is allocated and freed on the device again and again", clause.label()),
                        format!(
                            "keep it mapped, with an enclosing `#pragma omp target data map({}: {})`",
                            clause.map_type(),
                            parts.join(", ")
                        ),
                    )
                });
            }
        }
    }
}
