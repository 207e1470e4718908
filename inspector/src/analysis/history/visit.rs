//! What one construct did to each of its items, and why.

use crate::analysis::replay::{Change, Clause, Mapping, Process, Step};
use crate::analysis::traffic::Traffic;
use omplens_core::map::Flags;
use omplens_core::model::{Action, MappingId, PerMapping};
use omplens_core::span::Span;
use omplens_core::trace::Construct;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::rc::Rc;

/// In the order in which they happen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Deed {
    Mapped,
    Found,
    Absent,
    CopiedIn,
    Attached,
    Used,
    Released,
    CopiedOut,
    Unmapped,
}

const DEEDS: [Deed; 9] = [
    Deed::Mapped,
    Deed::Found,
    Deed::Absent,
    Deed::CopiedIn,
    Deed::Attached,
    Deed::Used,
    Deed::Released,
    Deed::CopiedOut,
    Deed::Unmapped,
];

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Reason {
    /// There is nothing to explain.
    Plain,
    Always,
    LastReference,
    /// For a copy that was not made.
    NoTo,
    WasPresent,
    HoldsAttachedPointer,
    StillReferenced,
    IsPermanent,
    NoFrom,
    /// For an entry that finds no mapping, and makes none.
    Missing,
    /// For an entry that overlaps a mapping, and does not lie in it.
    PartlyPresent,
    /// For a use.
    ByValue,
    ThroughPointer,
}

/// A set of deeds, each with its reason.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Deeds([Option<Reason>; DEEDS.len()]);

impl Deeds {
    pub fn of(deed: Deed, reason: Reason) -> Self {
        let mut deeds = Self::default();
        deeds.set(deed, reason);
        deeds
    }

    pub fn has(self, deed: Deed) -> bool {
        self.0[deed as usize].is_some()
    }

    pub fn iter(self) -> impl Iterator<Item = (Deed, Reason)> {
        let pairs = DEEDS.into_iter().zip(self.0);
        pairs.filter_map(|(deed, reason)| Some((deed, reason?)))
    }

    fn set(&mut self, deed: Deed, reason: Reason) {
        self.0[deed as usize] = Some(reason);
    }
}

pub struct Visit {
    pub clause: Clause,
    pub mapping: Option<Rc<Mapping>>,
    /// Empty for what has no place in memory.
    pub span: Span,
    pub deeds: Deeds,
    pub traffic: Traffic,
    pub references_during: Option<u64>,
    pub references_after: Option<u64>,
    /// The pointer that was attached to it.
    pub pointer: Option<u64>,
}

impl Visit {
    pub fn new(clause: &Clause, mapping: Option<&Rc<Mapping>>, span: Span, deeds: Deeds) -> Self {
        Self {
            clause: clause.clone(),
            mapping: mapping.cloned(),
            span,
            deeds,
            traffic: Traffic::default(),
            references_during: None,
            references_after: None,
            pointer: None,
        }
    }

    fn take_in(&mut self, change: &Change) {
        self.span = self.span.hull(change.reach());
        let count = (!change.mapping.is_permanent()).then_some(change.count);
        let is_forced = change.clause.has(Flags::ALWAYS);
        let (deed, reason) = match change.action {
            Action::Created => (Deed::Mapped, Reason::Plain),
            Action::Found if self.deeds.has(Deed::Mapped) => return,
            Action::Found => (Deed::Found, Reason::Plain),
            Action::Overlapped => (Deed::Absent, Reason::PartlyPresent),
            Action::CopiedIn if is_forced => (Deed::CopiedIn, Reason::Always),
            Action::CopiedIn => (Deed::CopiedIn, Reason::Plain),
            Action::Attached => (Deed::Attached, Reason::Plain),
            Action::Released => (Deed::Released, Reason::Plain),
            Action::CopiedOut if is_forced => (Deed::CopiedOut, Reason::Always),
            Action::CopiedOut if change.clause.site().kind == Construct::Update => {
                (Deed::CopiedOut, Reason::Plain)
            }
            Action::CopiedOut => (Deed::CopiedOut, Reason::LastReference),
            Action::Removed => (Deed::Unmapped, Reason::Plain),
        };
        self.deeds.set(deed, reason);
        self.traffic += Traffic::of(change);
        match deed {
            Deed::Mapped | Deed::Found => self.references_during = count,
            Deed::Released | Deed::Unmapped => self.references_after = count,
            _ => {}
        }
    }

    /// A struct's entry speaks for its members.
    fn asks_for(&self, flag: Flags) -> bool {
        self.clause.has(flag) || self.clause.members().iter().any(|it| it.has(flag))
    }

    fn explain_no_copy_in(&mut self, process: &Process, mapping: &Mapping) {
        if self.deeds.has(Deed::Mapped) {
            self.deeds.set(Deed::Mapped, Reason::NoTo);
        } else if self.deeds.has(Deed::Found) && self.asks_for(Flags::TO) {
            let is_refused =
                self.clause.has(Flags::ALWAYS) && process.model.refuses_copy(mapping.id, self.span);
            let reason = if is_refused {
                Reason::HoldsAttachedPointer
            } else {
                Reason::WasPresent
            };
            self.deeds.set(Deed::Found, reason);
        }
    }

    fn explain_no_copy_out(&mut self, mapping: &Mapping) {
        if self.deeds.has(Deed::Unmapped) {
            self.deeds.set(Deed::Unmapped, Reason::NoFrom);
        } else if self.deeds.has(Deed::Released) && self.asks_for(Flags::FROM) {
            let reason = if mapping.is_permanent() {
                Reason::IsPermanent
            } else {
                Reason::StillReferenced
            };
            self.deeds.set(Deed::Released, reason);
        }
    }
}

