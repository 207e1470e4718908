//! A copy to the device is overwritten or dropped before any kernel runs.

use super::waste::Cost;
use super::{Check, Rule};
use crate::finding::{Finding, Findings};
use crate::replay::{Clause, Event, PerMapping, Process};
use omplens_core::map::Flags;
use omplens_core::span::Span;
use omplens_core::table::Action;

pub static RULE: Rule = Rule {
    name: "unused-transfer",
    manual: include_str!("manual/unused-transfer.md"),
    needs_deep: false,
    needs_history: true,
    new: || Box::<UnusedTransfer>::default(),
};

/// Of one mapping, this many copies are followed between two kernels.
const MOST_WAITING: usize = 64;

#[derive(Default)]
struct UnusedTransfer {
    mappings: PerMapping<State>,
}

#[derive(Default)]
struct State {
    /// The copies since the device's latest kernel, which was its `launches`th.
    waiting: Vec<(Span, Clause, Cost)>,
    launches: u64,
    /// The program has taken the device address, which a library may be using.
    escaped: bool,
}

impl Check for UnusedTransfer {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        let launches =
            process.launches(step.device) - u64::from(step.is_launch() && !step.changes.is_empty());
        for change in &step.changes {
            let state = self.mappings.at(process, change.slot);
            if std::mem::replace(&mut state.launches, launches) != launches {
                state.waiting.clear();
            }
            state.escaped |= change.clause.has(Flags::RETURN_PARAM);
            let fate = match change.action {
                Action::CopiedIn => "overwritten",
                Action::Removed if !step.is_launch() => "dropped",
                _ => continue,
            };
            for (_, clause, cost) in state
                .waiting
                .extract_if(.., |(span, ..)| change.span.covers(*span) && !state.escaped)
            {
                cost.report(findings, &clause, step.device, || {
                    let message = format!(
                        "`{}` is copied to the device and {fate} before any kernel runs",
                        clause.label()
                    );
                    let help = format!(
                        "remove this copy; in a map, `map(alloc: {})` allocates without one",
                        clause.text()
                    );
                    Finding::new(message, help).also(step.site(), format!("{fate} here"))
                });
            }
            if change.action == Action::CopiedIn
                && !step.is_launch()
                && state.waiting.len() < MOST_WAITING
            {
                state
                    .waiting
                    .push((change.span, change.clause.clone(), Cost::of(step, change)));
            }
        }
    }
}
