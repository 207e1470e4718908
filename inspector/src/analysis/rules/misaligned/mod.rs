//! A typed object's device address breaks its alignment.
//!
//! The verdict comes from the object's offset in its block, never from this run's addresses. `accesses`
//! judges those that a kernel makes itself.

mod accesses;
mod advice;
mod describe;
mod private;
mod sharing;

use super::findings::{Findings, Reported, Subject};
use super::rule::{Check, Needs, Rule};
use crate::analysis::layout::Demand;
use crate::analysis::replay::{Change, Clause, Event, Mapping, Process, Step, Touch};
use crate::analysis::severity::Severity;
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping, Tenure};
use omplens_core::padding::GPU_BLOCK_ALIGNMENT;
use omplens_core::span::Span;

pub static RULE: Rule = Rule {
    name: "misaligned",
    manual: include_str!("../manual/misaligned.md"),
    needs: Needs::Calls,
    rests_on: &[],
    new: || Box::<Misaligned>::default(),
};

const REALIGN: &str = "run it with --realign";

#[derive(Default)]
struct Misaligned {
    faults: PerMapping<Vec<Fault>>,
    sharing: sharing::Sharing,
}

/// Bytes of a mapping that were reported.
struct Fault {
    span: Span,
    severity: Severity,
    reported: Reported,
}

impl Check for Misaligned {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for change in &step.changes {
            if matches!(change.action, Action::Created | Action::Found) {
                self.check_mapped(process, &change.clause, &change.mapping, findings);
                self.note_use(step, change, findings);
            }
        }
        self.sharing.follow(process, step, &mut findings.hazards);
        let has_unmapped = step.clauses.maps.iter().any(|map| !map.entry.is_mapped());
        let mut packed = Vec::new();
        if has_unmapped && step.is_launch() && process.offloads_to(step.device) {
            self.check_captures(process, step, findings);
            packed = private::check(process, step, findings);
        }
        for touch in &step.odd_touches {
            let is_private = touch.seen.block.is_some() && touch.mapping.is_none();
            let cause = self
                .cause_of(touch)
                .or(packed.first().copied().filter(|_| is_private));
            match cause {
                Some(reported) => findings[reported].relate_touch(touch),
                None => accesses::check(process, step, touch, findings),
            }
        }
    }
}

impl Misaligned {
    /// The finding about the mapping that has moved an access to an odd address.
    fn cause_of(&self, touch: &Touch) -> Option<Reported> {
        let faults = self.faults.get(touch.mapping.as_ref()?.id)?;
        let address = touch.host_address().filter(|_| accesses::is_moved(touch))?;
        let errors = || faults.iter().filter(|it| it.severity == Severity::Error);
        let fault = errors().find(|it| it.span.contains(address));
        Some(fault.or(errors().next())?.reported)
    }
    fn check_mapped(
        &mut self,
        process: &Process,
        clause: &Clause,
        mapping: &Mapping,
        findings: &mut Findings,
    ) {
        let Some(demand) = Demand::of(clause) else {
            return;
        };
        let Some(span) = extent_in(mapping, clause) else {
            return;
        };
        let Some(offset) = offset_in_block(process, mapping, demand) else {
            return;
        };
        let allocator = process.block_alignment(mapping.device);
        let Some(shift) = observed_shift(process, mapping, demand.alignment.min(allocator)) else {
            return;
        };
        let Some(severity) = demand.severity_at(offset.wrapping_add(shift), allocator) else {
            return;
        };

        // A pointer into a block that is known to be at risk is only another name for it.
        let is_alias = clause.entry().size == 0 && severity == Severity::Warning;
        let faults = self.faults.at(mapping.id);
        let is_known = faults
            .iter()
            .any(|it| it.severity >= severity && (is_alias || it.span.overlaps(span)));
        if is_known {
            return;
        }
        let origin = mapping.origin();
        let subject = Subject {
            site: origin.site(),
            ..clause.on(mapping.device)
        };
        let reported = findings.report(severity, subject, || match severity {
            Severity::Error if shift != 0 => {
                describe::observed(clause, origin, demand, offset.wrapping_add(shift))
            }
            Severity::Error => {
                describe::misplaced(process.behaviour(), clause, mapping, demand, offset)
            }
            _ => describe::over_aligned(allocator, clause, origin, demand),
        });
        let finding = &mut findings[reported];
        if finding.count == 1 && mapping.tenure == Tenure::Counted {
            if process.ledger.is_realigned(mapping.device) {
                finding
                    .notes
                    .push("in this run, --realign gave it the host's alignment".into());
            } else if severity == Severity::Error && demand.alignment <= GPU_BLOCK_ALIGNMENT {
                finding.stopgap = Some(REALIGN);
            }
        } else if finding.count == 1 && process.ledger.is_realigned(mapping.device) {
            finding
                .notes
                .push("--realign cannot move memory that is associated".into());
        }
        faults.push(Fault {
            span,
            severity,
            reported,
        });
    }

