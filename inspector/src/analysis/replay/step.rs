//! What one construct did.

use super::clash::Clash;
use super::clause::{Clause, Clauses, Site};
use super::known::Known;
use super::mapping::{Mapping, is_pointer};
use super::touch::Touch;
use crate::input::place::Place;
use omplens_core::model::{Action, MappingId};
use omplens_core::span::Span;
use omplens_core::trace::{
    Argument, Blindness, Construct, DeviceFault, Difference, DifferenceKind, Pointer, RaceCheck,
    Resent, Unchecked, Usage,
};

use std::rc::Rc;

/// Something that an entry did to a mapping.
pub struct Change {
    pub action: Action,
    pub clause: Clause,
    pub mapping: Rc<Mapping>,
    pub span: Span,
    /// The mapping's count afterwards.
    pub count: u64,
    /// It is the copy with which a data directive fills the mapping that it has just made.
    pub is_first_copy: bool,
    /// What deep mode found when it compared these bytes.
    pub differences: Vec<Difference>,
    /// The hash of a copy's bytes, in deep mode.
    pub hash: Option<u64>,
    /// For a removal: what kernels did with the mapping, if they were checked.
    pub usage: Option<Box<Usage>>,
}

impl Change {
    pub fn is_copy(&self) -> bool {
        matches!(self.action, Action::CopiedIn | Action::CopiedOut)
    }

    /// Whether it concerns only a pointer or a descriptor, and not the data behind it.
    pub fn is_pointer(&self) -> bool {
        is_pointer(&self.clause, self.span)
    }

    /// The part of the mapping that the entry stands for.
    pub fn reach(&self) -> Span {
        self.mapping.reach_of(self.span)
    }

    pub fn difference(&self, kind: DifferenceKind) -> Option<&Difference> {
        self.differences.iter().find(|it| it.kind == kind)
    }
}

/// A host address that a kernel received, with the mappings as they were while it ran.
pub struct HostPointer {
    pub seen: Pointer,
    /// The mapping in which the pointer is stored.
    pub holder: Option<Rc<Mapping>>,
    /// The mapping that it points into.
    pub target: Option<Rc<Mapping>>,
}

/// The host's changes to a `declare target` variable that no entry names.
pub struct Unsent {
    pub variable: Rc<Mapping>,
    pub difference: Difference,
}

/// Unset bytes that a kernel has copied from one mapping to another.
#[derive(Clone)]
pub struct PassedOn {
    /// The part of the directive that mapped them.
    pub from: Clause,
    pub to: MappingId,
    /// The host addresses within which the copies lie.
    pub span: Span,
    pub place: Place,
}

/// Something that the library could not observe.
pub struct BlindSpot {
    pub cause: Blindness,
    /// The library function that a kernel called.
    pub function: Option<String>,
    pub mapping: Option<Rc<Mapping>>,
    /// What names the variable, unless it concerns a whole construct.
    pub clause: Option<Clause>,
}

