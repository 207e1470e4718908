//! A kernel touches or calls host memory that its device cannot reach.

use super::super::findings::Findings;
use super::super::wording;
use super::advice::{FUNCTION_ADVICE, VIRTUAL_ADVICE};
use super::pointer::{Kind, Pointer};
use super::{action, arguments};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Process, Step, Touch};
use crate::analysis::severity::Severity;

use crate::text::bytes;
use omplens_core::trace::{Fault, Operation};
use std::rc::Rc;

pub fn check(process: &Process, step: &Step, findings: &mut Findings) {
    let mut first = None;
    for touch in step.touches_with(Fault::HostMemory) {
        if arguments::explains(step, touch) {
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
    } else if touch.seen.is_freed {
        "freed host memory"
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
        Some(pointer) if pointer.kind == Kind::VirtualTable => VIRTUAL_ADVICE.into(),
        _ if is_call => FUNCTION_ADVICE.into(),
        _ if touch.seen.is_freed => {
            "keep the memory until the last kernel that uses it, and map it".into()
        }
        Some(pointer) => pointer.advice(process, step.site(), target.is_some()),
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
        finding = wording::with_origin(finding, holder.origin());
    }
    match target {
        Some(target) => {
            let message = format!("mapped its target, `{}`", target.origin().text());
            finding.also(target.site(), message)
        }
        None => finding,
    }
}
