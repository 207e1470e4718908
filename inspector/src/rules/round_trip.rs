//! Bytes are copied back unchanged.

use super::waste::{Cost, Recent};
use super::{Check, Rule};
use crate::finding::{Finding, Findings};
use crate::replay::{Event, Process};
use omplens_core::table::Action;

pub static RULE: Rule = Rule {
    name: "round-trip",
    manual: include_str!("manual/round-trip.md"),
    needs_deep: true,
    needs_history: false,
    new: || Box::<RoundTrip>::default(),
};

#[derive(Default)]
struct RoundTrip {
    /// The hash of each range's latest copy, and its direction.
    copies: Recent<(u64, Action)>,
}

impl Check for RoundTrip {
    fn check(&mut self, _: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for copy in step.changes.iter().filter(|change| change.is_copy()) {
            let Some(hash) = step.evidence.hash(copy) else {
                self.copies.take(step.device, copy.span);
                continue;
            };
            let earlier = self
                .copies
                .replace(step.device, copy.span, (hash, copy.action));
            if earlier.is_some_and(|(known, direction)| known == hash && direction != copy.action) {
                let (name, text) = (copy.clause.label(), copy.clause.text());
                Cost::of(step, copy).report(findings, &copy.clause, step.device, || match copy.action {
                    Action::CopiedOut => Finding::new(
                        format!("`{name}` comes back from the device unchanged"),
                        format!("if kernels only read it, map it with `map(to: {text})`"),
                    ),
                    _ => Finding::new(
                        format!("`{name}` goes back to the device as it came"),
                        format!(
                            "keep it there, with an enclosing `#pragma omp target data map(tofrom: {text})`"
                        ),
                    ),
                });
            }
        }
    }
}
