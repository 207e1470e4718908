//! A copy to the device is overwritten or dropped before any kernel runs.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::unread_input::UnreadInput;
use super::waste::{Cost, revealed};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{Change, Clause, Event, Mapping, Process, Step, Topic};
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping};
use omplens_core::span::Span;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "unused-transfer",
    manual: include_str!("manual/unused-transfer.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Table, Topic::Sequence],
    new: || Box::<UnusedTransfer>::default(),
};

/// Of one mapping, this many copies are followed between two kernels.
const MOST_WAITING: usize = 64;

#[derive(Default)]
struct UnusedTransfer {
    mappings: PerMapping<State>,
    unread: UnreadInput,
}

#[derive(Default)]
struct State {
    /// The copies since the device's latest kernel, which was its `launches`th.
    waiting: Vec<Waiting>,
    launches: u64,
    /// The program has taken the device address, which a library may be using.
    escaped: bool,
}

struct Waiting {
    span: Span,
    clause: Clause,
    cost: Cost,
}

impl Check for UnusedTransfer {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        self.unread.check(process, event, findings);
        if let Some(mapping) = revealed(process, event) {
            self.escape(mapping);
        }
        let Event::Step(step) = event else { return };
        for change in &step.changes {
            if change.clause.has(Flags::RETURN_PARAM) && !step.is_launch() {
                self.escape(&change.mapping);
            }
            match change.action {
                Action::CopiedIn if !change.is_first_copy => {
                    let state = self.state(step, &change.mapping);
                    state.report_covered(step, change.span, "overwritten", findings);
                    state.wait(step, change, findings);
                }
                Action::Removed if !step.is_launch() => {
                    let state = self.state(step, &change.mapping);
                    state.report_covered(step, change.span, "dropped", findings);
                    self.mappings.remove(change.mapping.id);
                }
                _ => {}
            }
        }
    }
}

impl UnusedTransfer {
    fn escape(&mut self, mapping: &Mapping) {
        self.mappings.at(mapping.id).escaped = true;
    }

    /// A mapping has none until something follows its first copy.
    fn state(&mut self, step: &Step, mapping: &Mapping) -> &mut State {
        if self.mappings.get(mapping.id).is_none() {
            self.mappings.insert(mapping.id, State::new(step, mapping));
        }
        let state = self.mappings.at(mapping.id);
        if state.launches != step.launches_before || state.escaped {
            state.launches = step.launches_before;
            state.waiting.clear();
        }
        state
    }
}

impl State {
    fn new(step: &Step, mapping: &Mapping) -> Self {
        let mut state = Self {
            launches: step.launches_before,
            ..Self::default()
        };
        let is_unused = step.launches_before == mapping.launches_before;
        if is_unused && mapping.has_first_copy.get() && !mapping.is_pointer() {
            state.waiting.push(Waiting {
                span: mapping.span,
                clause: mapping.origin().clone(),
                cost: Cost::of_making(mapping),
            });
        }
        state
    }

    fn wait(&mut self, step: &Step, copy: &Change, findings: &mut Findings) {
        if step.is_launch() || copy.is_pointer() {
            return;
        }
        if self.waiting.len() == MOST_WAITING {
            findings.note_limit(&format!(
                "followed only {MOST_WAITING} copies to one mapping between two kernels"
            ));
        } else {
            // Most mappings have only one, and there may be millions.
            self.waiting.reserve_exact(1);
            self.waiting.push(Waiting {
                span: copy.span,
                clause: copy.clause.clone(),
                cost: Cost::of(step, copy),
            });
        }
    }

    fn report_covered(&mut self, step: &Step, span: Span, ending: &str, findings: &mut Findings) {
        for copy in self.waiting.extract_if(.., |copy| span.covers(copy.span)) {
            copy.cost.report(findings, &copy.clause, step.device, || {
                describe(&copy.clause, ending).also(step.site(), format!("{ending} here"))
            });
        }
    }
}

fn describe(clause: &Clause, ending: &str) -> Finding {
    let message = format!(
        "`{}` is copied to the device and {ending} before any kernel runs",
        clause.label()
    );
    let help = match clause.site().kind {
        Construct::Update => "update it only where a kernel follows",
        _ => "send it only where a kernel follows",
    };
    Finding::new(message, help).mended_by(Remedy::tighten(clause))
}
