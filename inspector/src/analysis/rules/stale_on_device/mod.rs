//! The host changed bytes that were never copied to the device.

mod long_mapper;
mod never_sent;
mod undone;
mod variables;

use super::content::{Datum, content_at, first_datum};
use super::findings::{Findings, Reported};
use super::leaf::{Content, Leaf};
use super::rule::{Check, Needs, Rule};
use super::wording::{count_history, send_help, share, with_origin};
use crate::analysis::finding::{Finding, Likelihood};
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{Change, Clause, Event, Known, Mapping, Process, Step, Topic, Touch};
use crate::analysis::severity::Severity;
use omplens_core::llvm::Llvm;
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping, Tenure};
use omplens_core::span::Span;
use omplens_core::trace::{Difference, DifferenceKind, Fault, HostFault};
use rustc_hash::FxHashMap;

pub static RULE: Rule = Rule {
    name: "stale-on-device",
    manual: include_str!("../manual/stale-on-device.md"),
    needs: Needs::Deep,
    rests_on: &[Topic::Table, Topic::Device],
    new: || Box::<StaleOnDevice>::default(),
};

#[derive(Default)]
struct StaleOnDevice {
    mappings: PerMapping<State>,
    /// For each finding about a read of bytes that no clause was to send: whether the host has sent
    /// them afterwards, as a pipeline does.
    reads: FxHashMap<Reported, bool>,
}

#[derive(Default)]
struct State {
    skipped: Option<Box<SkippedCopy>>,
    /// The latest kernel that took the mapping as a parameter.
    user: Option<Clause>,
    was_reported: bool,
    /// Its host memory was freed before it was mapped, so what changes there is not the variable.
    is_dangling: bool,
    /// The findings about such reads, with the bytes.
    reads: Vec<(Reported, Span)>,
}

/// A data directive whose `to` copied nothing although the bytes differed. An update may still
/// follow, so it is a fault only when a kernel comes first.
struct SkippedCopy {
    clause: Clause,
    finding: Finding,
    severity: Severity,
}

/// Bytes that the device lacks, and that the construct does not copy.
struct Stale<'a> {
    difference: &'a Difference,
    /// The first value among them.
    datum: Datum,
    /// The kernel gave them new values.
    is_overwritten: bool,
}

impl Check for StaleOnDevice {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        if let Event::DifferenceAtExit {
            mapping,
            difference,
            ..
        } = event
        {
            self.mappings
                .at(mapping.id)
                .check_end(mapping, difference, findings);
        }
        if let Event::HostTouch(touch) = event
            && touch.seen.fault == HostFault::Undone
        {
            undone::check(touch, findings);
        }
        if let Event::Finished = event {
            for (reported, _) in self.reads.iter().filter(|(_, was_sent)| !**was_sent) {
                findings[*reported].severity = Severity::Warning
                    .given(findings.basis.min(process.ledger.knows(Topic::Sequence)));
            }
        }
        let Event::Step(step) = event else { return };
        if long_mapper::check(step, findings)
            || process.ledger.knows(Topic::Bytes) == Known::Unknown
        {
            return;
        }
        for created in step.with(Action::Created) {
            let state = self.mappings.at(created.mapping.id);
            state.is_dangling = step.names_freed_memory(&created.clause);
            state.was_reported = state.is_dangling;
        }
        for touch in step.touches_with(Fault::Stale) {
            if let Some(mapping) = &touch.mapping {
                let state = self.mappings.at(mapping.id);
                if state.is_dangling {
                    continue;
                }
                state.check_read(process, step, touch, mapping, findings);
                for (reported, _) in &state.reads {
                    self.reads.entry(*reported).or_default();
                }
            }
        }
        for unsent in &step.unsent {
            variables::check_unsent(process, step, unsent, findings);
        }
        for change in &step.changes {
            if change.is_pointer() && change.clause.item().fortran {
                continue;
            }
            let state = self.mappings.at(change.mapping.id);
            match change.action {
                Action::CopiedIn => {
                    state.skipped = None;
                    let sent = state
                        .reads
                        .extract_if(.., |(_, read)| read.overlaps(change.span));
                    self.reads
                        .extend(sent.map(|(reported, _)| (reported, true)));
                }
                // What a checked kernel does not read is no fault.
                Action::Found
                    if step.is_launch() && step.accesses_to(&change.mapping) == Known::Seen => {}
                Action::Found if step.is_launch() && has_stale_read(step, &change.mapping) => {}
                Action::Found if step.is_launch() && is_only_written(&change.clause) => {}
                Action::Found if step.is_launch() => {
                    state.check_kernel(process, step, change, findings);
                }
                Action::Found => state.note_skipped_copy(process, step, change),
                Action::Removed => {
                    for difference in &change.differences {
                        state.check_end(&change.mapping, difference, findings);
                    }
                }
                _ => {}
            }
            // The kernel reaches a Fortran array through its descriptor.
            let is_passed =
                change.clause.has(Flags::TARGET_PARAM) || change.clause.entry().bounds.is_some();
            if step.is_launch() && is_passed {
                state.user = Some(change.clause.clone());
            }
        }
    }
}

