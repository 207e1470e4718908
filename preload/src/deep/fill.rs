//! Fills fresh device memory with a pattern. This is the only place that writes to a device.

use super::mirror::Mirror;
use omplens_core::map::{Flags, Map};
use omplens_core::model::{Action, Mapping, MappingId, Outcome};
use omplens_core::shadow::Mark;
use omplens_core::span::Span;
use std::collections::BTreeSet;

/// Fills what an entry has created and copied nothing to. Only a mapping with a shadow is filled.
pub fn fresh_memory(mirror: &mut Mirror, device: i64, maps: &[Map], outcome: &Outcome) {
    let created = BTreeSet::from_iter(outcome.with(Action::Created).map(|it| it.mapping.id));
    if !mirror.runtime.is_tested() || created.is_empty() {
        return;
    }
    // A fill must never undo the runtime's work, even if our model of that is wrong.
    for Map { entry, .. } in maps {
        if entry.attaches() {
            spare(mirror, &created, device, entry.pointer_span());
        }
        if entry.is_mapped() && entry.has(Flags::TO) {
            spare(mirror, &created, device, entry.span());
        }
    }
    for created in outcome.with(Action::Created) {
        fill(mirror, &created.mapping);
    }
}

fn spare(mirror: &mut Mirror, created: &BTreeSet<MappingId>, device: i64, span: Span) {
    for mapping in mirror.model.overlapping(device, span) {
        if created.contains(&mapping.id)
            && let Some(shadow) = mirror.shadows.get_mut(mapping.id)
        {
            shadow.spare(span);
        }
    }
}

/// Copies that a GPU still has queued go to other bytes than these.
fn fill(mirror: &mut Mirror, mapping: &Mapping) {
    if let Some(shadow) = mirror.shadows.get_mut(mapping.id)
        && shadow.has(shadow.span(), Mark::Unknown)
        && let Some(copy) = mirror
            .runtime
            .device_copy(mapping.device as i32, shadow.span())
    {
        shadow.fill(|pattern| copy.write(pattern.begin, pattern.bytes));
    }
}
