//! Bytes are copied back unchanged.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::waste::{Cost, Ranges};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Change, Event, Process};
use omplens_core::model::Action;

pub static RULE: Rule = Rule {
    name: "round-trip",
    manual: include_str!("manual/round-trip.md"),
    needs: Needs::Deep,
    needs_history: false,
    needs_device: true,
    new: || Box::<RoundTrip>::default(),
};

#[derive(Default)]
struct RoundTrip {
    latest: Ranges<Copied>,
}

struct Copied {
    hash: u64,
    direction: Action,
}

impl Check for RoundTrip {
    fn check(&mut self, _: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for copy in step.copies() {
            let Some(hash) = copy.hash else {
                self.latest.forget(copy);
                continue;
            };
            let direction = copy.action;
            let earlier = self
                .latest
                .replace(copy, Copied { hash, direction }, findings);
            if earlier.is_some_and(|it| it.hash == hash && it.direction != direction) {
                Cost::of(step, copy).report(findings, &copy.clause, step.device, || describe(copy));
            }
        }
    }
}

fn describe(copy: &Change) -> Finding {
    let name = copy.clause.label();
    let text = copy.clause.text();
    if copy.action == Action::CopiedOut {
        Finding::new(
            format!("`{name}` comes back from the device unchanged"),
            format!("if kernels only read it, map it with `map(to: {text})`"),
        )
    } else {
        Finding::new(
            format!("`{name}` goes back to the device as it came"),
            format!(
                "keep it there, with an enclosing `{} target data map(tofrom: {text})`",
                copy.clause.site().sentinel()
            ),
        )
    }
}
