//! The shadows of the mappings that have one, within a budget.

use crate::{memory, trace};
use omplens_core::model::{Mapping, MappingId, PerMapping};
use omplens_core::shadow::Shadow;

/// Only the start of a larger mapping is compared.
pub const WINDOW: u64 = 16 << 20;
/// The bytes that are shadowed at once.
const BUDGET: u64 = 256 << 20;

#[derive(Default)]
pub struct Shadows {
    shadows: PerMapping<Shadow>,
    shadowed: u64,
}

impl Shadows {
    pub fn start(&mut self, mapping: &Mapping) -> Option<&mut Shadow> {
        let span = mapping.span.first(WINDOW.min(BUDGET - self.shadowed));
        let has_room = memory::can_spare(span.len() * Shadow::COST)
            && self.shadows.try_reserve(mapping.id).is_ok();
        let Some(Ok(shadow)) = has_room.then(|| Shadow::new(span)) else {
            trace::notice("memory was short, so --deep did not compare the bytes of some mappings");
            return None;
        };
        self.shadowed += span.len();
        Some(self.shadows.insert(mapping.id, shadow))
    }

    pub fn get(&self, id: MappingId) -> Option<&Shadow> {
        self.shadows.get(id)
    }

    pub fn get_mut(&mut self, id: MappingId) -> Option<&mut Shadow> {
        self.shadows.get_mut(id)
    }

    pub fn end(&mut self, id: MappingId) {
        if let Some(shadow) = self.shadows.remove(id) {
            self.shadowed -= shadow.span().len();
        }
    }
}
