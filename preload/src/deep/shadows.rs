//! The shadows of the mappings that have one, and the budget for the bytes that they keep.

use crate::{memory, sys, trace};
use omplens_core::model::{MappingId, PerMapping};
use omplens_core::shadow::{self, Attachments, Bytes, PAGE, Shadow};
use omplens_core::span::Span;

/// Of one mapping. Hashes stand for the rest.
const MOST_KEPT: u64 = 16 << 20;
/// Of all mappings together, though each may keep its first page.
const BUDGET: u64 = 256 << 20;

#[derive(Default)]
pub struct Shadows {
    shadows: PerMapping<Shadow>,
    kept: u64,
}

impl Shadows {
    pub fn start(&mut self, id: MappingId, span: Span) {
        if let Some(shadow) = self.blank(span) {
            self.insert(id, shadow);
        }
    }

    /// For bytes that a device will start with.
    pub fn of_host_bytes(&self, span: Span) -> Option<Shadow> {
        let mut shadow = self.blank(span)?;
        for chunk in shadow::chunks(span) {
            let bytes = sys::read_memory(chunk)?;
            shadow.copied(Bytes::new(chunk.begin, &bytes), Attachments::InDoubt);
        }
        Some(shadow)
    }

    fn blank(&self, span: Span) -> Option<Shadow> {
        let allowed = BUDGET.saturating_sub(self.kept).clamp(PAGE, MOST_KEPT);
        let mut kept = span.len().min(allowed);
        if !memory::can_spare(kept * Shadow::COST) {
            kept = PAGE;
        }
        let shadow = Shadow::new(span, kept);
        shadow.inspect_err(|_| note_short_memory()).ok()
    }

    pub fn insert(&mut self, id: MappingId, shadow: Shadow) {
        if self.shadows.try_reserve(id).is_err() {
            note_short_memory();
            return;
        }
        self.kept += shadow.kept_bytes();
        self.shadows.insert(id, shadow);
    }

    pub fn get(&self, id: MappingId) -> Option<&Shadow> {
        self.shadows.get(id)
    }

    pub fn get_mut(&mut self, id: MappingId) -> Option<&mut Shadow> {
        self.shadows.get_mut(id)
    }

    pub fn end(&mut self, id: MappingId) {
        if let Some(shadow) = self.shadows.remove(id) {
            self.kept -= shadow.kept_bytes();
        }
    }
}

pub fn note_short_memory() {
    trace::notice("memory was short, so --deep did not compare the bytes of some mappings");
}
