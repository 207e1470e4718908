//! The same bytes are sent to the same place again.

use super::waste::{Cost, Recent};
use super::{Check, Rule};
use crate::finding::{Finding, Findings};
use crate::replay::{Event, Process};
use omplens_core::table::Action;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "duplicate-transfer",
    manual: include_str!("manual/duplicate-transfer.md"),
    needs_deep: true,
    needs_history: false,
    new: || Box::<DuplicateTransfer>::default(),
};

#[derive(Default)]
struct DuplicateTransfer {
    sent: Recent<u64>,
}

impl Check for DuplicateTransfer {
    fn check(&mut self, _: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for (copy, hash) in step
            .with(Action::CopiedIn)
            .filter_map(|copy| Some((copy, step.evidence.hash(copy)?)))
        {
            if self.sent.replace(step.device, copy.span, hash) == Some(hash) {
                Cost::of(step, copy).report(findings, &copy.clause, step.device, || {
                    let help = match step.site().kind {
                        Construct::Update => "update it only when the host has changed it".into(),
                        _ => format!(
                            "send it once, with an enclosing `#pragma omp target data map(to: {})`",
                            copy.clause.text()
                        ),
                    };
                    Finding::new(
                        format!(
                            "the same bytes of `{}` are sent to the device again",
                            copy.clause.label()
                        ),
                        help,
                    )
                });
            }
        }
    }
}
