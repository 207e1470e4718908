//! A mapping outlives the program.

use super::wording::count_history;
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Event, Process};
use crate::text::{bytes, counted};
use omplens_core::map::Flags;
use omplens_core::table::Slot;
use std::collections::{BTreeMap, BTreeSet};

pub static RULE: Rule = Rule {
    name: "leak",
    manual: include_str!("manual/leak.md"),
    needs_deep: false,
    needs_history: true,
    new: || Box::<Leak>::default(),
};

/// A leak grows if it gained mappings between this many different kernels, up to the run's last quarter.
const GROWTH_STEPS: usize = 8;

#[derive(Default)]
struct Leak;

impl Check for Leak {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        if !matches!(event, Event::Finished) || !process.exited || !process.history_is_whole {
            return;
        }
        let mut by_clause: BTreeMap<_, Vec<Slot>> = BTreeMap::new();
        // A single struct behind a mapper stays in every program that has one, and costs next to nothing.
        let is_single_struct = |slot: Slot| {
            process.is_kept_by_runtime(slot) && !process.origin(slot).clause.has(Flags::IMPLICIT)
        };
        for slot in process
            .table
            .live()
            .filter(|slot| !process.table[*slot].permanent && !is_single_struct(*slot))
        {
            let clause = &process.origin(slot).clause;
            by_clause
                .entry((clause.site().id, clause.label(), process.table[slot].device))
                .or_default()
                .push(slot);
        }
        for ((.., device), slots) in by_clause {
            let moments: BTreeSet<u64> = slots
                .iter()
                .map(|slot| process.origin(*slot).launches_before)
                .collect();
            let grows = moments.len() >= GROWTH_STEPS
                && moments
                    .last()
                    .is_some_and(|last| *last >= process.launches(device) / 4 * 3);
            let severity = if grows {
                Severity::Warning
            } else {
                Severity::Note
            };
            for _ in &slots {
                findings.report(severity, process.origin(slots[0]).clause.on(device), || {
                    describe(process, &slots, grows)
                });
            }
        }
    }
}

fn describe(process: &Process, slots: &[Slot], grows: bool) -> Finding {
    let (clause, first) = (&process.origin(slots[0]).clause, &process.table[slots[0]]);
    let total = bytes(slots.iter().fold(0, |total: u64, slot| {
        total.saturating_add(process.table[*slot].span.len())
    }));
    let message = match slots.len() as u64 {
        1 => format!(
            "`{}` ({total}) is still mapped at exit, with a count of {}",
            clause.label(),
            first.count()
        ),
        count if grows => format!(
            "mappings of `{}` keep piling up: {count}, with {total}, are left at exit",
            clause.label()
        ),
        count => {
            format!(
                "{} of `{}`, with {total}, are left at exit",
                counted(count, "mapping"),
                clause.label()
            )
        }
    };
    let finding = match process.is_kept_by_runtime(slots[0]) {
        true => Finding::new(message, format!("add `#pragma omp target exit data map(delete: {})` after its last use", clause.text()))
            .note("the code is valid: the runtime, up to LLVM 22 at least, never releases what it maps through a mapper"),
        false => Finding::new(message, format!("give each entry a `#pragma omp target exit data map(release: {})`", clause.text())),
    };
    finding.maybe_note(count_history(process, first.device, first.span))
}
