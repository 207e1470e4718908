//! One construct, played against the table.
//!
//! A construct is played whole when it returns, so concurrent ones are put in the order in which
//! they finished. For a program without races that leaves the table as the real order did.

use super::catalog::List;
use super::clause::{Clause, Clauses, Site};
use super::process::Process;
use omplens_core::map::Map;
use omplens_core::padding::HOST_BLOCK_ALIGNMENT;
use omplens_core::span::Span;
use omplens_core::table::{Action, Outcome, Slot, Table};
use omplens_core::trace::{Begin, Construct, Difference, DifferenceKind, Hashes, Pointer};
use std::rc::Rc;

/// A construct whose records are still arriving.
pub struct Pending {
    pub begin: Begin,
    pub site: Rc<Site>,
    pub list: Rc<List>,
    /// Each mapper's entry and components, on the first pass and on a launch's second.
    pub components: [Vec<(usize, Rc<List>)>; 2],
    pub evidence: Evidence,
}

/// What the library saw of a construct while it ran.
#[derive(Default)]
pub struct Evidence {
    /// The observed device address of each entry, or 0; empty if it was not observed.
    pub placed: Vec<u64>,
    pub differences: Vec<Difference>,
    pub pointers: Vec<Pointer>,
    pub hashes: Hashes,
}

impl Evidence {
    pub fn of_kind(&self, kind: DifferenceKind) -> impl Iterator<Item = &Difference> {
        self.differences
            .iter()
            .filter(move |difference| difference.kind == kind)
    }

    /// The hash of a copy's bytes.
    pub fn hash(&self, copy: &Change) -> Option<u64> {
        let hashes = if copy.action == Action::CopiedIn {
            &self.hashes.to
        } else {
            &self.hashes.from
        };
        hashes
            .iter()
            .find(|[begin, size, _]| Span::sized(*begin, *size) == copy.span)
            .map(|[.., hash]| *hash)
    }
}

/// Something that an entry did to a mapping.
pub struct Change {
    pub action: Action,
    pub clause: Clause,
    pub slot: Slot,
    pub span: Span,
    /// The mapping's count afterwards.
    pub count: u64,
}

pub struct Step {
    pub clauses: Rc<Clauses>,
    pub device: i64,
    pub thread: u32,
    pub at: u64,
    /// `None` if it never returned.
    pub took: Option<u64>,
    /// In order. For a launch: those of its entry, then those of its exit.
    pub changes: Vec<Change>,
    /// The entries that found no mapping and made none.
    pub missed: Vec<Clause>,
    /// The entry at which the model aborts.
    pub fatal: Option<Clause>,
    pub evidence: Evidence,
    /// The bytes that it allocated or copied.
    work: f64,
}

impl Change {
    pub fn is_copy(&self) -> bool {
        matches!(self.action, Action::CopiedIn | Action::CopiedOut)
    }
}

impl Step {
    /// An allocation's or copy's share, by bytes, of the construct's nanoseconds.
    pub fn time_for(&self, change: &Change) -> u64 {
        (self.took.unwrap_or(0) as f64 * change.span.len() as f64 / self.work) as u64
    }

    pub fn site(&self) -> &Site {
        &self.clauses.site
    }

    pub fn is_launch(&self) -> bool {
        self.site().kind == Construct::Launch
    }

    pub fn with(&self, action: Action) -> impl Iterator<Item = &Change> {
        self.changes
            .iter()
            .filter(move |change| change.action == action)
    }

    /// The entry that aborted the program: the model says so, and the runtime did not return.
    pub fn aborted_at(&self) -> Option<&Clause> {
        self.fatal.as_ref().filter(|_| self.took.is_none())
    }
}

/// Buffers that are kept from one construct to the next.
#[derive(Default)]
pub struct Player {
    outcome: Outcome,
    spare: Vec<Change>,
}

type Pass = fn(&mut Table, i64, &[Map], &mut Outcome);

impl Player {
    pub fn play(&mut self, process: &mut Process, pending: Pending, took: Option<u64>) -> Step {
        let Pending {
            begin: Begin {
                thread, at, device, ..
            },
            site,
            list,
            components: [first, second],
            evidence,
        } = pending;
        let clauses = process.catalog.clauses(&site, &list, &first);
        let changes = std::mem::take(&mut self.spare);
        let mut step = Step {
            clauses: clauses.clone(),
            device,
            thread,
            at,
            took,
            changes,
            missed: Vec::new(),
            fatal: None,
            evidence,
            work: 0.0,
        };
        process.now = process.now.max(at.saturating_add(took.unwrap_or(0)));
        if !process.offloads_to(device) {
            return step;
        }
        let pass: Pass = match site.kind {
            Construct::Launch | Construct::Enter => Table::enter,
            Construct::Exit => Table::exit,
            Construct::Update => Table::update,
        };
        self.pass(process, &mut step, pass, &clauses);
        step.missed
            .extend(self.outcome.missed.iter().map(|index| clauses.get(*index)));
        step.fatal = self.outcome.fatal.map(|index| clauses.get(index));
        if !step.evidence.placed.is_empty()
            && process.simulated.is_none()
            && contradicts(process, &step)
        {
            site.contradicted.set(true);
        }
        if step.is_launch() {
            *process.launches.entry(device).or_default() += 1;
        }
        if step.is_launch() && took.is_some() {
            let leaving = if second.is_empty() {
                clauses
            } else {
                process.catalog.clauses(&site, &list, &second)
            };
            self.pass(process, &mut step, Table::exit, &leaving);
        }
        process.history.add(&process.table, &step);
        step
    }

    pub fn recycle(&mut self, step: Step) {
        self.spare = step.changes;
        self.spare.clear();
    }

    fn pass(&mut self, process: &mut Process, step: &mut Step, pass: Pass, clauses: &Rc<Clauses>) {
        pass(
            &mut process.table,
            step.device,
            &clauses.maps,
            &mut self.outcome,
        );
        for effect in &self.outcome.effects {
            let clause = clauses.get(effect.map);
            if effect.action == Action::Created {
                process.set_origin(effect.slot, clause.clone(), None);
            }
            if matches!(
                effect.action,
                Action::Created | Action::CopiedIn | Action::CopiedOut
            ) {
                step.work += effect.span.len() as f64;
            }
            step.changes.push(Change {
                action: effect.action,
                clause,
                slot: effect.slot,
                span: effect.span,
                count: effect.count,
            });
        }
    }
}

/// Every allocator aligns to 16 at least, so an address tells that much about its offset in a block.
fn contradicts(process: &Process, step: &Step) -> bool {
    step.with(Action::Created).any(|change| {
        let (entry, observed) = (
            change.clause.entry(),
            step.evidence
                .placed
                .get(change.clause.index)
                .copied()
                .unwrap_or(0),
        );
        let block =
            observed.wrapping_sub(process.table[change.slot].device_offset(entry.begin) as u64);
        observed != 0
            && change.span.contains(entry.begin)
            && !block.is_multiple_of(HOST_BLOCK_ALIGNMENT)
    })
}
