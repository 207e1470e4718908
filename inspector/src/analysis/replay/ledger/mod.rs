//! The one account of what a trace covers and what it does not. The rules, the verdict, the
//! report's limits and `fix` all read it.
//!
//! It has three parts. `Coverage` says how each kind of fact is known. A `Gap` is a part of the run
//! in which a fault could have left no sign, and makes the run unchecked. A limit is a lesser loss,
//! which the report only names.

mod coverage;
mod gaps;
mod limits;
mod threads;
mod unchecked_code;
mod untyped;

pub use coverage::Coverage;
pub use gaps::{Gap, Venue};

use super::clause::Site;
use super::known::{Known, Topic};
use super::mapping::Mapping;
use super::step::{BlindSpot, Change, Step};
use crate::input::place::{Place, file_name};
use gaps::Gaps;
use limits::Limits;
use omplens_core::model::Tenure;
use omplens_core::trace::{Asked, Blindness, Header, HostObstacle, Record};
use std::collections::BTreeSet;
use std::rc::Rc;
use threads::Threads;
use unchecked_code::UncheckedCode;
use untyped::Untyped;

pub struct Ledger {
    program: String,
    coverage: Coverage,
    /// Those whose blocks `--sanitize` places, and whose kernels it checks.
    checked_devices: Vec<i64>,
    realigned_devices: Vec<i64>,
    /// Every kernel should have been checked.
    are_checks_due: bool,
    gaps: Gaps,
    limits: Limits,
    unchecked_code: UncheckedCode,
    threads: Threads,
    untyped: Untyped,
    notices: BTreeSet<String>,
}

/// A ledger at the end of its trace.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub gaps: Vec<Gap>,
    /// What the rules could not judge.
    pub limits: Vec<String>,
    /// What limits the replay itself, and so every command.
    pub notices: BTreeSet<String>,
}

/// What its readers ask.
impl Ledger {
    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    pub fn knows(&self, topic: Topic) -> Known {
        self.coverage.of(topic)
    }

    /// How it is known which of a device's bytes its kernels read and wrote.
    pub fn accesses_on(&self, device: i64) -> Known {
        if self.checked_devices.contains(&device) {
            Known::Seen
        } else {
            self.knows(Topic::Bytes).min(Known::Inferred)
        }
    }

    /// How it is known whether the host read a mapping's outdated bytes.
    pub fn host_accesses_to(&self, mapping: &Mapping) -> Known {
        let is_marked = Known::seen_if(self.accesses_on(mapping.device) == Known::Seen);
        self.knows(Topic::Host)
            .min(is_marked)
            .min(Known::seen_unless(self.lost_sight_of(mapping)))
    }

    pub fn checks_races(&self) -> bool {
        self.threads.checks_races()
    }

    /// Whether no construct is missing.
    pub fn is_whole(&self) -> bool {
        self.coverage.of_all(&[Topic::Table, Topic::Sequence]) == Known::Seen
    }

    /// Whether observing it has stopped at some time.
    pub fn lost_sight_of(&self, mapping: &Mapping) -> bool {
        mapping.has_blind_spot.get()
    }
}

/// What the replay enters.
impl Ledger {
    pub(super) fn new(header: &Header) -> Self {
        Self {
            program: file_name(&header.program).into(),
            coverage: Coverage::new(header),
            checked_devices: Vec::new(),
            realigned_devices: Vec::new(),
            are_checks_due: header.sanitize,
            gaps: Gaps::default(),
            limits: Limits::default(),
            unchecked_code: UncheckedCode::new(header),
            threads: Threads::new(header),
            untyped: Untyped::default(),
            notices: BTreeSet::new(),
        }
    }

    pub(super) fn notice(&mut self, text: String) {
        self.notices.insert(text);
    }

    /// The table may differ from the runtime's from here on.
    pub(super) fn doubt_table(&mut self) {
        self.coverage.doubt_table();
    }

    pub(super) fn note_damage(&mut self) {
        self.gaps.add(Gap::of_damage());
    }

    /// This gap explains all others.
    pub(super) fn replace_gaps(&mut self, gap: Gap) {
        self.gaps = Gaps::default();
        self.gaps.add(gap);
    }

    /// For a record that is not part of a construct.
    pub(super) fn note_record(&mut self, record: &Record) {
        self.coverage.note_record(record);
        self.gaps.note_record(&self.program, record);
        match record {
            Record::Checked(checked) => self.checked_devices.push(checked.device.into()),
            Record::Realigned(it) => self.realigned_devices.push(it.device.into()),
            Record::Notice(notice) => self.notice(notice.text.clone()),
            _ => {}
        }
    }

    pub fn is_realigned(&self, device: i64) -> bool {
        self.realigned_devices.contains(&device)
    }

    pub(super) fn note_unchecked_code(&mut self, cause: HostObstacle, place: Place) {
        self.unchecked_code.add(cause, &place);
    }

    pub(super) fn note_asked(&mut self, site: &Site, asked: &Asked) {
        self.threads.note_asked(site, asked);
    }

    pub(super) fn note_launch_begun(&mut self, site: &Rc<Site>, venue: Venue) {
        self.gaps.note_launch_begun(site, venue);
    }

    pub(super) fn note_step(&mut self, step: &Step) {
        if self.are_checks_due && step.is_launch() && step.is_offloaded {
            self.gaps.note_due_launch(step);
            self.threads.note_launch(step);
        }
        for spot in &step.blind_spots {
            mark_mappings(spot, &step.changes);
        }
        self.limits.note_step(step, self.knows(Topic::Bytes));
        self.untyped.note_step(step);
    }

    /// For one between two constructs.
    pub(super) fn note_blind_spot(&mut self, spot: &BlindSpot) {
        mark_mappings(spot, &[]);
        self.limits.add_spot(spot, None);
    }

    /// The program has the device address of an association, and can use it unseen.
    pub(super) fn note_permanent(&mut self, mapping: &Mapping) {
        if self.knows(Topic::Bytes) == Known::Seen && mapping.tenure != Tenure::Global {
            self.limits.note_address_taken(mapping.origin());
        }
    }

    pub(super) fn close(mut self) -> Account {
        let gaps = self.gaps.finish(self.are_checks_due, &mut self.notices);
        let mut limits = self.untyped.describe();
        limits.extend(self.limits.describe());
        limits.extend(self.unchecked_code.describe());
        limits.extend(self.threads.describe());
        Account {
            gaps,
            limits,
            notices: self.notices,
        }
    }
}

/// `changes` are those of the construct that the blind spot belongs to.
fn mark_mappings(spot: &BlindSpot, changes: &[Change]) {
    match &spot.mapping {
        Some(mapping) => mapping.has_blind_spot.set(true),
        // What such a call may have reached is in each mapping's usage.
        None if spot.cause == Blindness::UnknownCall => {}
        None if spot.cause == Blindness::UnregisteredVariable => {}
        None => {
            for change in changes {
                change.mapping.has_blind_spot.set(true);
            }
        }
    }
}
