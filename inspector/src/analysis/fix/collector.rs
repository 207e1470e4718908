//! Follows every mapping of a process, and gathers the hazards of the items that name it.
//!
//! It knows only the runs in the trace. What the ledger has as unobserved in them is a hazard too.

use super::life::{Life, Role};
use crate::analysis::remedy::hazards::{Hazard, Hazards};
use crate::analysis::replay::{
    Analysis, Change, Clause, Event, Known, Mapping, PerItem, Process, Step, Topic,
};
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping, Tenure};
use omplens_core::regions::RegionMap;
use omplens_core::trace::{DifferenceKind, Record, Usage};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

struct Item {
    clause: Clause,
    hazards: BTreeSet<Hazard>,
}

#[derive(Default)]
pub struct Collector {
    hazards: Hazards,
    /// By their ids.
    known_sites: FxHashSet<usize>,
    items: PerItem<Item>,
    lives: PerMapping<Life>,
    /// The host's bytes whose mapping ended with results on the device.
    lost: RegionMap<()>,
}

impl Analysis for Collector {
    type Output = Hazards;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Step(step) => {
                self.note_site(process, step);
                if process.ledger.knows(Topic::Bytes) == Known::Seen {
                    self.follow_step(process, step);
                }
            }

            Event::Record(Record::Freed(freed)) => {
                self.lost.remove_overlapping(freed.span);
                for mapping in process.overlapping_on_any_device(freed.span) {
                    self.add(mapping, Hazard::HostFreesIt);
                }
            }
            Event::DifferenceAtExit {
                mapping,
                difference,
                ..
            } if difference.kind == DifferenceKind::DeviceNewer => {
                self.lives.at(mapping.id).has_lost_results = true;
            }
            Event::UsageAtExit { mapping, usage } => {
                self.lives.at(mapping.id).usage_at_exit = Some(Box::new((*usage).clone()));
            }
            Event::Permanent {
                action: Action::Removed,
                mapping,
            } => self.end_outside_a_construct(process, mapping),
            Event::Finished => self.finish(process),
            _ => {}
        }
    }

    fn output(mut self) -> Hazards {
        for Item { clause, hazards } in self.items.into_values() {
            for hazard in hazards {
                self.hazards
                    .add(&clause.site().place, Some(clause.label()), hazard);
            }
        }
        self.hazards
    }
}

impl Collector {
    fn add(&mut self, mapping: &Mapping, hazard: Hazard) {
        self.lives.at(mapping.id).hazards.insert(hazard);
    }

    fn note_site(&mut self, process: &Process, step: &Step) {
        let site = step.site();
        if !self.known_sites.insert(site.id) {
            return;
        }
        if process.ledger.knows(Topic::Bytes) == Known::Unknown {
            self.hazards.add(&site.place, None, Hazard::NotCompared);
            self.hazards.add(&site.place, None, Hazard::NotSanitized);
        }
        // Its items have no names, so their needs cannot be joined with anyone's.
        if site.place.file.is_none() {
            self.hazards.add(&site.place, None, Hazard::NotObserved);
        }
        // A header's name can be an array for one includer, and a pointer or a scalar for another.
        for clause in step.clauses.iter().filter(|it| it.has(Flags::IMPLICIT)) {
            if !clause.entry().is_mapped() || clause.entry().span().is_empty() {
                let label = Some(clause.label());
                self.hazards.add(&site.place, label, Hazard::SharesObject);
            }
        }
        if site.nowait {
            self.hazards.add(&site.place, None, Hazard::IsDeferred);
        }
    }

    fn follow_step(&mut self, process: &Process, step: &Step) {
        for unsent in &step.unsent {
            if unsent.difference.kind == DifferenceKind::UnsentPointer {
                self.add(&unsent.variable, Hazard::HoldsPointer);
            }
        }
        for change in &step.changes {
            if change.action == Action::Attached && !change.mapping.is_pointer() {
                self.add(&change.mapping, Hazard::HoldsPointer);
            } else if !change.is_pointer() {
                self.follow(process, step, change);
            }
            if change.action == Action::Removed {
                self.end(process, &change.mapping, change.usage.as_deref());
            }
        }
    }

