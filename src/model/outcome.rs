//! What one pass over a map list did.

use super::mapping::Mapping;
use super::table::Row;
use crate::map::{Entry, Flags};
use crate::span::Span;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Action {
    Created,
    /// The entry found an existing mapping.
    Found,
    CopiedIn,
    CopiedOut,
    /// The device copy of the pointer in `span` now points to device memory.
    Attached,
    /// An exit found the mapping, and may have lowered its count.
    Released,
    Removed,
    /// The entry partly overlaps this mapping. On entry, the runtime aborts.
    Overlapped,
}

#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub action: Action,
    /// The index of the entry that caused it.
    pub map: usize,
    pub mapping: Mapping,
    pub span: Span,
    /// The mapping's count afterwards.
    pub count: u64,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub effects: Vec<Effect>,
    /// The entries that found no mapping and made none.
    pub missed: Vec<usize>,
    /// The strided entries of an update that were played only in part.
    pub cut_short: Vec<usize>,
    /// The entry at which the runtime aborts.
    pub fatal: Option<usize>,
}

impl Outcome {
    pub fn with(&self, action: Action) -> impl Iterator<Item = &Effect> {
        self.effects
            .iter()
            .filter(move |effect| effect.action == action)
    }

    pub(super) fn clear(&mut self) {
        self.effects.clear();
        self.missed.clear();
        self.cut_short.clear();
        self.fatal = None;
    }

    pub(super) fn add(&mut self, action: Action, map: usize, row: &Row, span: Span) {
        self.effects.push(Effect {
            action,
            map,
            mapping: row.mapping,
            span,
            count: row.count(),
        });
    }

    pub(super) fn miss(&mut self, map: usize, entry: &Entry) {
        self.missed.push(map);
        if entry.has(Flags::PRESENT) {
            self.abort_at(map);
        }
    }

    pub(super) fn abort_at(&mut self, map: usize) {
        self.fatal.get_or_insert(map);
    }
}
