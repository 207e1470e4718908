//! What the runs of each list item show about the edits that would break them.

use crate::analysis::replay::{
    Analysis, Change, Clause, Event, ItemId, Mapping, PerItem, Process, Step,
};
use crate::input::place::Place;
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping};
use omplens_core::trace::{DifferenceKind, Record, Usage};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Something that one run of an item is enough to establish.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Hazard {
    /// It ran without `--deep`.
    NotCompared,
    /// What kernels did with it is not known.
    NotChecked,
    NeedsCopyIn,
    NeedsCopyOut,
    /// Bytes went back as they came, so they must be sent while they are fetched.
    ReturnsInput,
    /// Kernels may have written to it since its last copy.
    DeviceIsNewer,
    /// The host may have changed or freed it since its last copy.
    HostIsNewer,
    HasUnsetBytes,
    IsScratch,
    /// Its `delete` took other references with it.
    HasOtherReferences,
    /// Another mapping holds part of the same object.
    SharesObject,
}

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
struct Key {
    file: Option<PathBuf>,
    line: Option<u32>,
    /// `None` for all of the directive's items.
    label: Option<String>,
    hazard: Hazard,
}

/// By source line, so that they join ranks, template instances and a region's two ends.
#[derive(Default)]
pub struct Hazards(BTreeSet<Key>);

impl Hazards {
    pub fn add(&mut self, place: &Place, label: Option<&str>, hazard: Hazard) {
        self.0.insert(key(place, label, hazard));
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn has(&self, place: &Place, label: &str, hazard: Hazard) -> bool {
        self.0.contains(&key(place, Some(label), hazard))
            || self.0.contains(&key(place, None, hazard))
    }
}

fn key(place: &Place, label: Option<&str>, hazard: Hazard) -> Key {
    Key {
        file: place.path(),
        line: place.line,
        label: label.map(String::from),
        hazard,
    }
}

struct Item {
    clause: Clause,
    hazards: BTreeSet<Hazard>,
}

/// What an item did with a mapping. What that means is known only when the mapping ends.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Sent,
    Fetched,
    /// It found the mapping after kernels that no copy had followed.
    FoundAfterKernels,
    Released,
}

#[derive(Default)]
struct Followed {
    roles: Vec<(ItemId, Role)>,
    /// The kernels that had begun when both sides were last made equal.
    launches_when_copied: u64,
    /// The same, had this item's `from` copied.
    would_have_fetched: Option<(ItemId, u64)>,
    count: u64,
    was_freed: bool,
    device_changed_it: bool,
    /// A kernel's own map made it, and ends it.
    is_for_one_launch: bool,
}

#[derive(Default)]
pub struct Collector {
    hazards: Hazards,
    /// By the site's id: whether its lack of evidence has been noted.
    known_sites: Vec<bool>,
    items: PerItem<Item>,
    mappings: PerMapping<Followed>,
}

