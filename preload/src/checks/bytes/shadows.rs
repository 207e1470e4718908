//! The shadows of the mappings that have one, and the budget for the bytes that they keep.

use crate::base::memory;
use crate::base::peek;
use crate::process::unobserved;
use omplens_core::model::{Mapping, MappingId, PerMapping};
use omplens_core::shadow::{self, Attachments, Bytes, PAGE, Shadow};
use omplens_core::span::Span;
use omplens_core::trace::Blindness;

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
    pub fn start(&mut self, mapping: &Mapping) {
        self.insert(mapping, self.blank(mapping.span));
    }

    /// For bytes that a device will start with.
    pub fn of_host_bytes(&self, span: Span) -> Option<Shadow> {
        let mut shadow = self.blank(span)?;
        for chunk in shadow::chunks(span) {
            let bytes = peek::bytes(chunk)?;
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
        Shadow::new(span, kept).ok()
    }

    /// `None` stands for one for which there was no memory.
    pub fn insert(&mut self, mapping: &Mapping, shadow: Option<Shadow>) {
        match shadow {
            Some(shadow) if self.shadows.try_reserve(mapping.id).is_ok() => {
                self.kept += shadow.kept_bytes();
                self.shadows.insert(mapping.id, shadow);
            }
            _ => unobserved::mapping(mapping, Blindness::ShortOfMemory),
        }
    }

    /// Compares a mapping no more, although it goes on.
    pub fn abandon(&mut self, mapping: &Mapping, cause: Blindness) {
        if self.get(mapping.id).is_some() {
            self.end(mapping.id);
            unobserved::mapping(mapping, cause);
        }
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
