//! Names the value at a host address, from the types of the clauses that map it.

use super::indexing::Indexing;
use crate::analysis::replay::{Clause, Mapping};
use crate::input::debuginfo::model::{Member, Role, Shape, Type};
use omplens_core::POINTER_SIZE;
use omplens_core::span::Span;

/// A hole is shorter than any alignment, so a run that holds data shows it within this many bytes.
const BYTES_TRIED: usize = 80;

/// x87's format fills only this much of its 16 bytes.
const LONG_DOUBLE_BYTES: u64 = 10;

/// A scalar or pointer inside a mapped item.
pub struct Leaf {
    /// `mesh.cells[3].flux`
    pub path: String,
    pub span: Span,

    pub is_pointer: bool,
    /// It lies in a union or among bit-fields, so not all of its bytes need be in use.
    pub is_shared: bool,
}

/// The name of a value, as far as it has been followed.
pub struct Path {
    pub text: String,
    pub is_fortran: bool,
}

/// The first value among some bytes.
pub struct Datum {
    pub name: String,
    pub may_be_padding: bool,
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
    let mut parts = clause.parts();
    // A descriptor's first word has an entry of its own, which must come first.
    parts.sort_by_key(|part| part.entry().size != POINTER_SIZE as i64);
    parts.iter().find_map(|it| in_part(it, address))
}

fn in_part(part: &Clause, address: u64) -> Option<Content> {
    let entry = part.entry();
    if !entry.span().contains(address) {
        return None;
    }
    let mut path = Path {
        text: part.label().into(),
        is_fortran: part.item().fortran,
    };
    if part.item().is_pointer && path.is_fortran {
        let is_address = entry.span().len() == POINTER_SIZE;
        return Some(if is_address {
            array_address(path, entry.begin)
        } else {
            Content::Hole
        });
    }
    let object = part.object()?;
    let into = address - entry.begin;
    let mut r#type = &object.r#type;
    if path.is_fortran {
        r#type = r#type.element();
        if let Some(indexing) = Indexing::of_clause(part) {
            path.text = indexing.subscripted(address);
        }
    } else if object.is_section {
        let start = object.start(entry).unwrap_or(entry.begin);
        let first = entry.begin.saturating_sub(start) / r#type.size;
        path.text += &format!("[{}]", first.wrapping_add(into / r#type.size));
    }
    Some(descend(
        r#type,
        path,
        into.checked_rem(r#type.size)?,
        address,
    ))
}

/// `address` lies `offset` bytes into a value of this type.
pub fn descend(r#type: &Type, mut path: Path, offset: u64, address: u64) -> Content {
    let start = address.wrapping_sub(offset);
    match &r#type.shape {
        Shape::Scalar if r#type.name == "long double" && offset >= LONG_DOUBLE_BYTES => {
            Content::Hole
        }
        Shape::Scalar | Shape::Pointer => Content::Leaf(Leaf {
            path: path.text,
            span: Span::sized(start, r#type.size),
            is_pointer: r#type.shape == Shape::Pointer,
            is_shared: false,
        }),
        Shape::Opaque if path.is_fortran && offset < POINTER_SIZE => array_address(path, start),
        Shape::Opaque if path.is_fortran => Content::Hole,
        Shape::Array(element) if element.size > 0 => {
            // The type does not have a Fortran array's lower bounds.
            if !path.is_fortran {
                path.text += &format!("[{}]", offset / element.size);
            }
            descend(element, path, offset % element.size, address)
        }
        Shape::Array(_) | Shape::Opaque => Content::Unknown,
        Shape::Struct(members) => in_members(members, path, offset, address),
    }
}

/// The first word of a Fortran descriptor. The compiler keeps the rest for itself.
fn array_address(path: Path, begin: u64) -> Content {
    Content::Leaf(Leaf {
        path: path.text,
        span: Span::sized(begin, POINTER_SIZE),
        is_pointer: true,
        is_shared: false,
    })
}

fn in_members(members: &[Member], mut path: Path, offset: u64, address: u64) -> Content {
    let holder = members.iter().rfind(|member| holds(member, offset));
    let Some(member) = holder.filter(|it| !it.name.starts_with("_vptr")) else {
        return Content::Hole;
    };
    if member.role == Role::BitField {
        return Content::Leaf(Leaf {
            path: path.text,
            span: Span::sized(address, 1),
            is_pointer: false,
            is_shared: true,
        });
    }
    path.add_member(&member.name);
    let mut content = descend(&member.r#type, path, offset - member.offset, address);
    if let Content::Leaf(leaf) = &mut content {
        let mut others = members.iter().filter(|it| !std::ptr::eq(*it, member));
        leaf.is_shared |= member.role != Role::Base
            && others.any(|it| it.offset == member.offset && !is_empty(it));
    }
    content
}

/// An empty class takes no room in the class that holds it.
fn is_empty(member: &Member) -> bool {
    let inner = member.r#type.members();
    matches!(member.r#type.shape, Shape::Struct(_)) && inner.iter().all(is_empty)
}

/// A member of unknown size holds everything after its start.
fn holds(member: &Member, offset: u64) -> bool {
    member.offset <= offset && (member.size == 0 || offset - member.offset < member.size)
}

impl Path {
    fn add_member(&mut self, name: &str) {
        if !name.is_empty() {
            let separator = if self.is_fortran { '%' } else { '.' };
            self.text = format!("{}{separator}{name}", self.text).replace("this[0].", "this->");
        }
    }
}

/// The first of some runs of bytes that is real data and passes `counts`. One that may be padding
/// is given only if there is no other.
pub fn first_datum(
    mapping: &Mapping,
    clause: Option<&Clause>,
    runs: &[Span],
    counts: impl Fn(Span, Option<&Leaf>) -> bool,
) -> Option<Datum> {
    let mut doubtful = None;
    for run in runs {
        for address in (run.begin..run.end).take(BYTES_TRIED) {
            let datum = match content_at(mapping, clause, address) {
                Content::Leaf(leaf) if counts(*run, Some(&leaf)) => Datum {
                    name: leaf.path,
                    may_be_padding: leaf.is_shared,
                },
                // Only a struct that is aligned more strictly has a hole at the start of a word.
                Content::Unknown if counts(*run, None) => Datum {
                    name: clause.unwrap_or(&mapping.origin).label().into(),
                    may_be_padding: !address.is_multiple_of(POINTER_SIZE)
                        && address != mapping.span.begin,
                },
                _ => continue,
            };
            if !datum.may_be_padding {
                return Some(datum);
            }
            doubtful.get_or_insert(datum);
        }
    }
    doubtful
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
