//! One mapping: what is fixed when it is made.

use crate::span::Span;
use std::collections::TryReserveError;

/// Identifies a mapping among all that one model has ever made.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct MappingId {
    /// A later mapping may reuse the slot of a removed one.
    pub(super) slot: usize,
    /// Rises with each mapping that is made.
    pub(super) serial: u64,
}

/// What keeps a mapping alive.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Tenure {
    /// The references that constructs hold.
    Counted,
    /// It is a `declare target` variable.
    Global,
    /// The program placed it with `omp_target_associate_ptr`.
    Associated { device_address: u64 },
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Mapping {
    pub id: MappingId,
    pub device: i64,
    /// The host bytes that the runtime books as mapped.
    pub span: Span,
    /// The host address that corresponds to the start of the device block.
    pub block_origin: u64,
    /// The base of the mapped object; a pointer between it and `span` may find the mapping too.
    pub base: u64,
    pub tenure: Tenure,
}

impl Mapping {
    /// Whether no construct can remove it.
    pub fn is_permanent(&self) -> bool {
        self.tenure != Tenure::Counted
    }

    /// How far into the device block the copy of a host address lies.
    pub fn device_offset(&self, host: u64) -> i64 {
        host.wrapping_sub(self.block_origin) as i64
    }

    /// The part that a list item stands for. A pointer, which has no size, stands for all of it.
    pub fn reach_of(&self, item: Span) -> Span {
        if item.is_empty() {
            self.span
        } else {
            self.span.intersection(item)
        }
    }
}

/// A value for each mapping. Its memory follows the most mappings that were live at once.
#[derive(Debug)]
pub struct PerMapping<T> {
    slots: Vec<Option<Held<T>>>,
}

#[derive(Debug)]
struct Held<T> {
    serial: u64,
    value: T,
}

impl<T> Default for PerMapping<T> {
    fn default() -> Self {
        Self { slots: Vec::new() }
    }
}

impl<T> PerMapping<T> {
    pub fn get(&self, id: MappingId) -> Option<&T> {
        let held = self.slots.get(id.slot)?.as_ref()?;
        (held.serial == id.serial).then_some(&held.value)
    }

    pub fn get_mut(&mut self, id: MappingId) -> Option<&mut T> {
        let held = self.slots.get_mut(id.slot)?.as_mut()?;
        (held.serial == id.serial).then_some(&mut held.value)
    }

    pub fn insert(&mut self, id: MappingId, value: T) -> &mut T {
        let serial = id.serial;
        &mut self.slot(id).insert(Held { serial, value }).value
    }

    pub fn remove(&mut self, id: MappingId) -> Option<T> {
        let slot = self.slots.get_mut(id.slot)?;
        let held = slot.take_if(|held| held.serial == id.serial)?;
        Some(held.value)
    }

    /// Makes room for a mapping's value, for a caller that must not abort.
    pub fn try_reserve(&mut self, id: MappingId) -> Result<(), TryReserveError> {
        let missing = (id.slot + 1).saturating_sub(self.slots.len());
        self.slots.try_reserve(missing)
    }

    fn slot(&mut self, id: MappingId) -> &mut Option<Held<T>> {
        if self.slots.len() <= id.slot {
            self.slots.resize_with(id.slot + 1, || None);
        }
        &mut self.slots[id.slot]
    }
}

impl<T: Default> PerMapping<T> {
    /// The mapping's value, which starts as the default.
    pub fn at(&mut self, id: MappingId) -> &mut T {
        let slot = self.slot(id);
        slot.take_if(|held| held.serial != id.serial);
        let held = slot.get_or_insert_with(|| Held {
            serial: id.serial,
            value: T::default(),
        });
        &mut held.value
    }
}
