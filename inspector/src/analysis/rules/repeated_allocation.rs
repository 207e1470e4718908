//! The same host range is allocated and freed repeatedly.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::waste::{Cost, Ranges};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Copies;
use crate::analysis::replay::{Clause, Event, Process};
use omplens_core::model::Action;

pub static RULE: Rule = Rule {
    name: "repeated-allocation",
    manual: include_str!("manual/repeated-allocation.md"),
    needs: Needs::Calls,
    rests_on: &[],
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

/// Whatever the host does in between, the same copies at the same places give the same results.
fn describe(clause: &Clause) -> Finding {
    let items = clause.listed_parts();
    let mut help = format!(
        "while the host keeps that memory and nothing else maps it, keep it allocated with an \
         enclosing `{} target data map(alloc: {items})`",
        clause.site().sentinel()
    );
    if clause.copies() != Copies::NONE {
        help += &format!(
            ", and keep its copies with `map(always, {}: {items})` here",
            clause.map_type()
        );
    }
    if clause.site().source().is_some_and(|it| it.has("enter")) {
        help += " and `always` on its `from`";
    }
    let message = format!(
        "`{}` is allocated and freed on the device again and again",
        clause.label()
    );
    Finding::new(message, help)
}
