//! What the waste rules share.

use super::findings::Findings;
use crate::analysis::finding::{Finding, Severity, sum};
use crate::analysis::replay::{Change, Clause, Event, Mapping, Process, Step};
use omplens_core::map::Flags;
use omplens_core::span::Span;
use omplens_core::trace::Record;
use rustc_hash::FxHashMap;

/// Bytes, and their share of the measured time of the construct that moved or allocated them.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    bytes: u64,
    /// A dry run has none.
    nanoseconds: Option<u64>,
}

impl Cost {
    pub fn of(step: &Step, change: &Change) -> Self {
        Self {
            bytes: change.span.len(),
            nanoseconds: step.time_for(change),
        }
    }

    pub fn report(
        self,
        findings: &mut Findings,
        clause: &Clause,
        device: i64,
        describe: impl FnOnce() -> Finding,
    ) {
        self.report_all(findings, clause, device, 1, describe);
    }

    /// For the cost of several occurrences together.
    pub fn report_all(
        self,
        findings: &mut Findings,
        clause: &Clause,
        device: i64,
        count: u64,
        describe: impl FnOnce() -> Finding,
    ) {
        if is_descriptor(clause) {
            return;
        }
        let reported = findings.report(Severity::Note, clause.on(device), describe);
        findings[reported].count += count.saturating_sub(1);
        let finding = &mut findings[reported];
        finding.bytes = sum(finding.bytes, Some(self.bytes));
        finding.nanoseconds = sum(finding.nanoseconds, self.nanoseconds);
    }
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            nanoseconds: sum(self.nanoseconds, other.nanoseconds),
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

/// flang copies an array's descriptor with every construct, and no clause can stop it.
fn is_descriptor(clause: &Clause) -> bool {
    clause.item().fortran
        && clause.entry().is_inline_member()
        && (clause.has(Flags::ALWAYS) || clause.object().is_none())
}

/// A value for each recently seen range of a device. Old ones are forgotten, to keep memory flat.
pub struct Recent<T>(FxHashMap<Key, T>);

#[derive(Eq, Hash, PartialEq)]
struct Key {
    device: i64,
    span: Span,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Recent<T> {
    const LIMIT: usize = 1 << 14;

    /// Gives the range's earlier value.
    pub fn replace(&mut self, device: i64, span: Span, value: T) -> Option<T> {
        if self.0.len() == Self::LIMIT {
            self.0.clear();
        }
        self.0.insert(Key { device, span }, value)
    }

    pub fn forget(&mut self, device: i64, span: Span) {
        self.0.remove(&Key { device, span });
    }
}
