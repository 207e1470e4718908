//! An edit makes a block start earlier. That aborts where another mapping holds the bytes before.

use crate::analysis::remedy::hazards::{Hazard, Hazards};
use crate::analysis::replay::{Change, Clause, Item, Process, Step};
use omplens_core::POINTER_SIZE;
use omplens_core::model::Action;
use omplens_core::padding::GPU_BLOCK_ALIGNMENT;
use omplens_core::span::Span;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Sharing {
    /// By the site's id and the entry's index.
    items: FxHashMap<(usize, usize), Seen>,
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    First { thread: u32, span: Span },
    Shared,
}

impl Sharing {
    pub fn follow(&mut self, process: &Process, step: &Step, hazards: &mut Hazards) {
        let may_be_realigned = step.clauses.items.iter().any(is_demanding);
        for change in step
            .changes
            .iter()
            .filter(|it| may_be_realigned && may_grow(it))
        {
            let clause = &change.clause;
            let first = Seen::First {
                thread: step.thread,
                span: clause.entry().span(),
            };
            let key = (step.site().id, clause.index);
            let seen = self.items.entry(key).or_insert(first);
            let Seen::First { thread, span } = *seen else {
                continue;
            };
            // Threads and deferred kernels that take one part each run at the same time.
            let is_concurrent =
                span != clause.entry().span() && (thread != step.thread || is_deferred(clause));
            if change.action == Action::Found
                || is_concurrent
                || has_neighbour(process, step, change)
            {
                *seen = Seen::Shared;
                hazards.add(
                    &step.site().place,
                    Some(clause.label()),
                    Hazard::SharesObject,
                );
            }
        }
        if self.items.is_empty() {
            return;
        }
        for change in step.with(Action::Created) {
            let after = Span::sized(change.span.end, GPU_BLOCK_ALIGNMENT);
            for origin in process
                .overlapping(step.device, after)
                .map(|it| it.origin())
            {
                if let Some(seen @ Seen::First { .. }) =
                    self.items.get_mut(&(origin.site().id, origin.index))
                    && bytes_before(origin).overlaps(change.span)
                {
                    *seen = Seen::Shared;
                    hazards.add(
                        &origin.site().place,
                        Some(origin.label()),
                        Hazard::SharesObject,
                    );
                }
            }
        }
    }
}

/// It maps a later part of an object, and needs more alignment than every runtime keeps.
fn may_grow(change: &Change) -> bool {
    matches!(change.action, Action::Created | Action::Found)
        && !change.clause.entry().is_inline_member()
        && !bytes_before(&change.clause).is_empty()
}

fn is_demanding(item: &Item) -> bool {
    item.object.as_ref().is_some_and(|object| {
        let of_array = object.array.as_ref().map(|it| it.alignment);
        object
            .alignment
            .max(of_array.unwrap_or(object.alignment))
            .get()
            > POINTER_SIZE
    })
}

fn bytes_before(clause: &Clause) -> Span {
    let entry = clause.entry();
    if !entry.has_object_base() || entry.span().is_empty() {
        return Span::sized(entry.begin, 0);
    }
    Span::between(entry.object_base().min(entry.begin), entry.begin)
}

fn is_deferred(clause: &Clause) -> bool {
    clause.site().source().is_some_and(|it| it.has("nowait"))
}

fn has_neighbour(process: &Process, step: &Step, change: &Change) -> bool {
    let before = bytes_before(&change.clause);
    let mut made = step.with(Action::Created).map(|it| &it.mapping);
    let mut live = process.overlapping(step.device, before);
    live.any(|it| it.id != change.mapping.id)
        || made.any(|it| it.id != change.mapping.id && it.span.overlaps(before))
}