/// A routine that is given a host address for a device's changes the host's bytes. That is one bug.
pub fn drop_explained(findings: &mut Vec<Finding>) {
    let mixups = findings.iter().filter(|it| it.rule == "address-mixup");
    let messages = Vec::from_iter(mixups.map(|it| it.message.clone()));
    let is_mixed_up = |name: &String| messages.iter().any(|it| it.contains(&format!("`{name}`")));
    findings.retain(|it| it.rule != RULE.name || !it.subject.as_ref().is_some_and(is_mixed_up));
}

impl State {
    fn note_skipped_copy(&mut self, process: &Process, step: &Step, change: &Change) {
        // Otherwise the update that mends it may be missing.
        if asks_for_a_copy(&change.clause)
            && process.ledger.knows(Topic::Sequence) == Known::Seen
            && let Some(stale) = Stale::of(step, change)
        {
            self.skipped = Some(Box::new(SkippedCopy {
                clause: change.clause.clone(),
                finding: copied_nothing(process, change, &stale),
                severity: stale.severity(),
            }));
        }
    }

    fn check_read(
        &mut self,
        process: &Process,
        step: &Step,
        touch: &Touch,
        mapping: &Mapping,
        findings: &mut Findings,
    ) {
        if mapping.tenure == Tenure::Global {
            variables::report_read(process, step, touch, mapping, findings);
            return;
        }
        let mut found = step
            .with(Action::Found)
            .filter(|it| it.mapping.id == mapping.id);
        let reported = found
            .find_map(|change| self.check_kernel(process, step, change, findings))
            .or_else(|| self.report_skipped(step, mapping.span, findings));
        if let Some(reported) = reported {
            findings[reported].relate_touch(touch);
            let address = touch.host_address().unwrap_or(0);
            let is_data = matches!(content_at(mapping, None, address), Content::Leaf(leaf) if !leaf.is_pointer && !leaf.is_shared);
            if is_data
                && findings[reported].severity == Severity::Note
                && self.reads.iter().all(|it| it.0 != reported)
            {
                self.reads.push((reported, Span::sized(address, 1)));
            }
        }
    }

    fn check_kernel(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) -> Option<Reported> {
        let clause = &change.clause;
        let stale = Stale::of(step, change);
        if asks_for_a_copy(clause)
            && let Some(stale) = &stale
        {
            self.was_reported = true;
            return Some(
                findings.report(stale.severity(), clause.on(step.device), || {
                    copied_nothing(process, change, stale)
                }),
            );
        }
        if let Some(reported) = self.report_skipped(step, change.reach(), findings) {
            return Some(reported);
        }
        let stale = stale?;
        Some(findings.report(Severity::Note, clause.on(step.device), || {
            not_updated(change, &stale)
        }))
    }

    fn report_skipped(
        &mut self,
        step: &Step,
        reach: Span,
        findings: &mut Findings,
    ) -> Option<Reported> {
        let skipped = self
            .skipped
            .take_if(|it| it.clause.entry().span().overlaps(reach))?;
        self.was_reported = true;
        let SkippedCopy {
            clause,
            finding,
            severity,
        } = *skipped;
        Some(findings.report(severity, clause.on(step.device), || {
            finding.also(step.site(), "used by this kernel")
        }))
    }

