//! What each directive copied of each variable.

use crate::analysis::replay::{Analysis, Change, Event, Item, PerItem, Process, Site, Step};
use crate::analysis::traffic::Traffic;
use crate::input::place::Place;
use omplens_core::model::Action;
use omplens_core::trace::{Memcpy, Record};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Default, Serialize)]
pub struct Transfer {
    #[serde(flatten)]
    pub place: Place,
    pub subject: String,
    #[serde(flatten)]
    pub totals: Totals,
    /// The same for its pointers and descriptors, which `totals` leaves out.
    pub pointers: Totals,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    pub allocations: u64,
    pub removals: u64,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// Its share, by bytes, of the time that the directive's maps were measured to take.
    pub nanoseconds: u64,
    /// The allocations and copies that `nanoseconds` leaves out.
    pub unmeasured: u64,
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.allocations += other.allocations;
        self.removals += other.removals;
        self.unmeasured += other.unmeasured;
        self.traffic += other.traffic;
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
    }

    fn taking(nanoseconds: Option<u64>) -> Self {
        Self {
            nanoseconds: nanoseconds.unwrap_or(0),
            unmeasured: nanoseconds.is_none().into(),
            ..Self::default()
        }
    }

    fn of(step: &Step, change: &Change) -> Option<Self> {
        let time = || step.time_for(change);
        match change.action {
            Action::Created => Some(Self {
                allocations: 1,
                ..Self::taking(time())
            }),
            Action::Removed => Some(Self {
                removals: 1,
                ..Self::default()
            }),
            Action::CopiedIn | Action::CopiedOut => Some(Self {
                traffic: Traffic::of(change),
                ..Self::taking(time())
            }),
            _ => None,
        }
    }
}

/// Adds up the same directive and variable, and puts the most bytes first.
pub fn merged(transfers: Vec<Transfer>) -> Vec<Transfer> {
    let mut distinct: BTreeMap<_, Transfer> = BTreeMap::new();
    for transfer in transfers {
        let key = (transfer.place.key(), transfer.subject.clone());
        distinct
            .entry(key)
            .and_modify(|known| {
                known.totals.add(transfer.totals);
                known.pointers.add(transfer.pointers);
            })
            .or_insert(transfer);
    }
    let mut transfers: Vec<Transfer> = distinct.into_values().collect();
    transfers.sort_by_key(|transfer| std::cmp::Reverse(transfer.totals.traffic.bytes()));
    transfers
}

#[derive(Default)]
pub struct Transfers(PerItem<Transfer>);

impl Transfers {
    fn of(&mut self, site: &Site, item: &Item) -> &mut Transfer {
        self.0.get_or_insert_with(item.id, || Transfer {
            place: site.place.clone(),
            subject: item.label.to_string(),
            ..Transfer::default()
        })
    }

    fn add_change(&mut self, step: &Step, change: &Change) {
        let Some(totals) = Totals::of(step, change) else {
            return;
        };
        let transfer = self.of(step.site(), change.clause.item());
        if change.is_pointer() {
            transfer.pointers.add(totals);
        } else {
            transfer.totals.add(totals);
        }
    }

    fn add_memcpy(&mut self, process: &Process, copy: &Memcpy) {
        let site = process.catalog.call_site(copy.code);
        let subject = process.catalog.stand_in_item(&site, copy.routine());
        let traffic = Traffic::of_memcpy(process, copy);
        if traffic.copies() > 0 {
            let totals = Totals {
                traffic,
                ..Totals::taking(Some(copy.took))
            };
            self.of(&site, &subject).totals.add(totals);
        }
    }
}

impl Analysis for Transfers {
    type Output = Vec<Transfer>;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Step(step) => {
                for change in &step.changes {
                    self.add_change(step, change);
                }
            }
            Event::Record(Record::Memcpy(copy)) => self.add_memcpy(process, copy),
            _ => {}
        }
    }

    fn output(self) -> Vec<Transfer> {
        self.0.into_values().collect()
    }
}
