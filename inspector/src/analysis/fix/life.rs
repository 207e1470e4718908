//! What happened to one mapping, and which hazards that means for the items that had a part in it.

use crate::analysis::remedy::hazards::Hazard;
use crate::analysis::replay::{Change, ItemId, Step};
use omplens_core::map::Flags;
use omplens_core::trace::{DifferenceKind, Usage};
use std::collections::BTreeSet;

/// What an item did with a mapping. What that means is known only when the mapping ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Made,
    Sent,
    Fetched,
    Found,
    Released,
    /// Its `from` copied nothing, because the mapping stayed.
    AskedToFetch,
}

#[derive(Default)]
pub struct Life {
    pub roles: Vec<(ItemId, Role)>,
    /// Those that hold for every item.
    pub hazards: BTreeSet<Hazard>,
    pub count: u64,
    /// A kernel's own map made it, and ends it.
    pub is_for_one_launch: bool,
    pub is_host_as_at_start: bool,
    pub has_lost_results: bool,
    pub usage_at_exit: Option<Box<Usage>>,
    /// The hash of the host's change that the latest plain `to` would have sent with `always`.
    sendable_change: Option<u64>,
    /// The item whose `from` last copied nothing, unless a kernel has followed.
    last_fetch: Option<ItemId>,
}

impl Life {
    pub fn add(&mut self, item: ItemId, role: Role) {
        if !self.roles.contains(&(item, role)) {
            self.roles.push((item, role));
        }
        if role == Role::AskedToFetch {
            self.last_fetch = Some(item);
        }
    }

    pub fn note_found(&mut self, step: &Step, change: &Change) {
        let clause = &change.clause;
        if step.is_launch() {
            self.last_fetch = None;
        }
        let Some(newer) = change.difference(DifferenceKind::HostNewer) else {
            return;
        };
        if clause.has(Flags::TO) && !clause.has(Flags::FROM | Flags::IMPLICIT) {
            self.sendable_change = newer.hash;
        } else if step.is_launch() && newer.hash != self.sendable_change {
            self.hazards.insert(Hazard::HostChangesItAgain);
        }
    }

    /// `usage` is missing if not every access was seen.
    pub fn hazards_of(&self, item: ItemId, role: Role, usage: Option<&Usage>) -> Vec<Hazard> {
        let mut conditions = usage.map_or(Vec::new(), |it| self.conditions_by_usage(role, it));
        if role == Role::Made {
            let has_its_values = self.is_for_one_launch || self.is_host_as_at_start;
            conditions.push((!has_its_values, Hazard::HostMaySetItLater));
            conditions.push((self.has_lost_results, Hazard::ResultsAreLost));
        } else if role == Role::AskedToFetch {
            let askers = self.roles.iter().filter(|(_, other)| *other == role);
            let is_the_last = askers.count() == 1 && self.last_fetch == Some(item);
            conditions.push((!is_the_last, Hazard::IsNotTheLastFetch));
        }
        let mut hazards = holding(conditions);
        hazards.extend(&self.hazards);
        hazards
    }

    /// For a clause that a `declare target` variable does not have yet.
    pub fn hazards_of_variable(&self, usage: Option<&Usage>) -> Vec<Hazard> {
        let mut hazards = Vec::from_iter(self.hazards.iter().copied());
        // Each kernel that reads a change gets a clause of its own.
        hazards.retain(|it| *it != Hazard::HostChangesItAgain);
        if let Some(usage) = usage {
            hazards.extend(holding(vec![
                (usage.wrote, Hazard::KernelsWriteIt),
                (usage.host_changed, Hazard::HostIsNewer),
                (usage.returned_input, Hazard::IsFetchedUnchanged),
            ]));
        }
        hazards
    }

    fn conditions_by_usage(&self, role: Role, usage: &Usage) -> Vec<(bool, Hazard)> {
        let is_result = usage.writer.is_some() || usage.returned_results;
        match role {
            Role::Sent => vec![
                (
                    usage.needs_input(self.is_for_one_launch),
                    Hazard::NeedsCopyIn,
                ),
                (usage.returned_input, Hazard::ReturnsInput),
            ],
            Role::Fetched => vec![(usage.wrote || usage.returned_unset, Hazard::NeedsCopyOut)],
            Role::Found => vec![
                (usage.wrote, Hazard::KernelsWriteIt),
                (usage.returned_input, Hazard::IsFetchedUnchanged),
            ],
            Role::Released | Role::AskedToFetch => vec![
                (usage.left_unset, Hazard::HasUnsetBytes),
                (usage.wrote && !is_result, Hazard::IsScratch),
                (!usage.wrote, Hazard::KernelsOnlyReadIt),
                (usage.host_changed, Hazard::HostIsNewer),
            ],
            Role::Made => vec![
                (usage.left_unset, Hazard::HasUnsetBytes),
                (usage.host_changed, Hazard::HostIsNewer),
            ],
        }
    }
}

fn holding(conditions: Vec<(bool, Hazard)>) -> Vec<Hazard> {
    let holding = conditions.into_iter().filter(|(holds, _)| *holds);
    holding.map(|(_, hazard)| hazard).collect()
}