impl Analysis for Collector {
    type Output = Hazards;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Step(step) if !process.header.deep || step.is_dry => self.note_blind(step),
            Event::Step(step) => {
                for change in step.changes.iter().filter(|it| !it.is_pointer()) {
                    self.follow(process, step, change);
                }
            }
            Event::Record(Record::Freed(freed)) => {
                for mapping in process.overlapping_on_any_device(freed.span) {
                    self.mappings.at(mapping.id).was_freed = true;
                }
            }
            Event::DifferenceAtExit {
                mapping,
                difference,
                ..
            } if difference.kind == DifferenceKind::DeviceNewer => {
                self.mappings.at(mapping.id).device_changed_it = true;
            }
            Event::UsageAtExit { mapping, usage } => self.end(process, mapping, Some(usage)),
            Event::Finished => {
                for mapping in process.live() {
                    self.end(process, mapping, None);
                }
            }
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
    fn note_blind(&mut self, step: &Step) {
        let site = step.site();
        if self.known_sites.len() <= site.id {
            self.known_sites.resize(site.id + 1, false);
        }
        if !std::mem::replace(&mut self.known_sites[site.id], true) {
            self.hazards.add(&site.place, None, Hazard::NotCompared);
            self.hazards.add(&site.place, None, Hazard::NotChecked);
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

        let followed = self.mappings.at(change.mapping.id);
        followed.count = change.count;
        if change.action == Action::Removed {
            followed.device_changed_it = change.difference(DifferenceKind::DeviceNewer).is_some();
            self.end(process, &change.mapping, change.usage.as_deref());
        }
    }

    fn follow_item(&mut self, process: &Process, step: &Step, change: &Change, clause: &Clause) {
        let id = clause.item().id;
        let Item { hazards, .. } = self.items.get_or_insert_with(id, || Item {
            clause: clause.clone(),
            hazards: BTreeSet::new(),
        });
        let followed = self.mappings.at(change.mapping.id);
        let launches_after = step.launches_before + u64::from(step.is_launch());
        let is_whole = change.span.covers(change.mapping.span);
        let may_have_changed = |followed: &Followed| {
            let is_intact = step
                .intact
                .iter()
                .any(|it| it.covers(clause.entry().span()));
            followed.was_freed || !(is_intact || followed.is_for_one_launch)
        };
        match change.action {
            Action::Created => {
                followed.launches_when_copied = step.launches_before;
                followed.is_for_one_launch = step.is_launch();
            }
            Action::CopiedIn => {
                if is_whole {
                    followed.launches_when_copied = step.launches_before;
                }
                followed.add(id, Role::Sent);
            }
            Action::CopiedOut => {
                if is_whole {
                    followed.launches_when_copied = launches_after;
                }
                // Then the copy puts back what the host has overwritten.
                if may_have_changed(followed) {
                    hazards.insert(Hazard::NeedsCopyOut);
                }
                followed.add(id, Role::Fetched);
            }
            Action::Found | Action::Overlapped => {
                followed.note_found(id, step, clause);
                if change.difference(DifferenceKind::HostNewer).is_some() {
                    hazards.insert(Hazard::HostIsNewer);
                }
                if !change.mapping.span.covers(clause.entry().span()) {
                    hazards.insert(Hazard::SharesObject);
                }
            }
            Action::Released | Action::Removed => {
                let is_checked = process.is_checked(step.device);
                if is_checked && !step.is_launch() && may_have_changed(followed) {
                    hazards.insert(Hazard::HostIsNewer);
                }
                if change.action == Action::Removed
                    && clause.has(Flags::DELETE)
                    && followed.count > 1
                {
                    hazards.insert(Hazard::HasOtherReferences);
                }
                followed.add(id, Role::Released);
            }
            Action::Attached => {}
        }
    }

    fn end(&mut self, process: &Process, mapping: &Mapping, usage: Option<&Usage>) {
        let Some(followed) = self.mappings.remove(mapping.id) else {
            return;
        };
        let usage = usage.filter(|it| !it.lent && process.history_is_whole);
        for (id, role) in &followed.roles {
            let Some(Item { hazards, .. }) = self.items.get_mut(*id) else {
                continue;
            };
            match usage {
                Some(usage) => hazards.extend(followed.hazards_of(*role, usage)),
                None => hazards.extend(followed.unchecked_hazards_of(*role)),
            }
        }
    }
}

impl Followed {
    fn add(&mut self, item: ItemId, role: Role) {
        if !self.roles.contains(&(item, role)) {
            self.roles.push((item, role));
        }
    }

    fn note_found(&mut self, item: ItemId, step: &Step, clause: &Clause) {
        let is_level = step.launches_before == self.launches_when_copied
            || self.would_have_fetched == Some((item, step.launches_before));
        if !is_level {
            self.add(item, Role::FoundAfterKernels);
        }
        if step.is_launch() && clause.has(Flags::FROM) && !clause.has(Flags::IMPLICIT) {
            self.would_have_fetched = Some((item, step.launches_before + 1));
        }
        // A variable that no count holds is never released.
        if step.is_launch() {
            self.add(item, Role::Released);
        }
    }

    fn hazards_of(&self, role: Role, usage: &Usage) -> Vec<Hazard> {
        // Bytes that go back as they came must be sent, unless the same clause stops fetching them.
        let passes_through = usage.returned_input && (usage.wrote || !self.is_for_one_launch);
        let is_result = usage.writer.is_some() || usage.returned_results;
        let conditions = match role {
            Role::Sent => vec![
                (usage.read_input || passes_through, Hazard::NeedsCopyIn),
                (usage.returned_input, Hazard::ReturnsInput),
            ],
            Role::Fetched => vec![(usage.wrote || usage.returned_unset, Hazard::NeedsCopyOut)],
            Role::FoundAfterKernels => vec![(usage.wrote, Hazard::DeviceIsNewer)],
            Role::Released => vec![
                (usage.left_unset, Hazard::HasUnsetBytes),
                (usage.wrote && !is_result, Hazard::IsScratch),
            ],
        };
        let holding = conditions.into_iter().filter(|(holds, _)| *holds);
        holding.map(|(_, hazard)| hazard).collect()
    }

    fn unchecked_hazards_of(&self, role: Role) -> Vec<Hazard> {
        let was_fetched = self.roles.iter().any(|(_, role)| *role == Role::Fetched);
        if role == Role::FoundAfterKernels && (was_fetched || self.device_changed_it) {
            return vec![Hazard::NotChecked, Hazard::DeviceIsNewer];
        }
        vec![Hazard::NotChecked]
    }
}
