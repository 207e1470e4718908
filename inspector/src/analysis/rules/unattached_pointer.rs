//! A kernel receives a pointer that it cannot use, or a stale attached one.

use super::content::{self, content_at, without_indices};
use super::findings::{Findings, Subject};
use super::kernel;
use super::leaf::Content;
use super::rule::{Check, Needs, Rule};
use super::wording::with_origin;
use crate::analysis::finding::{Finding, Likelihood};
use crate::analysis::replay::{Clause, Event, HostPointer, Known, Process, Step, Topic};
use crate::analysis::severity::Severity;
use omplens_core::map::Flags;
use omplens_core::trace::{Fault, Pointer};
use std::rc::Rc;

pub static RULE: Rule = Rule {
    name: "unattached-pointer",
    manual: include_str!("manual/unattached-pointer.md"),
    needs: Needs::Deep,
    rests_on: &[Topic::Table, Topic::Device],
    new: || Box::<UnattachedPointer>::default(),
};

#[derive(Default)]
struct UnattachedPointer;

/// Only its use makes such a pointer a fault, and a read leaves no sign.
#[derive(Clone, Copy)]
enum Use {
    Written,
    Crashed,
    Possible,
}

impl Check for UnattachedPointer {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        kernel::host_memory::check(process, step, findings);
        for pointer in &step.pointers {
            let used = Use::of(process, step, &pointer.seen);
            if is_superseded(step, &pointer.seen) || is_settled(step, &pointer.seen, used) {
                continue;
            }
            let name = match pointer.seen.held_at {
                Some(address) => stored_name(step, pointer, address),
                None => argument_name(step, pointer.seen.value),
            };
            let Some(path) = name else { continue };
            // A container's own members mean nothing to its user.
            let name = Rc::from(kernel::pointer::Pointer::at(path.to_string()).path);
            let subject = Subject {
                site: step.site(),
                name: &name,
                device: Some(step.device),
            };
            findings.report(Severity::Warning.given(used.known()), subject, || {
                let finding = describe(process, step, pointer, &name, &path)
                    .note(used.explanation())
                    .ranked(Likelihood::Low, 0);

                match &pointer.holder {
                    Some(holder) if holder.site().id != step.site().id => {
                        with_origin(finding, holder.origin())
                    }
                    _ => finding,
                }
            });
        }
    }
}

impl Use {
    fn of(process: &Process, step: &Step, pointer: &Pointer) -> Self {
        if pointer.written {
            Self::Written
        } else if step.took.is_none() && step.fatal.is_none() && !process.exited {
            Self::Crashed
        } else {
            Self::Possible
        }
    }

    /// That the kernel followed it.
    fn known(self) -> Known {
        match self {
            Self::Written | Self::Crashed => Known::Seen,
            Self::Possible => Known::Inferred,
        }
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::Written => {
                "the kernel wrote through it, which the host plugin forgives and a GPU does not"
            }
            Self::Crashed => "the program ended inside this kernel",
            Self::Possible => "this is harmless if the kernel never follows it",
        }
    }
}

/// Whether its accesses show what the kernel does with it. Old runtimes pass null for an
/// argument that is not mapped, and then a crash is the only sign.
fn is_settled(step: &Step, pointer: &Pointer, used: Use) -> bool {
    let may_have_been_null =
        matches!(used, Use::Crashed) && pointer.held_at.is_none() && step.touches.is_empty();
    let is_reported = step.touches_with(Fault::HostMemory).next().is_some();
    pointer.watched && (step.accesses == Known::Seen || is_reported) && !may_have_been_null
}

/// A pointer that was written through is recorded again after the kernel.
fn is_superseded(step: &Step, early: &Pointer) -> bool {
    let mut all = step.pointers.iter().map(|pointer| &pointer.seen);
    !early.written
        && all
            .any(|late| late.written && late.held_at == early.held_at && late.value == early.value)
}

fn argument_name(step: &Step, value: u64) -> Option<Rc<str>> {
    let clause = step.clauses.iter().find(|clause| {
        let entry = clause.entry();
        entry.begin == value && (entry.size == 0 || entry.is_lambda_capture())
    })?;
    Some(kernel::pointer::argument_name(&clause).into())
}

/// The path of the word at `address`. `None` if it is not a pointer by its type.
fn stored_name(step: &Step, pointer: &HostPointer, address: u64) -> Option<Rc<str>> {
    let mut holders = step
        .clauses
        .iter()
        .filter(|it| it.entry().span().contains(address));
    let (content, owner) = if let Some(private) = private_holder(step, address) {
        let content = content::in_clause(&private, address);
        (content.unwrap_or(Content::Unknown), private)
    } else {
        let holder = pointer.holder.as_ref()?;
        let user = holders.find(|it| it.entry().is_mapped() && it.object().is_some());
        (
            content_at(holder, user.as_ref(), address),
            holder.origin().clone(),
        )
    };
    match content {
        Content::Leaf(leaf) if leaf.is_pointer => Some(without_indices(&leaf.path).into()),
        Content::Unknown if pointer.seen.written || pointer.seen.moved => {
            Some(owner.item().label.clone())
        }
        _ => None,
    }
}

fn private_holder(step: &Step, address: u64) -> Option<Clause> {
    let mut clauses = step.clauses.iter();
    clauses.find(|it| it.has(Flags::PRIVATE) && it.entry().span().contains(address))
}

fn kind_of(step: &Step, pointer: &HostPointer, name: &str) -> kernel::pointer::Pointer {
    let mut clauses = step.clauses.iter();
    let passed =
        clauses.find(|it| it.entry().is_lambda_capture() && it.entry().begin == pointer.seen.value);
    match passed {
        Some(capture) => kernel::pointer::Pointer::passed(&capture),
        None => kernel::pointer::Pointer::at(name.into()),
    }
}

fn describe(
    process: &Process,
    step: &Step,
    pointer: &HostPointer,
    name: &str,
    path: &str,
) -> Finding {
    if pointer.seen.moved {
        return Finding::new(
            format!(
                "`{name}` has changed on the host, but on the device it still points to the old \
                 memory"
            ),
            format!(
                "swap the pointers inside a kernel too, or pass the kernel a local copy of \
                 `{name}`"
            ),
        );
    }
    if let Some(private) = pointer.seen.held_at.and_then(|at| private_holder(step, at)) {
        let whole = private.label();
        return Finding::new(
            format!("`{name}` holds a host address in the kernel's firstprivate copy of `{whole}`"),
            format!(
                "nothing is attached in a private copy: map `{whole}` and then what `{name}` \
                 points to, or give the kernel a plain pointer"
            ),
        );
    }
    let help = kind_of(step, pointer, path).advice(process, step.site(), pointer.target.is_some());
    let Some(target) = &pointer.target else {
        let message =
            format!("the kernel receives `{name}`, which points to host memory that is not mapped");
        return Finding::new(message, help);
    };
    let message =
        format!("`{name}` still holds a host address on the device, although its target is mapped");
    Finding::new(message, help).also(
        target.site(),
        format!("mapped its target, `{}`", target.origin().text()),
    )
}
