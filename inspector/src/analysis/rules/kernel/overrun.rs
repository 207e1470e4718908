//! A kernel goes before or past its block.

use super::super::findings::Findings;
use super::super::indexing::Indexing;
use super::super::wording::missing_colon;
use super::{action, block_name, with_maker};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Known, Process, Step, Touch};
use crate::analysis::severity::Severity;
use crate::input::debuginfo::model::Shape;
use crate::input::names::variable_name;
use crate::text::{bytes, counted};
use omplens_core::model::Tenure;
use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, Fault, KernelVariable};
use std::rc::Rc;

const DOUBT: &str =
    "optimised code may load it only to throw it away; with -O0 that is certain either way";

/// The whole object on the host.
struct Extent {
    span: Span,
    kind: &'static str,
}

pub fn check(process: &Process, step: &Step, findings: &mut Findings) {
    for touch in step.touches_with(Fault::OutOfBounds) {
        if let Some(variable) = &touch.seen.variable
            && !touch.seen.stack.is_empty()
        {
            check_variable(process, step, touch, variable, findings);
        }
        let Some(block) = touch.seen.block else {
            continue;
        };
        let name = block_name(step, touch);
        let extent = Extent::of(touch);
        let mut subject = step.about(&name);
        // A short section is one bug, however many kernels run into it.
        if let Some(mapping) = &touch.mapping
            && extent.as_ref().is_some_and(|it| it.holds(touch))
        {
            subject.site = mapping.site();
        }
        let is_in_doubt = may_be_the_compilers(touch);
        let severity = Severity::Error.given(Known::seen_unless(is_in_doubt));
        findings.report_touch(severity, subject, step, touch, || {
            let doubt = is_in_doubt.then(|| DOUBT.into());
            let finding = describe(touch, &block, &name, extent).maybe_note(doubt);
            with_maker(finding, process, touch)
        });
    }
}

/// One that the kernel has for itself, and that is no device block.
fn check_variable(
    process: &Process,
    step: &Step,
    touch: &Touch,
    variable: &KernelVariable,
    findings: &mut Findings,
) {
    let name: Rc<str> = variable_name(&variable.name).into();
    let is_in_doubt = touch.seen.may_be_ignored;
    let severity = Severity::Error.given(Known::seen_unless(is_in_doubt));
    findings.report_touch(severity, step.about(&name), step, touch, || {
        let (access, span) = (touch.seen.span, variable.span);
        let objects = process.catalog.objects_at(touch.seen.stack[0], &name);
        let element = objects.first().and_then(|it| match &it.r#type.shape {
            Shape::Array(element) if element.size > 0 && !touch.source.place.is_fortran() => {
                Some(element.size)
            }
            _ => None,
        });
        let action = action(touch);
        let message = match element {
            Some(size) => format!(
                "{action} `{name}[{}]`, but `{name}` has only {}",
                (access.begin.wrapping_sub(span.begin) as i64).div_euclid(size as i64),
                counted(span.len() / size, "element")
            ),
            None => format!("{action} outside `{name}`, which has {}", bytes(span.len())),
        };
        let direction = if access.begin < span.begin {
            "small"
        } else {
            "large"
        };
        let help =
            format!("either the index is too {direction}, or `{name}` is declared too short");
        Finding::new(message, help)
            .note(format!("the access is {}", whereabouts(access, span)))
            .maybe_note(is_in_doubt.then(|| DOUBT.into()))
    });
}

/// A compiler may read any part of a declared variable, whether the program does or not.
fn may_be_the_compilers(touch: &Touch) -> bool {
    if !touch.seen.may_be_ignored {
        return false;
    }
    let Some(part) = touch
        .mapping
        .as_ref()
        .and_then(|it| it.origin().first_part())
    else {
        return false;
    };
    let is_variable = part.object().is_none() && touch.seen.heap_block.is_none();
    is_variable || Extent::declared(&part).is_some_and(|it| it.holds(touch))
}

impl Extent {
    fn of(touch: &Touch) -> Option<Self> {
        if let Some(array) = &touch.seen.array {
            return Some(Self {
                span: array.span(),
                kind: "the array",
            });
        }
        let mapping = touch.mapping.as_ref()?;
        if mapping.tenure == Tenure::Global {
            let span = mapping.span;
            return Some(Self {
                span,
                kind: "the variable",
            });
        }
        Self::declared(&mapping.origin().first_part()?).or_else(|| {
            let span = touch.seen.heap_block?;
            Some(Self {
                span,
                kind: "its heap block",
            })
        })
    }

    fn declared(clause: &Clause) -> Option<Self> {
        let object = clause.object()?;
        let start = object.start(clause.entry())?;
        if let Some(container) = &object.container {
            let span = Span::sized(start.wrapping_sub(container.offset), container.r#type.size);
            return Some(Self {
                span,
                kind: "the struct",
            });
        }
        let size = match &object.array {
            Some(array) => array.size?,
            None if object.is_section => return None,
            None => object.r#type.size,
        };
        Some(Self {
            span: Span::sized(start, size),
            kind: "the variable",
        })
    }

    fn holds(&self, touch: &Touch) -> bool {
        touch
            .host_address()
            .is_some_and(|it| self.span.contains(it))
    }
}

fn describe(touch: &Touch, block: &DeviceBlock, name: &str, extent: Option<Extent>) -> Finding {
    let action = action(touch);
    let indexing = Indexing::of(touch, name);
    let message = match (&indexing, &touch.mapping, touch.host_address()) {
        (Some(indexing), Some(mapping), Some(address)) => format!(
            "{action} `{}`, but only `{}` is mapped",
            indexing.element(address),
            indexing.section(mapping.span)
        ),
        _ => format!("{action} outside the device block of `{name}`"),
    };
    let size = |span: Span| match &indexing {
        Some(indexing) => counted(indexing.count(span), "element"),
        None => bytes(span.len()),
    };
    let mut sizes = format!("the block has {}", size(block.span));
    if let Some(extent) = &extent {
        sizes += &format!("; on the host, {} has {}", extent.kind, size(extent.span));
    }
    Finding::new(message, help(touch, block, name, extent))
        .note(format!(
            "the access is {}",
            whereabouts(touch.seen.span, block.span)
        ))
        .note(sizes)
}

fn whereabouts(access: Span, block: Span) -> String {
    let size = bytes(access.len());
    if access.begin < block.begin {
        format!(
            "{size}, from {} before the start",
            bytes(block.begin - access.begin)
        )
    } else if access.begin <= block.end {
        format!("{size}, just past the end")
    } else {
        format!("{size}, {} past the end", bytes(access.begin - block.end))
    }
}

fn help(touch: &Touch, block: &DeviceBlock, name: &str, extent: Option<Extent>) -> String {
    let is_before = touch.seen.span.begin < block.span.begin;
    if is_before
        && let Some(mapping) = &touch.mapping
        && let Some(help) = missing_colon(mapping.origin())
    {
        return help;
    }
    let direction = if is_before { "small" } else { "large" };
    match extent {
        Some(extent) if extent.holds(touch) => format!(
            "the map is too short: the host has that part of `{name}`, so map all that the kernel \
             uses"
        ),
        Some(_) => format!("the index is too {direction}: the host has no such element either"),
        None if touch.mapping.is_some() => {
            format!("either the index is too {direction}, or the map is too short")
        }
        None => format!("either the index is too {direction}, or the block is too short"),
    }
}
