//! What several rules need to say about ranges, members and counts.

use crate::debuginfo::model::{Role, Shape, Type};
use crate::finding::Finding;
use crate::replay::{Clause, Process};
use crate::text::{bytes, counted};
use omplens_core::span::Span;
use omplens_core::table::{Action, Slot};

/// "elements 1 to 32 of `grid`", or the same in bytes without a type.
pub fn range(clause: &Clause, span: Span) -> String {
    let (entry, object) = (clause.entry(), clause.object());
    let elements = object.and_then(|object| {
        let size = object.r#type.element().size;
        let is_array = object.is_section || matches!(object.r#type.shape, Shape::Array(_));
        let first = span.begin.wrapping_sub(object.start(entry)?) as i64;
        let size = if object.is_section {
            object.r#type.size
        } else {
            size
        };
        (is_array
            && size > 0
            && first.unsigned_abs().is_multiple_of(size)
            && span.len().is_multiple_of(size))
        .then(|| (first / size as i64, span.len() / size))
    });
    let (unit, (first, count)) = match elements {
        Some(elements) => ("element", elements),
        None if object.is_some() => (
            "byte",
            (span.begin.wrapping_sub(entry.begin) as i64, span.len()),
        ),
        None => (
            "byte",
            (
                span.begin.wrapping_sub(entry.object_base()) as i64,
                span.len(),
            ),
        ),
    };
    let counting = if clause.item().fortran && unit == "element" {
        " (counted from 0)"
    } else {
        ""
    };
    match count {
        0 | 1 => format!("{unit} {first}{counting} of `{}`", clause.label()),
        _ => format!(
            "{unit}s {first} to {}{counting} of `{}`",
            i128::from(first) + i128::from(count) - 1,
            clause.label()
        ),
    }
}

/// Points at the directive that made a mapping.
pub fn with_origin(finding: Finding, origin: &Clause) -> Finding {
    finding.also(origin.site(), format!("mapped `{}`", origin.text()))
}

/// The latest changes to the count of the mappings that overlap `span`, oldest first.
pub fn count_history(process: &Process, device: i64, span: Span) -> Option<String> {
    const SHOWN: usize = 8;
    let mut steps: Vec<String> = process
        .history
        .overlapping(device, span)
        .take(SHOWN)
        .map(|past| match past.action {
            Action::Created => format!("made at {} (1)", past.site.place),
            Action::Found => format!("entered at {} ({})", past.site.place, past.count),
            Action::Removed if past.deletes => format!("deleted at {}", past.site.place),
            Action::Removed => format!("removed at {}", past.site.place),
            _ => format!("released at {} ({})", past.site.place, past.count),
        })
        .collect();
    steps.reverse();
    (!steps.is_empty()).then(|| format!("its count: {}", steps.join(", ")))
}

/// A scalar or pointer inside a mapped item.
pub struct Leaf {
    /// `mesh.cells[3].flux`
    pub path: String,
    pub span: Span,
    pub is_pointer: bool,
}

/// What the types say about a host address.
pub enum Content {
    Leaf(Leaf),
    /// Padding, or something that the compiler keeps for itself.
    Hole,
    Unknown,
}

/// Looks in this entry, then in the one that made the mapping.
pub fn content_at(process: &Process, slot: Slot, clause: Option<&Clause>, address: u64) -> Content {
    let parts = clause
        .into_iter()
        .chain([&process.origin(slot).clause])
        .flat_map(Clause::parts);
    let within = |part: Clause| {
        let (object, entry) = (part.object()?, part.entry());
        let into = entry
            .span()
            .contains(address)
            .then(|| address - entry.begin)?;
        let (element, offset) = (into / object.r#type.size, into % object.r#type.size);
        let first = object
            .start(entry)
            .and_then(|start| entry.begin.checked_sub(start))
            .unwrap_or(0)
            / object.r#type.size;
        let path = if object.is_section {
            format!("{}[{}]", part.label(), first.wrapping_add(element))
        } else {
            part.label().into()
        };
        Some(descend(&object.r#type, path, offset, address))
    };
    parts
        .into_iter()
        .find_map(within)
        .unwrap_or(Content::Unknown)
}

fn descend(r#type: &Type, path: String, offset: u64, address: u64) -> Content {
    let leaf = |path, is_pointer| {
        Content::Leaf(Leaf {
            path,
            span: Span::sized(address.wrapping_sub(offset), r#type.size),
            is_pointer,
        })
    };
    match &r#type.shape {
        Shape::Scalar => leaf(path, false),
        Shape::Pointer => leaf(path, true),
        Shape::Array(element) if element.size > 0 => descend(
            element,
            format!("{path}[{}]", offset / element.size),
            offset % element.size,
            address,
        ),
        Shape::Array(_) | Shape::Opaque => Content::Unknown,
        Shape::Struct(members) => match members.iter().rfind(|member| {
            member.offset <= offset && (member.size == 0 || offset - member.offset < member.size)
        }) {
            Some(member) if member.role == Role::BitField => Content::Unknown,
            Some(member) if !member.name.starts_with("_vptr") => {
                let path = if member.name.is_empty() {
                    path
                } else {
                    format!("{path}.{}", member.name)
                };
                descend(
                    &member.r#type,
                    path.replace("this[0].", "this->"),
                    offset - member.offset,
                    address,
                )
            }
            _ => Content::Hole,
        },
    }
}

/// The first of some runs of bytes that is real data and passes `counts`, by name.
pub fn first_datum(
    process: &Process,
    slot: Slot,
    clause: Option<&Clause>,
    runs: &[Span],
    counts: impl Fn(Span, Option<&Leaf>) -> bool,
) -> Option<String> {
    // A hole is shorter than any alignment, so a run that holds data shows it early.
    const BYTES_TRIED: usize = 80;
    let label = clause.unwrap_or(&process.origin(slot).clause).label();
    runs.iter().find_map(|run| {
        (run.begin..run.end).take(BYTES_TRIED).find_map(|address| {
            match content_at(process, slot, clause, address) {
                Content::Leaf(leaf) => counts(*run, Some(&leaf)).then_some(leaf.path),
                Content::Unknown => counts(*run, None).then(|| label.to_owned()),
                Content::Hole => None,
            }
        })
    })
}

/// "4 bytes of 64"
pub fn share(part: u64, whole: Span) -> String {
    if part == whole.len() {
        format!("all {}", bytes(part))
    } else {
        format!("{} of {}", counted(part, "byte"), whole.len())
    }
}
