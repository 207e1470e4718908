//! A kernel's own load or store at an address that is no multiple of its size.
//!
//! Compilers make many on purpose: for `memcpy`, packed types, vectors, and neighbours that they merge.
//! The instruction looks the same. So an access is a fault only if the expression at its line and
//! column has a type that needs more alignment than the address has.

use super::super::content::content_at;
use super::super::kernel;
use super::super::leaf::Content;
use super::REALIGN;
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Process, Step, Touch};
use crate::analysis::rules::findings::Findings;
use crate::analysis::severity::Severity;
use crate::input::debuginfo::model::{Object, Shape};
use crate::input::syntax::{Operand, Operands};
use crate::text::{bytes, counted};
use omplens_core::POINTER_SIZE;
use omplens_core::span::alignment_of;
use std::rc::Rc;

/// The types that a cast can name without any declaration, by their sizes.
const BUILT_IN: [(u64, &str); 3] = [
    (2, "short,int16_t,uint16_t"),
    (4, "float,int,unsigned,int32_t,uint32_t"),
    (
        8,
        "double,long,long long,size_t,ptrdiff_t,int64_t,uint64_t,intptr_t,uintptr_t",
    ),
];

/// What an access turns out to be.
struct Violation {
    expression: Option<String>,
    alignment: u64,
    is_certain: bool,
}

/// What one expression's type says of the access.
enum Fit {
    /// Its type allows the address.
    Allows,
    Needs {
        alignment: u64,
        is_certain: bool,
    },
    /// The access is narrower than it.
    Other,
    Unknown,
}

pub fn check(process: &Process, step: &Step, touch: &Touch, findings: &mut Findings) {
    let Some(code) = touch.seen.stack.first() else {
        return;
    };
    let place = &touch.source.place;
    let operands = process.catalog.operands(*code, place, &touch.seen);
    let is_scalar = touch.seen.span.len() <= POINTER_SIZE;
    if place.source.is_none() && is_scalar {
        findings.note_limit(
            "could not judge a kernel's accesses at odd addresses, for want of -g or the source",
        );
    }
    let found = match operands {
        Some(operands) => by_types(process, touch, &operands),
        None => by_instruction(touch),
    };
    let Some(mut violation) = found else { return };
    // Such an instruction has been given the line of a neighbour.
    violation.is_certain &= !process.catalog.has_lost_its_line(*code);
    if !violation.is_certain && starts_a_mapped_value(touch) {
        return;
    }

    let name: Rc<str> = match (touch.seen.block, &violation.expression) {
        (None, Some(expression)) => expression.as_str().into(),
        _ => kernel::block_name(step, touch),
    };
    let severity = if violation.is_certain {
        Severity::Warning
    } else {
        Severity::Note
    };
    findings.report_touch(severity, step.about(&name), step, touch, || {
        kernel::with_maker(describe(touch, &name, &violation), process, touch)
    });
}

fn by_types(process: &Process, touch: &Touch, operands: &Operands) -> Option<Violation> {
    let mut found: Option<Violation> = None;
    let mut is_any_unknown = false;
    for operand in &operands.candidates {
        for fit in fits(process, touch, operand) {
            match fit {
                Fit::Allows => return None,
                Fit::Other => {}
                Fit::Unknown => is_any_unknown = true,
                Fit::Needs {
                    alignment,
                    is_certain,
                } => {
                    found = Some(Violation {
                        expression: Some(operand.text.clone()),
                        alignment,
                        is_certain: is_certain && found.is_none_or(|it| it.is_certain),
                    });
                }
            }
        }
    }
    match found {
        Some(found) => Some(Violation {
            is_certain: found.is_certain && !is_any_unknown && !operands.is_in_doubt,
            ..found
        }),
        None if operands.is_hidden && touch.seen.span.len() <= POINTER_SIZE => Some(Violation {
            expression: None,
            alignment: touch.seen.span.len(),
            is_certain: false,
        }),
        None if is_any_unknown || operands.is_in_doubt => by_instruction(touch),
        None => None,
    }
}

