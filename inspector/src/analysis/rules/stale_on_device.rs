//! The host changed bytes that were never copied to the device.

use super::content::{Leaf, first_datum};
use super::findings::Findings;
use super::rule::{Check, Rule};
use super::wording::{count_history, share, with_origin};
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::replay::{Change, Clause, Event, Mapping, Process, Step};
use omplens_core::llvm::Llvm;
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping};
use omplens_core::span::Span;
use omplens_core::trace::{Difference, DifferenceKind};

pub static RULE: Rule = Rule {
    name: "stale-on-device",
    manual: include_str!("manual/stale-on-device.md"),
    needs_deep: true,
    needs_history: true,
    new: || Box::<StaleOnDevice>::default(),
};

#[derive(Default)]
struct StaleOnDevice {
    mappings: PerMapping<State>,
}

#[derive(Default)]
struct State {
    skipped: Option<Box<SkippedCopy>>,
    /// The latest kernel that took the mapping as a parameter.
    user: Option<Clause>,
    was_reported: bool,
}

/// A data directive whose `to` copied nothing although the bytes differed. An update may still
/// follow, so it is a fault only when a kernel comes first.
struct SkippedCopy {
    clause: Clause,
    finding: Finding,
}

/// Bytes that the device lacks, and that the construct does not copy.
struct Stale<'a> {
    difference: &'a Difference,
    /// The name of the first value among them.
    datum: String,
}

impl Check for StaleOnDevice {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        if !process.header.deep {
            return;
        }
        for change in &step.changes {
            let state = self.mappings.at(change.mapping.id);
            match change.action {
                Action::CopiedIn => state.skipped = None,
                Action::Found if step.is_launch() => {
                    state.check_kernel(process, step, change, findings)
                }
                Action::Found => state.note_skipped_copy(process, step, change),
                Action::Removed => state.check_end(change, findings),
                _ => {}
            }
            if step.is_launch() && change.clause.has(Flags::TARGET_PARAM) {
                state.user = Some(change.clause.clone());
            }
        }
    }
}

impl State {
    fn note_skipped_copy(&mut self, process: &Process, step: &Step, change: &Change) {
        if asks_for_a_copy(&change.clause)
            && let Some(stale) = Stale::of(step, change)
        {
            self.skipped = Some(Box::new(SkippedCopy {
                clause: change.clause.clone(),
                finding: copied_nothing(process, change, &stale),
            }));
        }
    }

    fn check_kernel(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) {
        let clause = &change.clause;
        // A plain `from` says that the kernel does not read it.
        if clause.has(Flags::FROM) && !clause.has(Flags::TO) {
            return;
        }
        let stale = Stale::of(step, change);
        let is_reached =
            |it: &mut Box<SkippedCopy>| it.clause.entry().span().overlaps(change.reach());
        if asks_for_a_copy(clause)
            && let Some(stale) = &stale
        {
            self.was_reported = true;
            findings.report(Severity::Warning, clause.on(step.device), || {
                copied_nothing(process, change, stale)
            });
        } else if let Some(skipped) = self.skipped.take_if(is_reached) {
            self.was_reported = true;
            let SkippedCopy { clause, finding } = *skipped;
            findings.report(Severity::Warning, clause.on(step.device), || {
                finding.also(step.site(), "used by this kernel")
            });
        } else if let Some(stale) = &stale {
            findings.report(Severity::Note, clause.on(step.device), || {
                not_updated(change, stale)
            });
        }
    }

    fn check_end(&self, change: &Change, findings: &mut Findings) {
        if change.difference(DifferenceKind::NeverSent).is_some()
            && !self.was_reported
            && let Some(user) = &self.user
        {
            let origin = &change.mapping.origin;
            findings.report(Severity::Note, origin.on(change.mapping.device), || {
                never_sent(origin).also(user.site(), "used by this kernel")
            });
        }
    }
}

