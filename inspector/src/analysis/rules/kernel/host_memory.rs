//! A kernel touches or calls host memory that its device cannot reach.

use super::super::findings::Findings;
use super::super::{address_mixup, wording};
use super::action;
use super::pointer::{Kind, Pointer};
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::replay::{Process, Step, Touch};

use crate::text::bytes;
use omplens_core::trace::{Fault, Operation};
use std::rc::Rc;

pub fn check(process: &Process, step: &Step, findings: &mut Findings) {
    let mut first = None;
    for touch in step.touches_with(Fault::HostMemory) {
        if address_mixup::explains(step, touch) {
            continue;
        }
        let pointer = Pointer::behind(step, touch);
        // The kernel has found this pointer in the host memory that it should not have read.
        if let Some(first) = first
            && pointer.is_none()
        {
            findings[first].relate_touch(touch);
            continue;
        }

        let name: Rc<str> = match &pointer {
            Some(pointer) => pointer.name(),
            None => "host memory".into(),
        };
        let reported =
            findings.report_touch(Severity::Error, step.about(&name), step, touch, || {
                describe(process, step, touch, pointer)
            });
        first.get_or_insert(reported);
    }
}

fn describe(process: &Process, step: &Step, touch: &Touch, pointer: Option<Pointer>) -> Finding {
    let action = action(touch);
    let is_call = touch.seen.operation == Operation::Call;
    let what = if is_call {
        "a host function"
    } else {
        "host memory"
    };
    let message = match &pointer {
        Some(pointer) if pointer.kind == Kind::VirtualTable => format!(
            "the kernel makes a virtual call on `{}`, which was constructed on the host",
            pointer.path
        ),
        Some(pointer) => format!("{action} {what} through `{}`", pointer.path),
        None => format!("{action} {what}"),
    };
    let target = process.find(step.device, touch.seen.span.begin);
    let help = match &pointer {
        _ if is_call => "take the function's address inside the kernel".into(),
        Some(pointer) => help(process, step, touch, pointer),
        None => "map what the kernel uses, or allocate it as managed or pinned memory".into(),
    };
    let mut finding = Finding::new(message, help)
        .note("the host plugin forgives this, and a GPU without unified memory does not");
    if let Some(block) = touch.seen.heap_block {
        finding = finding.note(format!(
            "the address is {} into a heap block of {}",
            bytes(touch.seen.span.begin.saturating_sub(block.begin)),
            bytes(block.len())
        ));
    }
    if let Some(holder) = &touch.holder {
        finding = wording::with_origin(finding, &holder.origin);
    }
    match target {
        Some(target) => {
            let message = format!("mapped its target, `{}`", target.origin.text());
            finding.also(target.origin.site(), message)
        }
        None => finding,
    }
}

fn help(process: &Process, step: &Step, touch: &Touch, pointer: &Pointer) -> String {
    let path = pointer.name().replace("[]", "[i]");
    let last_part = |separator| path.rsplit(separator).next().unwrap_or_default();
    let section = match pointer.kind {
        _ if step.site().is_fortran => last_part("::").into(),
        Kind::Plain => format!("{path}[0:n]"),
        Kind::Captured => {
            let name = last_part(".");
            return format!(
                "map what it points to around the launch, with `target data map(tofrom: \
                 {name}[0:n])`"
            );
        }
        Kind::InContainer => {
            return format!(
                "give the kernel a plain pointer in its place, `auto *p = {path}.data()`, with \
                 `map(tofrom: p[0:{path}.size()])`"
            );
        }
        Kind::VirtualTable => {
            return "construct the object inside a kernel, or call the function of its own class \
                    by its qualified name"
                .into();
        }
        Kind::Hidden => return format!("map what the pointers inside `{path}` point to"),
    };
    let each = if path.contains("[i]") {
        ", for each `i`"
    } else {
        ""
    };
    if process.find(step.device, touch.seen.span.begin).is_some() {
        format!("attach it, by mapping `{section}` after what holds it{each}")
    } else {
        format!("map what it points to, `map(tofrom: {section})`{each}")
    }
}
