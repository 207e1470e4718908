//! A kernel receives a pointer that it cannot use, or a stale attached one.

use super::wording::{Content, content_at, with_origin};
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity, Subject};
use crate::replay::{Event, Process, Step};
use omplens_core::table::{Action, Slot};
use omplens_core::trace::Pointer;
use std::rc::Rc;

pub static RULE: Rule = Rule {
    name: "unattached-pointer",
    manual: include_str!("manual/unattached-pointer.md"),
    needs_deep: true,
    needs_history: true,
    new: || Box::<UnattachedPointer>::default(),
};

#[derive(Default)]
struct UnattachedPointer;

impl Check for UnattachedPointer {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        let pointers = &step.evidence.pointers;
        // One that was written through is recorded again after the kernel.
        let is_superseded = |early: &Pointer| {
            pointers.iter().any(|late| {
                late.written && (late.held_at, late.value) == (early.held_at, early.value)
            })
        };
        for pointer in pointers
            .iter()
            .filter(|pointer| pointer.written || !is_superseded(pointer))
        {
            let Some((name, holder)) = name(process, step, pointer) else {
                continue;
            };
            // Only its use makes such a pointer a fault, and a read leaves no sign.
            let crashed = step.took.is_none() && step.fatal.is_none() && !process.exited;
            let severity = if pointer.written || crashed {
                Severity::Warning
            } else {
                Severity::Note
            };
            findings.report(severity, Subject { site: step.site(), name: Some(&name), device: Some(step.device) }, || {
                let finding = describe(process, step, pointer, &name).note(match (pointer.written, crashed) {
                    (true, _) => "the kernel wrote through it, which the host plugin forgives and a GPU does not",
                    (_, true) => "the program ended inside this kernel",
                    _ => "this is harmless if the kernel never follows it",
                });
                let origin = holder.map(|slot| &process.origin(slot).clause).filter(|origin| origin.site().id != step.site().id);
                origin.into_iter().fold(finding, with_origin)
            });
        }
    }
}

/// The mapping that held an address while the kernel ran.
fn mapping_at(process: &Process, step: &Step, address: u64) -> Option<Slot> {
    let removed = step
        .with(Action::Removed)
        .find(|change| change.span.contains(address));
    removed
        .map(|change| change.slot)
        .or_else(|| process.table.find(step.device, address))
}

/// The pointer's path, and the mapping that holds it. `None` if the word is not a pointer by its type.
fn name(process: &Process, step: &Step, pointer: &Pointer) -> Option<(Rc<str>, Option<Slot>)> {
    let Some(address) = pointer.held_at else {
        let is_it = |clause: &crate::replay::Clause| {
            clause.entry().begin == pointer.value
                && (clause.entry().size == 0 || clause.entry().is_lambda_capture())
        };
        let clause = step.clauses.iter().find(is_it)?;
        let lambda = clause
            .map()
            .parent
            .filter(|_| clause.entry().is_lambda_capture())
            .map(|index| step.clauses.get(index));
        return Some((
            lambda.map_or(clause.item().label.clone(), |lambda| {
                format!("{}.{}", lambda.label(), clause.label()).into()
            }),
            None,
        ));
    };
    let slot = mapping_at(process, step, address)?;
    let user = step.clauses.iter().find(|clause| {
        clause.entry().is_mapped()
            && clause.object().is_some()
            && clause.entry().span().contains(address)
    });
    match content_at(process, slot, user.as_ref(), address) {
        Content::Leaf(leaf) if leaf.is_pointer => {
            Some((without_indices(&leaf.path).into(), Some(slot)))
        }
        Content::Unknown if pointer.written || pointer.moved => {
            Some((process.origin(slot).clause.item().label.clone(), Some(slot)))
        }
        _ => None,
    }
}

/// `items[3].data` becomes `items[].data`, so that one finding stands for a whole array.
fn without_indices(path: &str) -> String {
    let is_index = |piece: &str| {
        piece
            .split_once(']')
            .is_some_and(|(index, _)| index.parse::<u64>().is_ok())
    };
    let pieces = path.split('[').map(|piece| {
        if is_index(piece) {
            piece.trim_start_matches(|c: char| c.is_ascii_digit())
        } else {
            piece
        }
    });
    pieces.collect::<Vec<_>>().join("[")
}

fn describe(process: &Process, step: &Step, pointer: &Pointer, name: &str) -> Finding {
    let section = format!("{}[0:n]", name.replace("[]", "[i]"));
    let target = mapping_at(process, step, pointer.value).map(|slot| &process.origin(slot).clause);
    match (pointer.moved, target) {
        (true, _) => Finding::new(
            format!(
                "`{name}` has changed on the host, but on the device it still points to the old memory"
            ),
            format!(
                "swap the pointers inside a kernel too, or pass the kernel a local copy of `{name}`"
            ),
        ),
        (_, Some(target)) => Finding::new(
            format!(
                "`{name}` still holds a host address on the device, although its target is mapped"
            ),
            format!("attach it, by mapping `{section}` after the struct that holds it"),
        )
        .also(
            target.site(),
            format!("mapped its target, `{}`", target.text()),
        ),
        (_, None) => Finding::new(
            format!("the kernel receives `{name}`, which points to host memory that is not mapped"),
            format!(
                "map what it points to, `map(tofrom: {section})`, or allocate that as managed or pinned memory"
            ),
        ),
    }
}
