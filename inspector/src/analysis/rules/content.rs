//! Names the value at a host address, from the types of the clauses that map it.

use super::indexing::Indexing;
use super::leaf::{Content, Leaf, Path, array_address, descend};
use crate::analysis::replay::{Clause, Mapping, Touch};
use omplens_core::POINTER_SIZE;
use omplens_core::span::Span;

/// A hole is shorter than any alignment, so a run that holds data shows it within this many bytes.
const BYTES_TRIED: usize = 80;

/// The first value among some bytes.
pub struct Datum {
    pub name: String,
    pub may_be_padding: bool,
}

/// Looks in this entry, then in the one that made the mapping.
pub fn content_at(mapping: &Mapping, clause: Option<&Clause>, address: u64) -> Content {
    if let Some(clause) = clause
        && let Some(content) = in_clause(clause, address)
    {
        return content;
    }
    in_clause(mapping.origin(), address).unwrap_or(Content::Unknown)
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
                    name: clause.unwrap_or(mapping.origin()).label().into(),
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

/// The value at the first byte of an access that lies inside its block.
pub fn value_name(touch: &Touch, name: &str) -> String {
    let Some(address) = touch.host_address() else {
        return name.into();
    };
    if let Some(indexing) = Indexing::of(touch, name) {
        return indexing.element(address);
    }
    let content = touch
        .mapping
        .as_ref()
        .map(|it| content_at(it, None, address));
    match content {
        Some(Content::Leaf(leaf)) => leaf.path,
        _ => name.into(),
    }
}

/// `u[5]` or `cell.flux`, as far as the types tell.
pub fn name_at(mapping: &Mapping, address: u64) -> String {
    match content_at(mapping, None, address) {
        Content::Leaf(leaf) => leaf.path,
        Content::Hole | Content::Unknown => mapping.label().into(),
    }
}