    fn follow(&mut self, process: &Process, step: &Step, change: &Change) {
        let is_of_block = matches!(
            change.action,
            Action::Created | Action::Released | Action::Removed
        );
        if is_of_block {
            for member in change.clause.members() {
                self.follow_item(process, step, change, &member);
            }
        }
        self.follow_item(process, step, change, &change.clause);

        let span = change.mapping.span;
        let life = self.lives.at(change.mapping.id);
        life.count = change.count;
        if step.site().nowait {
            life.hazards.insert(Hazard::IsDeferred);
        }
        match change.action {
            Action::Created => {
                life.is_for_one_launch = step.is_launch();
                life.has_lost_results = self.lost.overlapping(span).next().is_some();
            }
            Action::Found | Action::Overlapped => life.note_found(step, change),
            Action::Removed => {
                life.is_host_as_at_start = step.as_at_start.iter().any(|it| it.overlaps(span));
                let is_unknown = process.ledger.lost_sight_of(&change.mapping);
                if is_unknown || change.difference(DifferenceKind::DeviceNewer).is_some() {
                    life.has_lost_results = true;
                    self.lost.insert(span, ());
                }
            }
            _ => {}
        }
    }

    fn follow_item(&mut self, process: &Process, step: &Step, change: &Change, clause: &Clause) {
        let id = clause.item().id;
        let Item { hazards, .. } = self.items.get_or_insert_with(id, || Item {
            clause: clause.clone(),
            hazards: BTreeSet::new(),
        });
        let life = self.lives.at(change.mapping.id);
        let may_have_changed = |life: &Life| {
            let span = clause.entry().span();
            let is_intact = step.intact.iter().any(|it| it.covers(span));
            life.hazards.contains(&Hazard::HostFreesIt) || !(is_intact || life.is_for_one_launch)
        };
        let asks_to_fetch = clause.has(Flags::FROM) && !clause.has(Flags::IMPLICIT);
        match change.action {
            Action::Created => life.add(id, Role::Made),
            Action::CopiedIn => life.add(id, Role::Sent),
            Action::CopiedOut => {
                // Then the copy puts back what the host has overwritten.
                if may_have_changed(life) {
                    hazards.insert(Hazard::NeedsCopyOut);
                }
                life.add(id, Role::Fetched);
            }
            Action::Found | Action::Overlapped => {
                life.add(id, Role::Found);
                if change.difference(DifferenceKind::HostNewer).is_some() {
                    hazards.insert(Hazard::HostIsNewer);
                }
                if !change.mapping.span.covers(clause.entry().span()) {
                    hazards.insert(Hazard::SharesObject);
                }
            }
            Action::Released | Action::Removed => {
                let are_accesses_seen = process.ledger.accesses_on(step.device) == Known::Seen;
                if are_accesses_seen && !step.is_launch() && may_have_changed(life) {
                    hazards.insert(Hazard::HostIsNewer);
                }
                let stays = change.action == Action::Released;
                if !stays && clause.has(Flags::DELETE) && life.count > 1 {
                    hazards.insert(Hazard::HasOtherReferences);
                }
                let role = if stays && asks_to_fetch {
                    Role::AskedToFetch
                } else {
                    Role::Released
                };
                life.add(id, role);
            }
            Action::Attached => {}
        }
    }

    fn finish(&mut self, process: &Process) {
        for mapping in process.live() {
            self.end_outside_a_construct(process, mapping);
        }
        if !process.ledger.is_whole() {
            for item in self.items.values_mut() {
                item.hazards.insert(Hazard::NotObserved);
            }
        }
    }

    fn end_outside_a_construct(&mut self, process: &Process, mapping: &Mapping) {
        // A plain trace follows no mapping, and may leave millions.
        if mapping.tenure != Tenure::Global && self.lives.get(mapping.id).is_none() {
            return;
        }
        let usage = self.lives.at(mapping.id).usage_at_exit.take();
        self.end(process, mapping, usage.as_deref());
    }

    fn end(&mut self, process: &Process, mapping: &Mapping, usage: Option<&Usage>) {
        let Some(mut life) = self.lives.remove(mapping.id) else {
            return;
        };
        let ledger = &process.ledger;
        let usage = usage.filter(|it| !it.lent && ledger.is_whole());
        if ledger.lost_sight_of(mapping) {
            life.hazards.insert(Hazard::NotObserved);
        }
        if ledger.accesses_on(mapping.device) != Known::Seen {
            life.hazards.insert(Hazard::NotSanitized);
        } else if usage.is_none() {
            life.hazards.insert(Hazard::NotObserved);
        }
        for (id, role) in &life.roles {
            if let Some(item) = self.items.get_mut(*id) {
                item.hazards.extend(life.hazards_of(*id, *role, usage));
            }
        }
        if mapping.tenure == Tenure::Global {
            for hazard in life.hazards_of_variable(usage) {
                self.hazards.add_for_variable(mapping.label(), hazard);
            }
        }
    }
}
