//! A mapping as the rules see it.

use super::clause::{Clause, Item, Site};
use super::origin::Origin;
use omplens_core::map::Flags;
use omplens_core::model;
use omplens_core::span::Span;
use std::cell::Cell;
use std::num::NonZeroU64;
use std::ops::Deref;
use std::rc::Rc;

/// One of the model's mappings, with how it came to be. Millions may be live at once.
pub struct Mapping {
    pub(super) facts: model::Mapping,
    pub(super) origin: Origin,
    pub(super) is_pointer: bool,
    /// The kernels that its device had begun before.
    pub launches_before: u64,
    /// Its share of the time of the data directive that made it, if that was measured.
    pub creation_time: Cell<Option<u64>>,
    /// The data directive that made it copied all of it in.
    pub has_first_copy: Cell<bool>,
    /// The device address of its `block_origin`, if the construct that made it was observed.
    pub observed_origin: Cell<Option<NonZeroU64>>,
    /// Something may have been done to its bytes unobserved. The ledger sets it.
    pub(super) has_blind_spot: Cell<bool>,
}

impl Mapping {
    /// The entry that made it. From then on the mapping takes twice the memory, so code that visits
    /// every mapping asks for its `site` or `item` first.
    pub fn origin(&self) -> &Clause {
        self.origin.clause()
    }

    /// Whether this entry, or another of the same list, made it.
    pub fn comes_from_list_of(&self, clause: &Clause) -> bool {
        self.origin.is_in(&clause.list)
    }

    /// The directive that made it.
    pub fn site(&self) -> &Rc<Site> {
        &self.origin.pattern().list.site
    }

    pub fn item(&self) -> &Item {
        self.origin.pattern().item()
    }

    pub fn leading_item(&self) -> Option<&Item> {
        self.origin.pattern().leading_item()
    }

    pub fn label(&self) -> &str {
        self.origin.pattern().label()
    }

    pub fn was_made_with(&self, flag: Flags) -> bool {
        self.origin.pattern().has(flag)
    }

    /// Whether it holds only a pointer or a descriptor.
    pub fn is_pointer(&self) -> bool {
        self.is_pointer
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