/// One for each declaration that the expression may start from.
fn fits(process: &Process, touch: &Touch, operand: &Operand) -> Vec<Fit> {
    // A wider access to a member may begin at one of its neighbours.
    let has_variable_index = operand.text.ends_with(']') && !has_literal_index(operand);
    let may_be_merged = operand.path.contains(['.', '>']) && !has_variable_index;
    if let Some(cast) = &operand.cast {
        let fit = |size| fit_of_scalar(touch, size, size, may_be_merged);
        return vec![size_of_built_in(cast).map_or(Fit::Unknown, fit)];
    }
    let objects = process
        .catalog
        .objects_at(touch.seen.stack[0], &operand.path);
    if objects.is_empty() {
        return vec![Fit::Unknown];
    }
    let fit = |object: &Object| {
        let holder = object
            .container
            .as_ref()
            .map_or(&object.r#type, |it| &it.r#type);
        let may_be_packed = || {
            !holder.members().is_empty()
                && process.catalog.may_be_packed(touch.seen.stack[0], holder)
        };
        match fit_of(touch, object, may_be_merged) {
            Fit::Needs { alignment, .. } if may_be_packed() => Fit::Needs {
                alignment,
                is_certain: false,
            },
            fit => fit,
        }
    };
    objects.iter().map(|it| fit(it)).collect()
}

fn has_literal_index(operand: &Operand) -> bool {
    let index = operand.text.trim_end_matches(']').rsplit('[').next();
    index.is_some_and(|it| it.parse::<u64>().is_ok())
}

fn size_of_built_in(name: &str) -> Option<u64> {
    if name.ends_with('*') {
        return Some(POINTER_SIZE);
    }
    let name = name.trim_start_matches("std::");
    let name = name.strip_prefix("unsigned ").unwrap_or(name);
    let known = BUILT_IN
        .iter()
        .find(|(_, names)| names.split(',').any(|it| it == name));
    Some(known?.0)
}

fn fit_of(touch: &Touch, object: &Object, may_be_merged: bool) -> Fit {
    let size = object.r#type.size;
    let alignment = object.alignment.get().min(POINTER_SIZE);
    let is_scalar = matches!(object.r#type.shape, Shape::Scalar | Shape::Pointer);
    if is_scalar || size == touch.seen.span.len() {
        return fit_of_scalar(touch, size, alignment, may_be_merged);
    }
    // A struct is copied in pieces that may begin anywhere in it.
    let alignment = alignment.min(touch.seen.span.len());
    if touch.seen.span.begin.is_multiple_of(alignment) {
        return Fit::Allows;
    }
    Fit::Needs {
        alignment,
        is_certain: false,
    }
}

fn fit_of_scalar(touch: &Touch, size: u64, alignment: u64, may_be_merged: bool) -> Fit {
    let access = touch.seen.span;
    if access.begin.is_multiple_of(alignment.min(access.len())) {
        return Fit::Allows;
    }
    if access.len() < size.min(alignment) {
        return Fit::Other;
    }
    Fit::Needs {
        alignment,
        is_certain: access.len() <= size || !may_be_merged,
    }
}

/// Arithmetic on it shows that it is one number. Fortran has no packed types.
fn by_instruction(touch: &Touch) -> Option<Violation> {
    let place = &touch.source.place;
    let statement = place.source.as_deref().map(str::to_lowercase);
    touch.seen.is_arithmetic.then(|| Violation {
        expression: None,
        alignment: touch.seen.span.len().min(POINTER_SIZE),
        is_certain: place.is_fortran() && statement.is_some_and(|it| !it.contains("transfer")),
    })
}

/// The mapped type itself puts a value of more than a byte there, as aligned as on the host.
fn starts_a_mapped_value(touch: &Touch) -> bool {
    let (Some(mapping), Some(address)) = (&touch.mapping, touch.host_address()) else {
        return false;
    };
    let is_value = matches!(
        content_at(mapping, None, address),
        Content::Leaf(leaf) if leaf.span.begin == address && leaf.span.len() > 1
    );
    is_value && !is_moved(touch)
}

/// Whether its address is less aligned on the device than on the host.
pub fn is_moved(touch: &Touch) -> bool {
    let limit = touch.seen.span.len().min(POINTER_SIZE).next_power_of_two();
    let on_device = alignment_of(touch.seen.span.begin, limit);
    touch
        .host_address()
        .is_some_and(|it| alignment_of(it, limit) > on_device)
}

fn describe(touch: &Touch, name: &str, violation: &Violation) -> Finding {
    let address = touch.seen.span.begin;
    let alignment = violation.alignment;
    let what = match &violation.expression {
        Some(expression) => format!("`{expression}`"),
        None => format!("a number of {}", bytes(touch.seen.span.len())),
    };
    let place = match touch.seen.block {
        Some(block) => format!(
            "{} into the device block of `{name}`",
            counted(address - block.span.begin, "byte")
        ),
        None => format!(
            "{} past a multiple of that",
            counted(address % alignment, "byte")
        ),
    };
    let message = format!(
        "{} {what}, which needs {alignment}-byte alignment, {place}",
        kernel::action(touch)
    );
    let finding = if is_moved(touch) {
        let help = format!("start the section of `{name}` at a multiple of {alignment} bytes");
        let finding = Finding {
            stopgap: Some(REALIGN),
            ..Finding::new(message, help)
        };
        finding
            .note("it is aligned on the host, and the device block starts at the first mapped byte")
    } else {
        let help = format!(
            "round its offset up to a multiple of {alignment}, or move the value with `memcpy`"
        );
        Finding::new(message, help)
    };
    let doubt = (!violation.is_certain).then(|| {
        "this is harmless if the value comes from `memcpy` or a packed type; -O0 and -g tell".into()
    });
    finding
        .note("x86-64 forgives this, and a GPU stops with `misaligned address`")
        .maybe_note(doubt)
}
