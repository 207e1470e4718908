//! The same bytes are sent to the same place again.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::waste::{Cost, Ranges, keep_on_device};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Copies;
use crate::analysis::replay::{Clause, Event, Process, Topic};
use omplens_core::model::Action;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "duplicate-transfer",
    manual: include_str!("manual/duplicate-transfer.md"),
    needs: Needs::Deep,
    rests_on: &[Topic::Sequence, Topic::Device],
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
                    let mut fetches = step.with(Action::CopiedOut);
                    let is_reset = fetches.any(|it| it.span == copy.span && it.hash != copy.hash);
                    describe(&copy.clause, is_reset)
                });
            }
        }
    }
}

fn describe(clause: &Clause, is_reset: bool) -> Finding {
    let message = format!(
        "the same bytes of `{}` are sent to the device again",
        clause.label()
    );
    let help = match clause.site().kind {
        Construct::Update => "update it only when the host has changed it".into(),
        _ if is_reset => format!(
            "the host resets it for each launch; if a kernel can do that, `{}` will do",
            clause.remapped(Copies::FROM)
        ),
        _ => keep_on_device(clause),
    };
    Finding::new(message, help)
}
