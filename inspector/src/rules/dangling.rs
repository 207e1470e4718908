//! Host memory was freed or left scope while it was mapped.

use super::{Check, Rule};
use crate::debuginfo::expression;
use crate::finding::{Finding, Findings, Severity};
use crate::place::Place;
use crate::replay::{Change, Clause, Event, PerMapping, Process, Step};
use omplens_core::table::{Action, Slot};
use omplens_core::trace::{DifferenceKind, Freed, Record};

pub static RULE: Rule = Rule {
    name: "dangling",
    manual: include_str!("manual/dangling.md"),
    needs_deep: true,
    needs_history: true,
    new: || Box::<Dangling>::default(),
};

#[derive(Default)]
struct Dangling {
    mappings: PerMapping<State>,
}

#[derive(Default)]
struct State {
    freed_at: Option<Place>,
    /// The directive that made it found it again, with other bytes on the host.
    was_inherited: bool,
    was_reported: bool,
}

impl Check for Dangling {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) => step
                .changes
                .iter()
                .for_each(|change| self.changed(process, step, change, findings)),
            Event::Record(Record::Freed(Freed {
                span,
                stack: Some(stack),
            })) => {
                let slots: Vec<Slot> = process
                    .devices()
                    .flat_map(|device| process.table.overlapping(device, *span))
                    .collect();
                // An old runtime's padding can reach into a neighbouring block.
                for slot in slots
                    .into_iter()
                    .filter(|slot| span.contains(process.origin(*slot).clause.entry().begin))
                {
                    let mut frames = stack.iter().flat_map(|code| process.catalog.frames(*code));
                    let own = frames.find(|frame| {
                        frame.line.is_some()
                            && !frame
                                .file
                                .as_ref()
                                .is_some_and(|file| file.contains("/include/c++/"))
                    });
                    self.mappings.at(process, slot).freed_at = Some(own.unwrap_or_default());
                }
            }
            Event::Finished if process.exited => process
                .table
                .live()
                .for_each(|slot| self.outlived(process, slot, findings)),
            _ => {}
        }
    }
}

/// The function and name of the local variable that an entry maps.
fn local(clause: &Clause) -> Option<(String, String)> {
    let part = clause.parts().into_iter().next()?;
    Some((
        part.object()?.local_to.clone()?,
        expression::parse(part.text())?.variable.into(),
    ))
}

/// Two locals cannot share an address while both live, except that a returned struct is built in place.
fn is_another_local(clause: &Clause, origin: &Clause) -> bool {
    let may_be_returned = |clause: &Clause| {
        clause.object().is_none_or(|it| {
            it.container.is_some() || (it.array.is_none() && !it.r#type.members().is_empty())
        })
    };
    // An outlined region knows its parent's variable by the same name.
    clause
        .object()
        .is_some_and(|object| object.local_to.is_some())
        && clause.label() != origin.label()
        && !(may_be_returned(clause) && may_be_returned(origin))
        && local(clause)
            .zip(local(origin))
            .is_some_and(|((_, name), (_, other))| name != other)
}

impl Dangling {
    fn changed(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) {
        let (state, origin, clause) = (
            self.mappings.at(process, change.slot),
            &process.origin(change.slot).clause,
            &change.clause,
        );
        let (severity, consequence) = match change.action {
            // The program could not have unmapped it. If that does harm, another rule says so.
            _ if process.is_kept_by_runtime(change.slot) => return,
            Action::CopiedOut if state.freed_at.is_some() => {
                (Severity::Error, "copies into the freed memory")
            }
            Action::Found | Action::Overlapped | Action::CopiedIn
                if state.freed_at.is_some() && !change.span.is_empty() =>
            {
                (
                    Severity::Warning,
                    "finds the old mapping at the same address",
                )
            }
            Action::Found | Action::Overlapped
                if change.span.overlaps(origin.entry().span())
                    && is_another_local(clause, origin) =>
            {
                (
                    Severity::Warning,
                    "finds the old mapping at the same address",
                )
            }
            Action::Found if clause.site().id == origin.site().id => {
                return state.was_inherited |= step
                    .evidence
                    .of_kind(DifferenceKind::HostNewer)
                    .any(|it| it.span.overlaps(change.span));
            }
            _ => return,
        };
        state.was_reported = true;
        let position = findings.report(severity, origin.on(step.device), || {
            describe(origin, state.freed_at.as_ref())
        });
        findings.found[position].relate(
            &step.site().place,
            &format!("`{}` {consequence}", clause.text()),
        );
    }

    fn outlived(&mut self, process: &Process, slot: Slot, findings: &mut Findings) {
        let (state, origin) = (
            self.mappings.at(process, slot),
            &process.origin(slot).clause,
        );
        let left_scope = local(origin).is_some_and(|(function, _)| function != "main");
        if !state.was_reported
            && !process.table[slot].permanent
            && !process.is_kept_by_runtime(slot)
            && (state.freed_at.is_some() || left_scope)
        {
            let (severity, note) = match state.was_inherited {
                true => (
                    Severity::Warning,
                    "a later call's variable at the same address was taken as present, and its values were not copied",
                ),
                false => (
                    Severity::Note,
                    "whatever is placed at that address next will be taken as present",
                ),
            };
            findings.report(severity, origin.on(process.table[slot].device), || {
                describe(origin, state.freed_at.as_ref()).note(note)
            });
        }
    }
}

fn describe(origin: &Clause, freed_at: Option<&Place>) -> Finding {
    let (what, when) = if freed_at.is_some() {
        ("was freed", "freeing it")
    } else {
        ("left scope", "its scope ends")
    };
    let help = format!(
        "unmap it before {when}: `#pragma omp target exit data map(delete: {})`",
        origin.text()
    );
    let mut finding = Finding::new(
        format!("`{}` {what} while it was mapped", origin.label()),
        help,
    );
    freed_at.inspect(|place| finding.relate(place, "freed here"));
    finding
}
