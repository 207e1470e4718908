//! Fills fresh device memory with a pattern. This is the only place that writes to a device.

use super::checker::Checker;
use crate::checks::Moment;
use omplens_core::map::{Flags, Map};
use omplens_core::model::{Action, Mapping, MappingId, Outcome};
use omplens_core::shadow::Mark;
use omplens_core::span::Span;
use std::collections::BTreeSet;

/// Fills what an entry has created and copied nothing to. Only a mapping with a shadow is filled.
pub fn fresh_memory(checker: &mut Checker, moment: &Moment, outcome: &Outcome) {
    let created = BTreeSet::from_iter(outcome.with(Action::Created).map(|it| it.mapping.id));
    if !checker.runtime.is_tested() || created.is_empty() {
        return;
    }
    // A fill must never undo the runtime's work, even if our model of that is wrong.
    for Map { entry, .. } in moment.maps {
        if entry.attaches() {
            spare(checker, moment, &created, entry.pointer_span());
        }
        if entry.is_mapped() && entry.has(Flags::TO) {
            spare(checker, moment, &created, entry.span());
        }
    }
    for created in outcome.with(Action::Created) {
        fill(checker, &created.mapping);
    }
}

fn spare(checker: &mut Checker, moment: &Moment, created: &BTreeSet<MappingId>, span: Span) {
    for mapping in moment.model.overlapping(moment.device(), span) {
        if created.contains(&mapping.id)
            && let Some(shadow) = checker.shadows.get_mut(mapping.id)
        {
            shadow.spare(span);
        }
    }
}

/// Copies that a GPU still has queued go to other bytes than these.
fn fill(checker: &mut Checker, mapping: &Mapping) {
    if let Some(shadow) = checker.shadows.get_mut(mapping.id)
        && shadow.has(shadow.span(), Mark::Unknown)
        && let Some(copy) = checker
            .runtime
            .device_copy(mapping.device as i32, shadow.span())
    {
        shadow.fill(|pattern| copy.write(pattern.begin, pattern.bytes));
    }
}
