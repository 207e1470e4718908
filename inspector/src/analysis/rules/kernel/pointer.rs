//! The pointer that led a kernel to an access.

use super::super::content;
use super::super::leaf::Content;
use crate::analysis::replay::{Clause, Step, Touch};
use omplens_core::POINTER_SIZE;
use omplens_core::map::Flags;
use omplens_core::trace::Provenance;
use std::rc::Rc;

/// With these, the names of the standard library's members begin.
const LIBRARY_MEMBERS: [&str; 2] = ["._M_", ".__"];

pub struct Pointer {
    /// As the source would spell it, or what holds it.
    pub path: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// A lambda has captured it.
    Captured,
    /// It lies inside a container of the standard library.
    InContainer,
    /// It is an object's pointer to its virtual functions.
    VirtualTable,
    /// It lies inside something whose type is not known.
    Hidden,
}

impl Pointer {
    pub fn behind(step: &Step, touch: &Touch) -> Option<Self> {
        match touch.seen.pointer? {
            Provenance::Argument(index) => Some(Self::passed(&step.clause(index as usize)?)),
            Provenance::HeldAt(address) => {
                let holds_it = |clause: &Clause| clause.entry().span().contains(address);
                let mut clauses = step.clauses.iter().filter(holds_it);
                let user = clauses.find(|it| it.object().is_some() || it.has(Flags::PRIVATE));
                let owner = user.or(touch.holder.as_ref().map(|it| it.origin().clone()))?;
                Some(Self::stored(&owner, address))
            }
        }
    }

    /// One name stands for the pointers in all elements of an array.
    pub fn name(&self) -> Rc<str> {
        content::without_indices(&self.path).into()
    }

    pub fn passed(clause: &Clause) -> Self {
        let is_captured = clause.entry().is_lambda_capture();
        Self {
            path: argument_name(clause),
            kind: if is_captured {
                Kind::Captured
            } else {
                Kind::Plain
            },
        }
    }

    fn stored(owner: &Clause, address: u64) -> Self {
        let kind = match content::in_clause(owner, address) {
            Some(Content::Leaf(leaf)) => return Self::at(leaf.path),
            Some(Content::Hole) => Kind::VirtualTable,
            _ if owner.entry().span().len() == POINTER_SIZE => Kind::Plain,
            _ => Kind::Hidden,
        };
        Self {
            path: owner.label().into(),
            kind,
        }
    }

    pub fn at(mut path: String) -> Self {
        let mut kind = Kind::Plain;
        if let Some(end) = LIBRARY_MEMBERS.iter().filter_map(|it| path.find(it)).min() {
            path.truncate(end);
            kind = Kind::InContainer;
        }
        Self { path, kind }
    }
}

pub fn argument_name(clause: &Clause) -> String {
    match clause.map().parent {
        Some(lambda) if clause.entry().is_lambda_capture() => {
            format!("{}.{}", clause.list.get(lambda).label(), clause.label())
        }
        _ => clause.label().into(),
    }
}
