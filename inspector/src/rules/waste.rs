//! What the waste rules share.

use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Change, Clause, Step};
use omplens_core::map::Flags;
use omplens_core::span::Span;
use rustc_hash::FxHashMap;

/// Bytes, and their share of the measured time of the construct that moved or allocated them.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub bytes: u64,
    pub nanoseconds: u64,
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
        // flang copies an array's descriptor with every construct, and no clause can stop it.
        if clause.item().fortran
            && clause.entry().is_inline_member()
            && (clause.has(Flags::ALWAYS) || clause.object().is_none())
        {
            return;
        }
        let position = findings.report(Severity::Note, clause.on(device), describe);
        let Finding {
            bytes, nanoseconds, ..
        } = &mut findings.found[position];
        *bytes = Some(bytes.unwrap_or(0).saturating_add(self.bytes));
        *nanoseconds = Some(nanoseconds.unwrap_or(0).saturating_add(self.nanoseconds));
    }
}

/// A value for each recently seen range of a device. Old ones are forgotten, to keep memory flat.
pub struct Recent<T>(FxHashMap<(i64, Span), T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Recent<T> {
    /// Gives the range's earlier value.
    pub fn replace(&mut self, device: i64, span: Span, value: T) -> Option<T> {
        const LIMIT: usize = 1 << 14;
        if self.0.len() == LIMIT {
            self.0.clear();
        }
        self.0.insert((device, span), value)
    }

    pub fn take(&mut self, device: i64, span: Span) -> Option<T> {
        self.0.remove(&(device, span))
    }
}
