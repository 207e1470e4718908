//! A kernel touches or calls host memory that its device cannot reach.

use super::super::content::without_indices;
use super::super::findings::Findings;
use super::super::{address_mixup, wording};
use super::{action, pointer_path};
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::replay::{Process, Step, Touch};
use crate::input::names::is_fortran_file;
use crate::text::bytes;
use omplens_core::trace::{Fault, Operation};
use std::rc::Rc;

/// With this, the standard library's members begin.
const LIBRARY_MEMBERS: [&str; 2] = ["._M_", ".__"];

pub fn check(process: &Process, step: &Step, findings: &mut Findings) {
    let mut first = None;
    for touch in step.touches_with(Fault::HostMemory) {
        if address_mixup::explains(step, touch) {
            continue;
        }
        let path = pointer_path(step, touch);
        // The kernel has found this pointer in the host memory that it should not have read.
        if let Some(first) = first
            && path.is_none()
        {
            findings[first].relate_touch(touch);
            continue;
        }
        let pointer = path.map(Pointer::new);
        let name: Rc<str> = match &pointer {
            Some(pointer) => without_indices(&pointer.path).into(),
            None => "host memory".into(),
        };
        let reported =
            findings.report_touch(Severity::Error, step.about(&name), step, touch, || {
                describe(process, step, touch, pointer)
            });
        first.get_or_insert(reported);
    }
}

struct Pointer {
    path: String,
    /// It lies inside a container of the standard library, which `path` names.
    is_in_container: bool,
}

impl Pointer {
    fn new(mut path: String) -> Self {
        let inside = LIBRARY_MEMBERS.iter().filter_map(|it| path.find(it)).min();
        path.truncate(inside.unwrap_or(path.len()));
        Self {
            path,
            is_in_container: inside.is_some(),
        }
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
        Some(pointer) => format!("{action} {what} through `{}`", pointer.path),
        None => format!("{action} {what}"),
    };
    let target = process.find(step.device, touch.seen.span.begin);
    let help = match &pointer {
        _ if is_call => "take the function's address inside the kernel".into(),
        Some(pointer) => help(step, pointer, target.is_some()),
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

fn help(step: &Step, pointer: &Pointer, is_target_mapped: bool) -> String {
    let path = without_indices(&pointer.path).replace("[]", "[i]");
    if pointer.is_in_container {
        return format!(
            "give the kernel a plain pointer in its place, `auto *p = {path}.data()`, with \
             `map(tofrom: p[0:{path}.size()])`"
        );
    }
    let is_fortran = step
        .site()
        .place
        .file
        .as_deref()
        .is_some_and(is_fortran_file);
    let section = match path.rsplit("::").next() {
        Some(own_name) if is_fortran => own_name.replace('.', "%"),
        _ => format!("{path}[0:n]"),
    };
    let each = if path.contains("[i]") {
        ", for each `i`"
    } else {
        ""
    };
    if is_target_mapped {
        format!("attach it, by mapping `{section}` after what holds it{each}")
    } else {
        format!("map what it points to, `map(tofrom: {section})`{each}")
    }
}