    fn note_use(&self, step: &Step, change: &Change, findings: &mut Findings) {
        if !step.is_launch() || step.site().id == change.mapping.site().id {
            return;
        }
        let Some(faults) = self.faults.get(change.mapping.id) else {
            return;
        };
        for fault in faults {
            if change.span.is_empty() || change.span.overlaps(fault.span) {
                findings[fault.reported].relate(&step.site().place, "used by this kernel");
            }
        }
    }

    /// A lambda's pointers and references reach mapped memory without a map of their own.
    fn check_captures(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        for clause in step.clauses.iter() {
            if !clause.entry().is_lambda_capture() {
                continue;
            }
            let address = clause.entry().begin;
            let made_here = step
                .with(Action::Created)
                .find(|change| change.span.contains(address))
                .map(|change| &change.mapping);
            if let Some(mapping) = made_here.or(process.find(step.device, address)) {
                self.check_mapped(process, &clause, mapping, findings);
            }
        }
    }
}

/// The item's bytes, if they are really there: an implicit map may be larger than its mapping.
fn extent_in(mapping: &Mapping, clause: &Clause) -> Option<Span> {
    let entry = clause.entry();
    // A pointer stands for one element.
    let size = entry.span().len().max(clause.object()?.r#type.size);
    let span = Span::sized(entry.begin, size);
    let is_bare_pointer = clause.has(Flags::IMPLICIT) && entry.size == 0;
    let is_there =
        mapping.span.covers(span) || (is_bare_pointer && points_before(mapping.span, span));
    is_there.then_some(span)
}

/// A pointer to the start of an array of which only a later section is mapped, by whole elements.
fn points_before(mapped: Span, element: Span) -> bool {
    element.end <= mapped.begin && mapped.len() >= 2 * element.len()
}

/// How much further into its block an untested runtime was seen to put a mapping than the model
/// does, modulo `alignment`. `None` where the model is known to be wrong and nothing replaces it.
fn observed_shift(process: &Process, mapping: &Mapping, alignment: u64) -> Option<i64> {
    let contradicted = &mapping.site().contradicted;
    match mapping.observed_origin.get() {
        Some(origin) if process.is_untested() => {
            let shift = origin.get() % alignment;
            contradicted.set(contradicted.get() || shift != 0);
            Some(shift as i64)
        }
        _ => (!contradicted.get()).then_some(0),
    }
}

/// `None` where the placement is not the runtime's and is taken to be right.
fn offset_in_block(process: &Process, mapping: &Mapping, demand: Demand) -> Option<i64> {
    let offset = mapping.device_offset(demand.address);
    match mapping.tenure {
        Tenure::Counted => Some(offset),
        // The device's linker placed it.
        Tenure::Global => None,
        // In place of device memory, the program got some of `malloc`'s.
        Tenure::Associated { .. } if process.is_dry() => None,
        Tenure::Associated { device_address } => {
            let address = device_address.wrapping_add_signed(offset);
            // The program chose this address, and may have aligned it by hand.
            if demand.is_met_by(address) {
                return None;
            }
            let block = process.regions.get(address).map_or(0, |it| it.span.begin);
            Some((address - block) as i64)
        }
    }
}
