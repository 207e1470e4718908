//! The same bytes are sent to the same place again.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::waste::{Cost, Ranges};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Event, Process};
use omplens_core::model::Action;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "duplicate-transfer",
    manual: include_str!("manual/duplicate-transfer.md"),
    needs: Needs::Deep,
    needs_history: false,
    needs_device: true,
    new: || Box::<DuplicateTransfer>::default(),
};

#[derive(Default)]
struct DuplicateTransfer {
    hashes: Ranges<u64>,
}

impl Check for DuplicateTransfer {
    fn check(&mut self, _: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for copy in step.with(Action::CopiedIn) {
            let Some(hash) = copy.hash else { continue };
            if self.hashes.replace(copy, hash, findings) == Some(hash) {
                Cost::of(step, copy).report(findings, &copy.clause, step.device, || {
                    describe(&copy.clause)
                });
            }
        }
    }
}

fn describe(clause: &Clause) -> Finding {
    let message = format!(
        "the same bytes of `{}` are sent to the device again",
        clause.label()
    );
    let help = match clause.site().kind {
        Construct::Update => "update it only when the host has changed it".into(),
        _ => format!(
            "send it once, with an enclosing `{} target data map(to: {})`",
            clause.site().sentinel(),
            clause.text()
        ),
    };
    Finding::new(message, help)
}