fn asks_for_a_copy(clause: &Clause) -> bool {
    clause.has(Flags::TO) && !clause.has(Flags::IMPLICIT)
}

impl<'a> Stale<'a> {
    fn of(step: &Step, change: &'a Change) -> Option<Self> {
        change.differences.iter().find_map(|difference| {
            let counts = |run: Span, leaf: Option<&Leaf>| {
                is_missed(difference, leaf)
                    && !step.with(Action::CopiedIn).any(|it| it.span.overlaps(run))
            };
            let datum = first_datum(
                &change.mapping,
                Some(&change.clause),
                &difference.runs,
                counts,
            )?;
            Some(Self { difference, datum })
        })
    }

    fn explanation(&self) -> String {
        if self.difference.kind == DifferenceKind::Unwritten {
            return "nothing has been copied to those bytes or written there".into();
        }
        let changed = share(self.difference.bytes, self.difference.span);
        format!("the host changed {changed}, starting in `{}`", self.datum)
    }
}

fn is_missed(difference: &Difference, leaf: Option<&Leaf>) -> bool {
    match difference.kind {
        DifferenceKind::HostNewer => true,
        // Part of an input may be meant for a later kernel to write, but hardly all of it.
        DifferenceKind::Unwritten => {
            difference.bytes == difference.span.len() && leaf.is_none_or(|it| !it.is_pointer)
        }
        _ => false,
    }
}

fn never_sent(origin: &Clause) -> Finding {
    Finding::new(
        format!(
            "`{}` was never copied to the device nor written there, so a kernel can only have \
             read garbage",
            origin.label()
        ),
        format!(
            "if it is an input, map it with `map(to: {})`",
            origin.text()
        ),
    )
}

fn not_updated(change: &Change, stale: &Stale) -> Finding {
    let message = format!(
        "the host changed `{}` after its last copy, and this kernel gets the old bytes",
        change.clause.label()
    );
    let finding = Finding::new(message, update_help(&change.mapping));
    with_origin(finding, &change.mapping.origin).note(stale.explanation())
}

fn update_help(mapping: &Mapping) -> String {
    format!(
        "if the kernel needs the change, add `#pragma omp target update to({})` before it",
        mapping.origin.listed_parts()
    )
}

fn copied_nothing(process: &Process, change: &Change, stale: &Stale) -> Finding {
    let map_type = change.clause.map_type();
    let text = change.clause.text();
    let message =
        format!("this `map({map_type}: {text})` copied nothing, although the bytes differ");
    let help = if process.model.refuses_copy(change.mapping.id, change.span) {
        update_help(&change.mapping)
    } else {
        format!(
            "use `map(always, {map_type}: {text})`, or add `#pragma omp target update to({text})`"
        )
    };
    with_origin(Finding::new(message, help), &change.mapping.origin)
        .note(stale.explanation())
        .maybe_note(why_no_copy(process, change, stale))
}

fn why_no_copy(process: &Process, change: &Change, stale: &Stale) -> Option<String> {
    let mapping = &change.mapping;
    let llvm = process.behaviour().llvm;
    let expects_copy = change.clause.has(Flags::ALWAYS) || process.is_kept_by_runtime(mapping);
    if expects_copy && process.model.refuses_copy(mapping.id, change.span) {
        return Some(format!(
            "the code is valid: {llvm} skips a map's copy over an attached pointer, and LLVM 19 \
             does not"
        ));
    }
    if mapping.is_permanent() {
        return Some("it is a `declare target` variable, which always counts as present".into());
    }
    if stale.difference.span.begin < mapping.origin.entry().begin {
        return Some(format!(
            "the code is valid: {llvm} books the padding in front of `{}` as mapped, and {} does \
             not",
            mapping.origin.label(),
            Llvm::first_that(|it| !it.padding.widens_host_range())
        ));
    }
    let history = count_history(process, mapping.device, mapping.span)?;
    Some(format!("it was present already; {history}"))
}