    fn check_end(&self, mapping: &Mapping, difference: &Difference, findings: &mut Findings) {
        if difference.kind == DifferenceKind::NeverSent
            && !self.was_reported
            && let Some(user) = &self.user
        {
            never_sent::report(mapping, difference, user, findings);
        }
    }
}

fn has_stale_read(step: &Step, mapping: &Mapping) -> bool {
    let mut reads = step.touches_with(Fault::Stale);
    reads.any(|it| it.mapping.as_ref().is_some_and(|it| it.id == mapping.id))
}

/// A plain `from` says that the kernel does not read it.
fn is_only_written(clause: &Clause) -> bool {
    clause.has(Flags::FROM) && !clause.has(Flags::TO)
}

fn asks_for_a_copy(clause: &Clause) -> bool {
    clause.has(Flags::TO) && !clause.has(Flags::IMPLICIT)
}

impl<'a> Stale<'a> {
    fn of(step: &Step, change: &'a Change) -> Option<Self> {
        let is_overwritten = change.difference(DifferenceKind::Overwritten).is_some();
        change.differences.iter().find_map(|difference| {
            // A kernel that sets them all is what gives them their first values.
            if is_overwritten && difference.kind == DifferenceKind::Unwritten {
                return None;
            }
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
            Some(Self {
                difference,
                datum,
                is_overwritten,
            })
        })
    }

    fn severity(&self) -> Severity {
        Severity::Warning.given(Known::seen_unless(self.doubt().is_some()))
    }

    fn likelihood(&self) -> Likelihood {
        match self.doubt() {
            Some(_) => Likelihood::Low,
            None => Likelihood::Even,
        }
    }

    fn doubt(&self) -> Option<String> {
        if self.is_overwritten {
            return Some("the kernel overwrote them, so it may not have read them".into());
        }
        let may_be_padding =
            self.datum.may_be_padding && self.difference.kind == DifferenceKind::HostNewer;
        may_be_padding.then(|| "those bytes may be padding".into())
    }

    fn explanation(&self) -> String {
        if self.difference.kind == DifferenceKind::Unwritten {
            return "nothing has been copied to those bytes or written there".into();
        }
        let changed = share(self.difference.bytes, self.difference.span);
        format!(
            "the host changed {changed}, starting in `{}`",
            self.datum.name
        )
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

fn not_updated(change: &Change, stale: &Stale) -> Finding {
    let message = format!(
        "the host changed `{}` after its last copy, and this kernel gets the old bytes",
        change.clause.label()
    );
    let finding = Finding::new(message, update_help(change))
        .ranked(stale.likelihood(), stale.difference.bytes);
    with_origin(finding, change.mapping.origin()).note(stale.explanation())
}

fn update_help(change: &Change) -> String {
    let origin = change.mapping.origin();
    // In Fortran each procedure has its own name for the whole array.
    let items = if change.clause.item().fortran && change.clause.item().expression.is_some() {
        change.clause.listed_parts()
    } else {
        origin.listed_parts()
    };
    let how = send_help(change.clause.site(), &items);
    format!("if the kernel needs the change, {how}")
}

fn copied_nothing(process: &Process, change: &Change, stale: &Stale) -> Finding {
    let map_type = change.clause.map_type();
    let text = change.clause.text();
    let message =
        format!("this `map({map_type}: {text})` copied nothing, although the bytes differ");
    let always_copies = !process.model.refuses_copy(change.mapping.id, change.span);
    let remedy = (always_copies && stale.doubt().is_none()).then(|| Remedy::always(&change.clause));
    with_origin(
        Finding::new(message, update_help(change)),
        change.mapping.origin(),
    )
    .mended_by(remedy)
    .ranked(stale.likelihood(), stale.difference.bytes)
    .note(stale.explanation())
    .maybe_note(stale.doubt())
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
    if stale.difference.span.begin < mapping.origin().entry().begin {
        return Some(format!(
            "the code is valid: {llvm} books the padding in front of `{}` as mapped, and {} does \
             not",
            mapping.label(),
            Llvm::first_that(|it| !it.padding.widens_host_range())
        ));
    }
    let history = count_history(process, mapping.device, mapping.span)?;
    Some(format!("it was present already; {history}"))
}
