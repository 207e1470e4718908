//! Host memory was freed or left scope while it was mapped, or before.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::{data_race, kernel};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Change, Clause, Event, Item, Known, Mapping, Process, Step, Topic};
use crate::analysis::severity::Severity;
use crate::input::expression;
use crate::input::place::Place;
use omplens_core::model::{Action, PerMapping};
use omplens_core::trace::{DifferenceKind, Freed, Record};

pub static RULE: Rule = Rule {
    name: "dangling",
    manual: include_str!("manual/dangling.md"),
    needs: Needs::Heap,
    rests_on: &[Topic::Table],
    new: || Box::<Dangling>::default(),
};

#[derive(Default)]
struct Dangling {
    mappings: PerMapping<State>,
    blocks: kernel::freed::Freed,
}

#[derive(Default)]
struct State {
    freed_at: Option<Box<Place>>,
    /// The directive that made it found it again, with other bytes on the host.
    was_inherited: bool,
    was_reported: bool,
}

impl Check for Dangling {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) => {
                self.blocks.check(process, step, findings);
                check_freed_before(step, findings);
                // Where no `free` is seen, only finding a mapping can show a fault.
                let are_frees_seen = process.ledger.knows(Topic::Heap) == Known::Seen;
                for change in &step.changes {
                    if are_frees_seen || matches!(change.action, Action::Found | Action::Overlapped)
                    {
                        self.changed(process, step, change, findings);
                    }
                }
            }
            Event::Record(Record::Freed(freed)) => self.freed(process, freed),
            Event::Race(race) if race.seen.is_release => {
                data_race::waits::report(process, race, findings)
            }
            Event::Finished if process.exited => {
                for mapping in process.live() {
                    self.outlived(process, mapping, findings);
                }
            }
            _ => {}
        }
    }
}

impl Dangling {
    fn freed(&mut self, process: &Process, freed: &Freed) {
        let Some(stack) = &freed.stack else { return };
        for mapping in process.overlapping_on_any_device(freed.span) {
            // An old runtime's padding can reach into a neighbouring block.
            if freed.span.contains(mapping.origin().entry().begin) {
                let own = process.catalog.frames(stack).find(Place::is_users);
                self.mappings.at(mapping.id).freed_at = Some(own.unwrap_or_default().into());
            }
        }
    }

    fn changed(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) {
        // The program could not have unmapped it. If that does harm, another rule says so.
        if process.is_kept_by_runtime(&change.mapping) || change.mapping.is_pointer() {
            return;
        }
        let state = self.mappings.at(change.mapping.id);
        let was_freed = state.freed_at.is_some();
        let (severity, consequence) = if was_freed && change.action == Action::CopiedOut {
            (Severity::Error, "copies into the freed memory")
        } else if (was_freed && reuses_bytes(change)) || finds_another_local(change) {
            (
                Severity::Warning,
                "finds the old mapping at the same address",
            )
        } else if was_freed && change.action == Action::Removed && !state.was_reported {
            (Severity::Note, "unmaps it only afterwards")
        } else {
            state.was_inherited |= inherits_other_values(change);
            return;
        };
        state.was_reported = true;
        let reported = findings.report(severity, change.mapping.subject(), || {
            describe(change.mapping.origin(), state.freed_at.as_deref())
        });
        let message = format!("`{}` {consequence}", change.clause.text());
        findings[reported].relate(&step.site().place, &message);
    }

    fn outlived(&self, process: &Process, mapping: &Mapping, findings: &mut Findings) {
        let untouched = State::default();
        let state = self.mappings.get(mapping.id).unwrap_or(&untouched);
        let is_exempt =
            mapping.is_permanent() || mapping.is_pointer() || process.is_kept_by_runtime(mapping);
        if state.was_reported || is_exempt {
            return;
        }
        if state.freed_at.is_none() && !has_left_scope(mapping) {
            return;
        }
        let (severity, note) = if state.was_inherited {
            (
                Severity::Warning,
                "a later call's variable at the same address was taken as present, and its values \
                 were not copied",
            )
        } else {
            (
                Severity::Note,
                "whatever is placed at that address next will be taken as present",
            )
        };
        findings.report(severity, mapping.subject(), || {
            describe(mapping.origin(), state.freed_at.as_deref()).note(note)
        });
    }
}

fn check_freed_before(step: &Step, findings: &mut Findings) {
    for created in step.with(Action::Created) {
        let clause = &created.clause;
        if !step.names_freed_memory(clause) {
            continue;
        }
        findings.report(Severity::Warning, clause.on(step.device), || {
            let name = clause.label();
            let help = if step.site().is_fortran {
                format!("associate `{name}` with a live target first, or `nullify` it")
            } else {
                format!("free `{name}` only after the last directive that maps it")
            };
            Finding::new(
                format!("`{name}` is mapped after its memory was freed"),
                help,
            )
            .note("a copy to the host would overwrite whatever the heap has put there since")
        });
    }
}

fn reuses_bytes(change: &Change) -> bool {
    matches!(
        change.action,
        Action::Found | Action::Overlapped | Action::CopiedIn
    ) && !change.span.is_empty()
}

fn inherits_other_values(change: &Change) -> bool {
    change.action == Action::Found
        && change.clause.site().id == change.mapping.site().id
        && !change.span.is_empty()
        && change.difference(DifferenceKind::HostNewer).is_some()
}

/// The local variable that an entry maps.
struct Local {
    function: String,
    name: String,
}

impl Local {
    fn of(item: &Item) -> Option<Self> {
        Some(Self {
            function: item.object.as_ref()?.local_to.clone()?,
            name: expression::parse(item.text())?.variable.into(),
        })
    }
}

/// By the time that the program exits.
fn has_left_scope(mapping: &Mapping) -> bool {
    let local = mapping.leading_item().and_then(Local::of);
    local.is_some_and(|it| it.function != "main")
}

/// Two locals cannot share an address while both live, except that a returned struct is built in
/// place.
fn finds_another_local(change: &Change) -> bool {
    let clause = &change.clause;
    let is_candidate = matches!(change.action, Action::Found | Action::Overlapped)
        && clause.object().is_some_and(|it| it.local_to.is_some())
        && clause.label() != change.mapping.label();
    if !is_candidate {
        return false;
    }
    let origin = change.mapping.origin();
    if !change.span.overlaps(origin.entry().span())
        || (may_be_returned(clause) && may_be_returned(origin))
    {
        return false;
    }
    // An outlined region knows its parent's variable by the same name.
    let local = |clause: &Clause| Local::of(clause.leading_item()?);
    match (local(clause), local(origin)) {
        (Some(new), Some(old)) => new.name != old.name,
        _ => false,
    }
}

fn may_be_returned(clause: &Clause) -> bool {
    let Some(object) = clause.object() else {
        return true;
    };
    let is_struct = object.array.is_none() && !object.r#type.members().is_empty();
    is_struct || object.container.is_some()
}

fn describe(origin: &Clause, freed_at: Option<&Place>) -> Finding {
    let (what, when) = match freed_at {
        Some(_) => ("was freed", "freeing it"),
        None => ("left scope", "its scope ends"),
    };
    let mut finding = Finding::new(
        format!("`{}` {what} while it was mapped", origin.label()),
        format!(
            "unmap it before {when}: `{} target exit data map(delete: {})`",
            origin.site().sentinel(),
            origin.text()
        ),
    );
    if let Some(place) = freed_at {
        finding.relate(place, "freed here");
    }
    finding
}