pub struct Step {
    pub clauses: Rc<Clauses>,
    pub device: i64,
    pub thread: u32,
    pub at: u64,
    /// `None` if it never returned.
    pub took: Option<u64>,
    /// The part of that which was its kernel's, if that was measured.
    pub kernel_time: Option<u64>,
    /// The kernels that its device had begun before.
    pub launches_before: u64,
    /// In order. For a launch: those of its entry, then those of its exit.
    pub changes: Vec<Change>,
    /// The entries that found no mapping and made none.
    pub missed: Vec<Clause>,
    /// The strided entries of an update that were played only in part.
    pub cut_short: Vec<Clause>,
    /// The entry at which the model aborts.
    pub fatal: Option<Clause>,
    pub pointers: Vec<HostPointer>,
    pub unsent: Vec<Unsent>,
    /// The ranges that the host is known not to have changed since their last copy.
    pub intact: Vec<Span>,
    /// The ranges, mapped without a copy, that the host has not changed since then.
    pub as_at_start: Vec<Span>,
    pub touches: Vec<Touch>,
    /// The accesses at odd addresses, of which most are no faults.
    pub odd_touches: Vec<Touch>,
    pub passed_on: Vec<PassedOn>,
    /// The freed heap blocks of which its entries name bytes.
    pub freed: Vec<Span>,
    pub resent: Vec<Resent>,
    pub clashes: Vec<Rc<Clash>>,
    /// `None` unless it is a launch that was sampled for races.
    pub race_check: Option<RaceCheck>,
    /// What a launch's own code read and wrote.
    pub accesses: Known,
    /// Why some of that code ran without checks.
    pub unchecked: Vec<Unchecked>,
    pub blind_spots: Vec<BlindSpot>,
    pub device_fault: Option<DeviceFault>,
    /// The entries that may be copied into memory which cannot be written.
    pub read_only: Vec<Clause>,
    pub arguments: Vec<Argument>,
    /// The observed device address of each entry, or 0; empty if it was not observed.
    pub placed: Vec<u64>,
    /// Its device is one that exists, or that a dry run imagines.
    pub is_offloaded: bool,
    /// Its maps use the host's own memory.
    pub shares_memory: bool,
    /// The runtime did nothing, and the changes are what it would have done.
    pub is_dry: bool,
    /// The bytes that it allocated or copied.
    pub(super) work: f64,
}

impl Step {
    /// The nanoseconds of its maps and copies, unless they cannot be told from its kernel's.
    pub fn mapping_time(&self) -> Option<u64> {
        let took = self.took.filter(|_| !self.is_dry)?;
        if self.is_launch() {
            return Some(took.saturating_sub(self.kernel_time?));
        }
        Some(took)
    }

    /// An allocation's or copy's share of that, by bytes.
    pub fn time_for(&self, change: &Change) -> Option<u64> {
        Some((self.mapping_time()? as f64 * change.span.len() as f64 / self.work) as u64)
    }

    /// When it returned; when it began, if it never did.
    pub fn end(&self) -> u64 {
        self.at.saturating_add(self.took.unwrap_or(0))
    }

    pub fn site(&self) -> &Site {
        &self.clauses.site
    }

    /// For an index from the trace.
    pub fn clause(&self, index: usize) -> Option<Clause> {
        (index < self.clauses.maps.len()).then(|| self.clauses.get(index))
    }

    pub fn names_freed_memory(&self, clause: &Clause) -> bool {
        let mut freed = self.freed.iter();
        freed.any(|block| block.contains(clause.entry().begin))
    }

    pub fn is_launch(&self) -> bool {
        self.site().kind == Construct::Launch
    }

    pub fn with(&self, action: Action) -> impl Iterator<Item = &Change> {
        self.changes
            .iter()
            .filter(move |change| change.action == action)
    }

    pub fn copies(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.is_copy())
    }

    /// How a launch's accesses to one mapping are known, those of its library calls included.
    pub fn accesses_to(&self, mapping: &Mapping) -> Known {
        let mut calls = self.unknown_calls();
        let is_lent = calls.any(|it| it.mapping.as_ref().is_some_and(|it| it.id == mapping.id));
        self.accesses.min(Known::seen_unless(is_lent))
    }

    fn unknown_calls(&self) -> impl Iterator<Item = &BlindSpot> {
        let spots = self.blind_spots.iter();
        spots.filter(|it| it.cause == Blindness::UnknownCall)
    }

    pub fn has_negative_size(&self) -> bool {
        self.clauses.has_negative_size()
    }

    /// The entry that aborted the program: the model says so, and the runtime did not return. In a
    /// dry run, the one that would have.
    pub fn aborted_at(&self) -> Option<&Clause> {
        if self.took.is_some() && !self.is_dry {
            return None;
        }
        self.fatal.as_ref()
    }
}
