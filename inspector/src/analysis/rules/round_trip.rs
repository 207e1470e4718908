//! Bytes are copied back unchanged.

use super::findings::{Findings, Reported};
use super::rule::{Check, Needs, Rule};
use super::waste::{Cost, Ranges, keep_on_device};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{Change, Clause, Event, Process, Step, Topic};
use omplens_core::model::Action;
use omplens_core::trace::Construct;
use rustc_hash::FxHashSet;

pub static RULE: Rule = Rule {
    name: "round-trip",
    manual: include_str!("manual/round-trip.md"),
    needs: Needs::Deep,
    rests_on: &[Topic::Sequence, Topic::Device],
    new: || Box::<RoundTrip>::default(),
};

#[derive(Default)]
struct RoundTrip {
    latest: Ranges<Copied>,
    came_back: FxHashSet<Reported>,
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
                self.report(step, copy, findings);
            }
        }
    }
}

impl RoundTrip {
    fn report(&mut self, step: &Step, copy: &Change, findings: &mut Findings) {
        let clause = &copy.clause;
        let cost = Cost::of(step, copy);
        let reported = cost.report(findings, clause, step.device, || went_back(clause));
        // A `tofrom` can do both, and this is the one that a map type mends.
        if let Some(reported) = reported
            && copy.action == Action::CopiedOut
            && self.came_back.insert(reported)
        {
            let described = came_back(clause);
            let finding = &mut findings[reported];
            finding.message = described.message;
            finding.help = described.help;
            finding.remedies = described.remedies;
        }
    }
}

fn came_back(clause: &Clause) -> Finding {
    let help = "fetch it only after a kernel has changed it";
    let message = format!("`{}` comes back from the device unchanged", clause.label());
    Finding::new(message, help).mended_by(Remedy::tighten(clause))
}

fn went_back(clause: &Clause) -> Finding {
    let help = match clause.site().kind {
        Construct::Update => "update it only when the host has changed it".into(),
        _ => keep_on_device(clause),
    };
    Finding::new(
        format!("`{}` goes back to the device as it came", clause.label()),
        help,
    )
}
