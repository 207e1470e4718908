//! The part of `unused-transfer` that `--sanitize` shows: no kernel read what was copied in.

use super::findings::Findings;
use super::waste::Cost;
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{Change, Clause, Event, Known, Process, Step};
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping};
use omplens_core::trace::Usage;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A smaller copy costs next to nothing beside its launch.
const SMALLEST: u64 = 64;

#[derive(Default)]
pub struct UnreadInput {
    /// What the copy cost with which each mapping was made.
    costs: PerMapping<Cost>,
    /// Advice must hold for every run of a directive.
    items: BTreeMap<Key, Item>,
    /// A kernel that goes astray may have meant to read what it did not.
    has_seen_a_fault: bool,
}

#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Key {
    site: usize,
    name: Rc<str>,
}

struct Item {
    clause: Clause,
    device: i64,
    runs: u64,
    unread_runs: u64,
    was_written: bool,
    cost: Cost,
}

impl UnreadInput {
    pub fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) if process.ledger.accesses_on(step.device) == Known::Seen => {
                self.has_seen_a_fault |= !step.touches.is_empty();
                for change in &step.changes {
                    self.follow(step, change);
                }
            }
            Event::Finished if process.exited && !self.has_seen_a_fault => {
                for item in self.items.values().filter(|it| it.runs == it.unread_runs) {
                    item.cost
                        .report_all(findings, &item.clause, item.device, item.runs, || {
                            describe(item)
                        });
                }
            }
            _ => {}
        }
    }

    fn follow(&mut self, step: &Step, change: &Change) {
        let mapping = &change.mapping;
        let origin = mapping.origin();
        if !is_plain_input(origin) {
            return;
        }
        let key = Key {
            site: origin.site().id,
            name: origin.item().label.clone(),
        };
        let item = self.items.entry(key).or_insert_with(|| Item {
            clause: origin.clone(),
            device: step.device,
            runs: 0,
            unread_runs: 0,
            was_written: false,
            cost: Cost::default(),
        });
        if change.action == Action::Created {
            item.runs += 1;
            self.costs.insert(mapping.id, Cost::of(step, change));
        } else if change.action == Action::Removed
            && let Some(cost) = self.costs.remove(mapping.id)
            && let Some(usage) = &change.usage
            && (step.is_launch() || step.launches_before > mapping.launches_before)
            && is_needless(usage, step, origin)
        {
            item.unread_runs += 1;
            item.was_written |= usage.wrote;
            item.cost = item.cost + cost;
        }
    }
}

fn is_plain_input(clause: &Clause) -> bool {
    let map = clause.map();
    clause.has(Flags::TO)
        && clause.item().expression.is_some()
        && map.entry.span().len() >= SMALLEST
        && !map.entry.is_inline_member()
        && !clause.item().is_pointer
        && map.component.is_none()
        && !map.combined
}

fn is_needless(usage: &Usage, removal: &Step, origin: &Clause) -> bool {
    let is_one_clause = removal.is_launch() && removal.site().id == origin.site().id;
    !usage.lent && !usage.needs_input(is_one_clause)
}

fn describe(item: &Item) -> Finding {
    let name = item.clause.label();
    let deed = if item.was_written {
        "reads what was copied"
    } else {
        "touches it"
    };
    Finding::new(
        format!("`{name}` is copied to the device, but no kernel {deed}"),
        "send it only where a kernel reads it",
    )
    .mended_by(Remedy::tighten(&item.clause))
}
