//! A mapping as the rules see it.

use super::clause::Clause;
use omplens_core::model;
use omplens_core::span::Span;
use std::cell::Cell;
use std::ops::Deref;

/// One of the model's mappings, with how it came to be.
pub struct Mapping {
    pub(super) facts: model::Mapping,
    pub origin: Clause,
    /// The kernels that its device had begun before.
    pub launches_before: u64,
    /// The device address of its `block_origin`, if the construct that made it was observed.
    pub observed_origin: Cell<Option<u64>>,
    /// Something may have been done to its bytes unobserved. The ledger sets it.
    pub(super) has_blind_spot: Cell<bool>,
}

impl Mapping {
    /// Whether it holds only a pointer or a descriptor.
    pub fn is_pointer(&self) -> bool {
        is_pointer(&self.origin, self.span)
    }
}

/// An entry that attaches a pointer may map that pointer too.
pub(super) fn is_pointer(clause: &Clause, span: Span) -> bool {
    let entry = clause.entry();
    clause.item().is_pointer || (entry.attaches() && span == entry.pointer_span())
}

impl Deref for Mapping {
    type Target = model::Mapping;

    fn deref(&self) -> &model::Mapping {
        &self.facts
    }
}
