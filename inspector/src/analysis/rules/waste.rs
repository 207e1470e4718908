//! What the waste rules share.

use super::findings::{Findings, Reported};
use crate::analysis::finding::{Finding, sum_if_both};
use crate::analysis::replay::{Change, Clause, Event, Mapping, Process, Step};
use crate::analysis::severity::Severity;

use omplens_core::span::Span;
use omplens_core::trace::{Construct, Record};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

/// A complex number of two doubles.
const LARGEST_SCALAR: u64 = 16;

/// Bytes, and their share of the measured time of the construct that moved or allocated them.
#[derive(Clone, Copy)]
pub struct Cost {
    bytes: u64,
    /// `None` if a part of it was not measured.
    nanoseconds: Option<u64>,
}

impl Default for Cost {
    fn default() -> Self {
        Self {
            bytes: 0,
            nanoseconds: Some(0),
        }
    }
}

impl Cost {
    pub fn of(step: &Step, change: &Change) -> Self {
        Self {
            bytes: change.span.len(),
            nanoseconds: step.time_for(change),
        }
    }

    /// That of a mapping that a data directive made, or of its first copy.
    pub fn of_making(mapping: &Mapping) -> Self {
        Self {
            bytes: mapping.span.len(),
            nanoseconds: mapping.creation_time.get(),
        }
    }

    pub fn report(
        self,
        findings: &mut Findings,
        clause: &Clause,
        device: i64,
        describe: impl FnOnce() -> Finding,
    ) -> Option<Reported> {
        self.report_all(findings, clause, device, 1, describe)
    }

    /// For the cost of several occurrences together.
    pub fn report_all(
        self,
        findings: &mut Findings,
        clause: &Clause,
        device: i64,
        count: u64,
        describe: impl FnOnce() -> Finding,
    ) -> Option<Reported> {
        if clause.item().is_pointer || is_small_scalar(clause) || is_beyond_help(clause) {
            return None;
        }
        let reported = findings.report(Severity::Note, clause.on(device), describe);
        findings[reported].count += count.saturating_sub(1);
        let finding = &mut findings[reported];
        let mut total = self;
        if let Some(bytes) = finding.bytes {
            let nanoseconds = finding.nanoseconds;
            total = total + Self { bytes, nanoseconds };
        }
        finding.bytes = Some(total.bytes);
        finding.nanoseconds = total.nanoseconds;
        Some(reported)
    }
}

fn is_small_scalar(clause: &Clause) -> bool {
    let size = clause.entry().span().len();
    let is_one_value = clause
        .object()
        .is_none_or(|it| it.r#type.element().size >= size);
    size <= LARGEST_SCALAR && is_one_value
}

/// A reduction starts from the host's value and ends there, so it needs both of its copies. flang
/// copies a private array too, and no `map` clause may name that.
fn is_beyond_help(clause: &Clause) -> bool {
    let Some(directive) = clause.site().source() else {
        return false;
    };
    let mut kinds = ["reduction", "private"].into_iter();
    kinds.any(|kind| directive.lists(kind, clause.label()))
}

/// The host's own reads and writes are not seen, so the advice provides for them.
pub fn keep_on_device(clause: &Clause) -> String {
    let items = clause.listed_parts();
    // The `from` of an `enter data` is in another directive.
    let is_input = !clause.copies().from && clause.site().kind == Construct::Launch;
    let mut help = format!(
        "keep it on the device with an enclosing `{} target data map({}: {items})`, and put \
         `target update to({items})` after each change by the host",
        clause.site().sentinel(),
        if is_input { "to" } else { "tofrom" }
    );
    if is_input {
        help.insert_str(0, "if kernels only read it, ");
    } else {
        help += &format!(" and `target update from({items})` before each use by the host");
    }
    help
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            nanoseconds: sum_if_both(self.nanoseconds, other.nanoseconds),
        }
    }
}

/// The mapping whose device address `omp_get_mapped_ptr` has just given to the program.
pub fn revealed<'a>(process: &'a Process, event: &Event) -> Option<&'a Mapping> {
    match event {
        Event::Record(Record::Lookup(lookup)) if lookup.reveals => {
            Some(process.find(lookup.device.into(), lookup.address)?)
        }
        _ => None,
    }
}

/// A value for each range of a device. To keep memory flat, it keeps an ever smaller share of them.
pub struct Ranges<T> {
    values: FxHashMap<Key, T>,
    /// One range in 2 to this power is kept.
    halvings: u32,
}

#[derive(Eq, Hash, PartialEq)]
struct Key {
    device: i64,
    span: Span,
}

impl Key {
    fn is_kept(&self, halvings: u32) -> bool {
        let words = [self.span.begin, self.span.end].map(u64::to_le_bytes);
        halvings == 0 || xxh3_64(words.as_flattened()).trailing_zeros() >= halvings
    }
}

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self {
            values: FxHashMap::default(),
            halvings: 0,
        }
    }
}

impl<T> Ranges<T> {
    const MOST: usize = 100_000;

    /// Gives the range's earlier value.
    pub fn replace(&mut self, change: &Change, value: T, findings: &mut Findings) -> Option<T> {
        if change.is_pointer() {
            return None;
        }
        if self.values.len() == Self::MOST {
            self.halvings += 1;
            self.values.retain(|key, _| key.is_kept(self.halvings));
            findings.note_limit(&format!(
                "followed only a sample of the more than {} ranges, so its counts are too low",
                Self::MOST
            ));
        }
        let key = Self::key(change);
        if !key.is_kept(self.halvings) {
            return None;
        }
        self.values.insert(key, value)
    }

    pub fn forget(&mut self, change: &Change) {
        if !self.values.is_empty() {
            self.values.remove(&Self::key(change));
        }
    }

    fn key(change: &Change) -> Key {
        Key {
            device: change.mapping.device,
            span: change.span,
        }
    }
}
