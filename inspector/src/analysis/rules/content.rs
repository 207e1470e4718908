//! Names the value at a host address, from the types of the clauses that map it.

use crate::analysis::replay::{Clause, Mapping};
use crate::input::debuginfo::model::{Member, Role, Shape, Type};
use omplens_core::span::Span;

/// A hole is shorter than any alignment, so a run that holds data shows it within this many bytes.
const BYTES_TRIED: usize = 80;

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
pub fn content_at(mapping: &Mapping, clause: Option<&Clause>, address: u64) -> Content {
    if let Some(clause) = clause
        && let Some(content) = in_clause(clause, address)
    {
        return content;
    }
    in_clause(&mapping.origin, address).unwrap_or(Content::Unknown)
}

pub fn in_clause(clause: &Clause, address: u64) -> Option<Content> {
    clause.parts().iter().find_map(|it| in_part(it, address))
}

fn in_part(part: &Clause, address: u64) -> Option<Content> {
    let object = part.object()?;
    let entry = part.entry();
    if !entry.span().contains(address) {
        return None;
    }
    let size = object.r#type.size;
    let into = address - entry.begin;
    let mut path = part.label().to_owned();
    if object.is_section {
        let start = object.start(entry).unwrap_or(entry.begin);
        let first = entry.begin.saturating_sub(start) / size;
        path += &format!("[{}]", first.wrapping_add(into / size));
    }
    Some(descend(&object.r#type, path, into % size, address))
}

/// `address` lies `offset` bytes into a value of this type.
pub fn descend(r#type: &Type, path: String, offset: u64, address: u64) -> Content {
    match &r#type.shape {
        Shape::Scalar | Shape::Pointer => Content::Leaf(Leaf {
            path,
            span: Span::sized(address.wrapping_sub(offset), r#type.size),
            is_pointer: r#type.shape == Shape::Pointer,
        }),
        Shape::Array(element) if element.size > 0 => {
            let path = format!("{path}[{}]", offset / element.size);
            descend(element, path, offset % element.size, address)
        }
        Shape::Array(_) | Shape::Opaque => Content::Unknown,
        Shape::Struct(members) => match members.iter().rfind(|member| holds(member, offset)) {
            Some(member) if member.role == Role::BitField => Content::Unknown,
            Some(member) if !member.name.starts_with("_vptr") => {
                let path = member_path(path, member);
                descend(&member.r#type, path, offset - member.offset, address)
            }
            _ => Content::Hole,
        },
    }
}

/// A member of unknown size holds everything after its start.
fn holds(member: &Member, offset: u64) -> bool {
    member.offset <= offset && (member.size == 0 || offset - member.offset < member.size)
}

fn member_path(path: String, member: &Member) -> String {
    if member.name.is_empty() {
        return path;
    }
    format!("{path}.{}", member.name).replace("this[0].", "this->")
}

/// The first of some runs of bytes that is real data and passes `counts`, by name.
pub fn first_datum(
    mapping: &Mapping,
    clause: Option<&Clause>,
    runs: &[Span],
    counts: impl Fn(Span, Option<&Leaf>) -> bool,
) -> Option<String> {
    for run in runs {
        for address in (run.begin..run.end).take(BYTES_TRIED) {
            match content_at(mapping, clause, address) {
                Content::Leaf(leaf) if counts(*run, Some(&leaf)) => return Some(leaf.path),
                Content::Unknown if counts(*run, None) => {
                    return Some(clause.unwrap_or(&mapping.origin).label().into());
                }
                _ => {}
            }
        }
    }
    None
}

/// `items[3].data` becomes `items[].data`, so that one finding stands for a whole array.
pub fn without_indices(path: &str) -> String {
    let mut pieces = Vec::new();
    for piece in path.split('[') {
        match piece.split_once(']') {
            Some((index, _)) if index.parse::<u64>().is_ok() => pieces.push(&piece[index.len()..]),
            _ => pieces.push(piece),
        }
    }
    pieces.join("[")
}
