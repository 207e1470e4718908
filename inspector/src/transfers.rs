//! What each directive copied of each variable.

use crate::place::Place;
use crate::replay::{Analysis, Event, Process};
use omplens_core::table::Action;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, Default, Serialize)]
pub struct Transfer {
    #[serde(flatten)]
    pub place: Place,
    pub subject: String,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    pub allocations: u64,
    pub removals: u64,
    pub copies_to_device: u64,
    pub bytes_to_device: u64,
    pub copies_from_device: u64,
    pub bytes_from_device: u64,
    /// Its share, by bytes, of the directive's measured time; for a launch, that includes the kernel.
    pub nanoseconds: u64,
}

impl Totals {
    pub fn bytes(&self) -> u64 {
        self.bytes_to_device.saturating_add(self.bytes_from_device)
    }

    fn add(&mut self, other: Self) {
        self.allocations += other.allocations;
        self.removals += other.removals;
        self.copies_to_device += other.copies_to_device;
        self.copies_from_device += other.copies_from_device;
        self.bytes_to_device = self.bytes_to_device.saturating_add(other.bytes_to_device);
        self.bytes_from_device = self
            .bytes_from_device
            .saturating_add(other.bytes_from_device);
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
    }

    fn copy(to_device: bool, bytes: u64, nanoseconds: u64) -> Self {
        match to_device {
            true => Self {
                copies_to_device: 1,
                bytes_to_device: bytes,
                nanoseconds,
                ..Self::default()
            },
            false => Self {
                copies_from_device: 1,
                bytes_from_device: bytes,
                nanoseconds,
                ..Self::default()
            },
        }
    }
}

/// Adds up the same directive and variable, and puts the most bytes first.
pub fn merged(transfers: impl IntoIterator<Item = Transfer>) -> Vec<Transfer> {
    let mut distinct = BTreeMap::new();
    for Transfer {
        place,
        subject,
        totals,
    } in transfers
    {
        let empty = Transfer {
            place: place.clone(),
            subject: subject.clone(),
            totals: Totals::default(),
        };
        distinct
            .entry((place.to_string(), subject))
            .or_insert(empty)
            .totals
            .add(totals);
    }
    let mut transfers: Vec<Transfer> = distinct.into_values().collect();
    transfers.sort_by_key(|transfer| std::cmp::Reverse(transfer.totals.bytes()));
    transfers
}

#[derive(Default)]
pub struct Transfers(FxHashMap<(usize, Rc<str>), Transfer>);

impl Transfers {
    fn add(&mut self, site: &crate::replay::Site, subject: &Rc<str>, totals: Totals) {
        let empty = || Transfer {
            place: site.place.clone(),
            subject: subject.to_string(),
            totals: Totals::default(),
        };
        self.0
            .entry((site.id, subject.clone()))
            .or_insert_with(empty)
            .totals
            .add(totals);
    }
}

impl Analysis for Transfers {
    type Output = Vec<Transfer>;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Step(step) => {
                for change in &step.changes {
                    let totals = match change.action {
                        Action::Created => Totals {
                            allocations: 1,
                            nanoseconds: step.time_for(change),
                            ..Totals::default()
                        },
                        Action::Removed => Totals {
                            removals: 1,
                            ..Totals::default()
                        },
                        _ if change.is_copy() => Totals::copy(
                            change.action == Action::CopiedIn,
                            change.span.len(),
                            step.time_for(change),
                        ),
                        _ => continue,
                    };
                    self.add(step.site(), &change.clause.item().label, totals);
                }
            }
            Event::Record(omplens_core::trace::Record::Memcpy(copy)) => {
                let (site, subject) = (
                    process.catalog.call_site(copy.code),
                    "omp_target_memcpy".into(),
                );
                for (device, to_device) in [(copy.to_device, true), (copy.from_device, false)] {
                    if process.offloads_to(device.into()) {
                        self.add(
                            &site,
                            &subject,
                            Totals::copy(to_device, copy.size, copy.took),
                        );
                    }
                }
            }
            _ => {}
        }
    }

    fn output(self) -> Vec<Transfer> {
        self.0.into_values().collect()
    }
}