/// The numbers of the latest steps that did something to a mapping.
#[derive(Default)]
struct Marks {
    visited: u64,
    copied_in: u64,
    copied_out: u64,
    /// What its pointers are attached to, one for each name.
    pointees: Vec<Rc<Mapping>>,
}

#[derive(Default)]
pub struct Visitor {
    /// The current step's number.
    step: u64,
    marks: PerMapping<Marks>,
    positions: FxHashMap<(MappingId, Rc<str>), usize>,
}

impl Visitor {
    pub fn visit(&mut self, process: &Process, step: &Step, visits: &mut Vec<Visit>) {
        self.step += 1;
        self.positions.clear();
        for change in &step.changes {
            if change.action == Action::Attached {
                self.attach(process, change, visits);
            } else if is_of_data(change) {
                self.add(change, visits);
            }
        }
        for visit in visits.iter_mut() {
            self.explain(process, step, visit);
        }
        if step.is_launch() && step.aborted_at().is_none() {
            self.follow_pointers(process, visits);
            add_values(step, visits);
        }
        for clause in step.missed.iter().filter(|it| !it.item().is_pointer) {
            let deeds = Deeds::of(Deed::Absent, Reason::Missing);
            visits.push(Visit::new(clause, None, clause.entry().span(), deeds));
        }
    }

    fn add(&mut self, change: &Change, visits: &mut Vec<Visit>) {
        let Change {
            clause, mapping, ..
        } = change;
        let key = (mapping.id, clause.item().label.clone());
        let position = *self.positions.entry(key).or_insert(visits.len());
        if position == visits.len() {
            let visit = Visit::new(clause, Some(mapping), change.reach(), Deeds::default());
            visits.push(visit);
        }
        visits[position].take_in(change);

        let marks = self.marks.at(mapping.id);
        marks.visited = self.step;
        match change.action {
            Action::CopiedIn => marks.copied_in = self.step,
            Action::CopiedOut => marks.copied_out = self.step,
            _ => {}
        }
    }

    /// The deed belongs to the data, and not to the mapping that holds the pointer.
    fn attach(&mut self, process: &Process, change: &Change, visits: &mut Vec<Visit>) {
        let clause = &change.clause;
        let target = clause.entry().begin;
        let is_target = |it: &Rc<Mapping>| it.span.contains(target);
        let mut position = visits
            .iter()
            .rposition(|it| it.mapping.as_ref().is_some_and(is_target));
        if position.is_none()
            && let Some(mapping) = process.find(change.mapping.device, target)
        {
            position = Some(visits.len());
            let visit = Visit::new(clause, Some(mapping), mapping.span, Deeds::default());
            visits.push(visit);
        }
        let Some(position) = position else { return };
        let visit = &mut visits[position];
        visit.deeds.set(Deed::Attached, Reason::Plain);
        visit.pointer = Some(change.span.begin);
        if let Some(pointee) = &visit.mapping
            && process.model.count(change.mapping.id) > 0
        {
            let pointees = &mut self.marks.at(change.mapping.id).pointees;
            pointees.retain(|known| known.label() != pointee.label());
            pointees.push(pointee.clone());
        }
    }

    fn explain(&mut self, process: &Process, step: &Step, visit: &mut Visit) {
        let Some(mapping) = visit.mapping.clone() else {
            return;
        };
        let marks = self.marks.at(mapping.id);
        if marks.copied_in != self.step {
            visit.explain_no_copy_in(process, &mapping);
        }
        if marks.copied_out != self.step {
            visit.explain_no_copy_out(&mapping);
        }
        let is_present = visit.deeds.has(Deed::Mapped) || visit.deeds.has(Deed::Found);
        if is_present && step.is_launch() && step.aborted_at().is_none() {
            visit.deeds.set(Deed::Used, Reason::Plain);
        }
    }

    /// A kernel also receives what the pointers in its items are attached to.
    fn follow_pointers(&mut self, process: &Process, visits: &mut Vec<Visit>) {
        let mut next = 0;
        while let Some(visit) = visits.get(next) {
            next += 1;
            let marks = visit.mapping.as_ref().and_then(|it| self.marks.get(it.id));
            let Some(marks) = marks.filter(|it| !it.pointees.is_empty()) else {
                continue;
            };
            let clause = visit.clause.clone();
            for pointee in marks.pointees.clone() {
                if process.model.count(pointee.id) == 0 {
                    continue;
                }
                let visited = &mut self.marks.at(pointee.id).visited;
                if std::mem::replace(visited, self.step) != self.step {
                    let deeds = Deeds::of(Deed::Used, Reason::ThroughPointer);
                    visits.push(Visit::new(&clause, Some(&pointee), pointee.span, deeds));
                }
            }
        }
    }
}

/// Pointers and descriptors are left out, and of a member only its copies are its own.
fn is_of_data(change: &Change) -> bool {
    let is_counted = matches!(change.action, Action::Found | Action::Released);
    let is_the_structs = is_counted && change.clause.entry().is_inline_member();
    !change.is_pointer() && !is_the_structs
}

fn add_values(step: &Step, visits: &mut Vec<Visit>) {
    for (index, map) in step.clauses.maps.iter().enumerate() {
        let is_value = map.entry.has(Flags::LITERAL | Flags::PRIVATE) && !map.entry.attaches();
        if is_value && step.clauses.items[index].expression.is_some() {
            let deeds = Deeds::of(Deed::Used, Reason::ByValue);
            let clause = step.clauses.get(index);
            visits.push(Visit::new(&clause, None, Span::default(), deeds));
        }
    }
}
