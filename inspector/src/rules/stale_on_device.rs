//! The host changed bytes that were never copied to the device.

use super::wording::{count_history, first_datum, share, with_origin};
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Change, Clause, Event, PerMapping, Process, Step};
use omplens_core::llvm::Llvm;
use omplens_core::map::Flags;
use omplens_core::span::Span;
use omplens_core::table::{Action, Slot};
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
    /// A data directive whose `to` copied nothing although the bytes differed, with what it said.
    /// An update may still follow, so it is a fault only when a kernel comes first.
    skipped: Option<(Clause, Finding)>,
    /// The latest kernel that took the mapping as a parameter.
    user: Option<Clause>,
    was_reported: bool,
}

impl Check for StaleOnDevice {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        if !process.header.deep {
            return;
        }
        for change in &step.changes {
            let state = self.mappings.at(process, change.slot);
            match change.action {
                Action::CopiedIn => state.skipped = None,
                Action::Found => _ = self.check_entry(process, step, change, findings),
                Action::Removed => _ = self.check_end(process, step, change, findings),
                _ => {}
            }
            if step.is_launch() && change.clause.has(Flags::TARGET_PARAM) {
                self.mappings.at(process, change.slot).user = Some(change.clause.clone());
            }
        }
    }
}

fn asks_for_a_copy(clause: &Clause) -> bool {
    clause.has(Flags::TO) && !clause.has(Flags::IMPLICIT)
}

impl StaleOnDevice {
    fn check_entry(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) -> Option<()> {
        let (clause, slot, state) = (
            &change.clause,
            change.slot,
            self.mappings.at(process, change.slot),
        );
        let reach = if change.span.is_empty() {
            process.table[slot].span
        } else {
            process.table[slot].span.intersection(change.span)
        };
        let mut differences = step.evidence.differences.iter().filter(|it| {
            it.span.begin == reach.begin && reach.covers(it.span) && !clause.map().combined
        });
        let stale = differences.find_map(|difference| {
            Some((difference, stale_datum(process, step, change, difference)?))
        });
        match stale {
            Some((difference, datum)) if asks_for_a_copy(clause) && !step.is_launch() => {
                state.skipped = Some((
                    clause.clone(),
                    copied_nothing(process, step, change, difference, &datum),
                ));
            }
            // A plain `from` says that the kernel does not read it.
            _ if !step.is_launch() || (clause.has(Flags::FROM) && !clause.has(Flags::TO)) => {}
            Some((difference, datum)) if asks_for_a_copy(clause) => {
                state.was_reported = true;
                findings.report(Severity::Warning, clause.on(step.device), || {
                    copied_nothing(process, step, change, difference, &datum)
                });
            }
            _ if state
                .skipped
                .as_ref()
                .is_some_and(|(earlier, _)| earlier.entry().span().overlaps(reach)) =>
            {
                let (earlier, finding) = state.skipped.take()?;
                state.was_reported = true;
                findings.report(Severity::Warning, earlier.on(step.device), || {
                    finding.also(step.site(), "used by this kernel")
                });
            }
            Some((difference, datum)) => {
                findings.report(Severity::Note, clause.on(step.device), || {
                    let message = format!(
                        "the host changed `{}` after its last copy, and this kernel gets the old bytes",
                        clause.label()
                    );
                    with_origin(
                        Finding::new(message, update_help(process, slot)),
                        &process.origin(slot).clause,
                    )
                    .note(differ(difference, &datum))
                });
            }
            None => {}
        }
        Some(())
    }

    fn check_end(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) -> Option<()> {
        let (state, origin) = (
            self.mappings.at(process, change.slot),
            &process.origin(change.slot).clause,
        );
        step.evidence
            .of_kind(DifferenceKind::NeverSent)
            .find(|it| it.span.begin == change.span.begin && !state.was_reported)?;
        let user = state.user.as_ref()?;
        findings.report(Severity::Note, origin.on(step.device), || {
            let message = format!("`{}` was never copied to the device nor written there, so a kernel can only have read garbage", origin.label());
            Finding::new(message, format!("if it is an input, map it with `map(to: {})`", origin.text())).also(user.site(), "used by this kernel")
        });
        Some(())
    }
}

/// The name of a stale value that this construct does not copy anyway.
fn stale_datum(
    process: &Process,
    step: &Step,
    change: &Change,
    difference: &Difference,
) -> Option<String> {
    let is_copied = |run: Span| {
        step.with(Action::CopiedIn)
            .any(|copy| copy.span.overlaps(run))
    };
    first_datum(
        process,
        change.slot,
        Some(&change.clause),
        &difference.runs,
        |run, leaf| {
            match difference.kind {
                DifferenceKind::HostNewer => !is_copied(run),
                // Part of an input may be meant for a later kernel to write, but hardly all of it.
                DifferenceKind::Unwritten => {
                    difference.bytes == difference.span.len()
                        && !is_copied(run)
                        && leaf.is_none_or(|it| !it.is_pointer)
                }
                _ => false,
            }
        },
    )
}

fn differ(difference: &Difference, datum: &str) -> String {
    match difference.kind {
        DifferenceKind::Unwritten => {
            "nothing has been copied to those bytes or written there".into()
        }
        _ => format!(
            "the host changed {}, starting in `{datum}`",
            share(difference.bytes, difference.span)
        ),
    }
}

fn update_help(process: &Process, slot: Slot) -> String {
    let parts: Vec<String> = process
        .origin(slot)
        .clause
        .parts()
        .iter()
        .map(|part| part.text().to_owned())
        .collect();
    format!(
        "if the kernel needs the change, add `#pragma omp target update to({})` before it",
        parts.join(", ")
    )
}

fn copied_nothing(
    process: &Process,
    step: &Step,
    change: &Change,
    difference: &Difference,
    datum: &str,
) -> Finding {
    let (clause, mapping, origin) = (
        &change.clause,
        &process.table[change.slot],
        &process.origin(change.slot).clause,
    );
    let message = format!(
        "this `map({}: {})` copied nothing, although the bytes differ",
        clause.map_type(),
        clause.text()
    );
    let help = format!(
        "use `map(always, {}: {1})`, or add `#pragma omp target update to({1})`",
        clause.map_type(),
        clause.text()
    );
    let is_refused = process.table.refuses_copy(change.slot, change.span);
    let help = if is_refused {
        update_help(process, change.slot)
    } else {
        help
    };
    let cause = if is_refused
        && (clause.has(Flags::ALWAYS) || process.is_kept_by_runtime(change.slot))
    {
        Some(format!(
            "the code is valid: {} skips a map's copy over an attached pointer, and LLVM 19 does not",
            process.table.llvm()
        ))
    } else if mapping.permanent {
        Some("it is a `declare target` variable, which always counts as present".into())
    } else if difference.span.begin < origin.entry().begin {
        let llvm = process.table.llvm();
        Some(format!(
            "the code is valid: {llvm} books the padding in front of `{}` as mapped, and {} does not",
            origin.label(),
            Llvm::BETTER_PADDING
        ))
    } else {
        count_history(process, step.device, mapping.span)
            .map(|history| format!("it was present already; {history}"))
    };
    with_origin(Finding::new(message, help), origin)
        .note(differ(difference, datum))
        .maybe_note(cause)
}
