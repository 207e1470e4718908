//! Files each visit with its memory, and notes which memory has the names that are wanted.

use super::memory::{Claim, Folded, Kind, MOST_IDLE, Memories, Repeats, Subject};
use super::name::{self, Path, Relation};
use super::visit::{Deed, Deeds, Reason, Visit, Visitor};
use super::{Access, Extremes, Story, Tally};
use crate::analysis::replay::{Analysis, Clause, CodeSource, Event, Mapping, Process};
use crate::input::place::Place;
use omplens_core::model::{Action, Tenure};
use omplens_core::span::Span;
use omplens_core::trace::{Record, Touched};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Default)]
pub struct Gathered {
    pub stories: BTreeMap<String, Story>,
    /// All that directives use.
    pub names: BTreeSet<String>,
    pub notices: BTreeSet<String>,
}

struct Question {
    text: Rc<str>,
    path: Path,
}

/// What follows from an item's label alone.
struct Label {
    variable: Rc<str>,
    relation: Relation,
    is_a_name: bool,
}

/// By default it gathers every name's story.
#[derive(Default)]
pub struct Collector {
    question: Option<Question>,
    visitor: Visitor,
    memories: Memories,
    labels: FxHashMap<Rc<str>, Rc<Label>>,
    visit_count: u64,
    spare: Vec<Visit>,
    /// Those of the running kernels, whose mappings are not known yet.
    touched: Vec<Touched>,
    accesses: BTreeMap<Rc<str>, BTreeSet<Access>>,
}

impl Analysis for Collector {
    type Output = Gathered;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Step(step) => {
                let mut visits = std::mem::take(&mut self.spare);
                self.visitor.visit(process, step, &mut visits);
                self.file(process, step.device, step.site().directive(), &visits);
                visits.clear();
                self.spare = visits;
                for touched in std::mem::take(&mut self.touched) {
                    self.file_access(process, &touched);
                }
            }
            Event::Record(Record::Touched(touched)) if touched.site.is_some() => {
                self.touched.push(touched.clone())
            }
            Event::Record(Record::Touched(touched)) => self.file_access(process, touched),
            Event::Permanent { action, mapping } => self.file_permanent(process, *action, mapping),
            Event::Record(Record::Freed(freed)) => self.memories.free(freed.span),
            _ => {}
        }
    }

    fn output(mut self) -> Gathered {
        let mut gathered = Gathered::default();
        if self.memories.has_forgotten {
            gathered.notices.insert(format!(
                "more than {MOST_IDLE} ranges were mapped and unmapped, so one that is mapped again \
                 much later under another name is not recognised"
            ));
        }
        for (subject, mut story) in self.memories.into_stories() {
            if !subject.is_pointer {
                story.accesses = self.accesses.remove(&subject.name).unwrap_or_default();
            }
            // What holds a pointer has to do if nothing else has the name.
            let name = subject.name.to_string();
            if !subject.is_pointer || !gathered.stories.contains_key(&name) {
                gathered.stories.insert(name, story);
            }
        }
        let named = self.labels.iter().filter(|(_, label)| label.is_a_name);
        gathered.names = named.map(|(text, _)| text.to_string()).collect();
        gathered
    }
}

impl Collector {
    /// Gathers one story, under this very text.
    pub fn about(name: &str) -> Self {
        let question = Question {
            text: name.into(),
            path: Path::of(name),
        };
        Self {
            question: Some(question),
            ..Self::default()
        }
    }

    fn file_access(&mut self, process: &Process, touched: &Touched) {
        let subjects = self
            .memories
            .holding(touched.address)
            .map_or(&[][..], |it| &it.subjects);
        for (subject, _) in subjects
            .iter()
            .filter(|(it, span)| !it.is_pointer && span.contains(touched.address))
        {
            let launch = touched.site.and_then(|it| process.catalog.site(it));
            let source = CodeSource::new(&process.catalog, launch.map(Rc::as_ref), &touched.stack);
            self.accesses
                .entry(subject.name.clone())
                .or_default()
                .insert(Access {
                    side: if touched.site.is_some() {
                        "device"
                    } else {
                        "host"
                    },
                    place: Place {
                        column: None,
                        context: None,
                        ..source.place
                    },
                    operation: touched.operation,
                });
        }
    }

    fn file_permanent(&mut self, process: &Process, action: Action, mapping: &Rc<Mapping>) {
        let deed = match action {
            Action::Created => Deed::Mapped,
            _ => Deed::Unmapped,
        };
        let directive = match mapping.tenure {
            Tenure::Global => "declare target",
            _ => "association",
        };
        let deeds = Deeds::of(deed, Reason::Plain);
        let visit = Visit::new(mapping.origin(), Some(mapping), mapping.span, deeds);
        self.file(process, mapping.device, directive, &[visit]);
    }

    /// For the visits of one construct.
    fn file(&mut self, process: &Process, device: i64, directive: &'static str, visits: &[Visit]) {
        // A launch that receives several parts of the wanted name is one use of it.
        let mut counted = None;
        for (position, visit) in visits.iter().enumerate() {
            let is_wanted = self.locate(process, visit);
            if is_wanted && self.question.is_some() && visit.deeds.has(Deed::Used) {
                counted.get_or_insert(position);
            }
        }
        for (position, visit) in visits.iter().enumerate() {
            self.visit_count += 1;
            let entry = Entry {
                visit,
                device,
                directive,
                number: self.visit_count,
                counts_launch: counted.is_none_or(|it| it == position),
            };
            if visit.span.is_empty() {
                let label = self.label(&visit.clause);
                if let Some((subject, _)) = self.subject(&label, visit) {
                    entry.add_to(self.memories.story_of(&subject));
                }
            } else if let Some(memory) = self.memories.holding(visit.span.begin) {
                entry.add_to(&mut memory.folded);
            }
        }
    }

    /// Finds or makes the visit's memory, and names it. Gives whether the visit is to a part that
    /// has a wanted name.
    fn locate(&mut self, process: &Process, visit: &Visit) -> bool {
        let label = self.label(&visit.clause);
        let named = self.subject(&label, visit);
        if visit.span.is_empty() {
            return named.is_some();
        }
        let inherited = self.subjects_of_pointer(visit);
        let is_new = visit.deeds.has(Deed::Mapped);
        if is_new || self.memories.holding(visit.span.begin).is_none() {
            self.memories.claim(&claim_of(process, &label, visit));
        }
        let Some(memory) = self.memories.holding(visit.span.begin) else {
            return false;
        };
        memory.is_recent = true;
        memory.mappings += u64::from(is_new);
        if visit.deeds.has(Deed::Unmapped) {
            memory.mappings = memory.mappings.saturating_sub(1);
        }
        if let Some((subject, span)) = named {
            memory.name(&subject, span);
        }
        for subject in inherited {
            memory.name(&subject, visit.span);
        }
        let mut subjects = memory.subjects.iter();
        subjects.any(|(it, span)| !it.is_pointer && span.overlaps(visit.span))
    }

    fn label(&mut self, clause: &Clause) -> Rc<Label> {
        let item = clause.item();
        if let Some(known) = self.labels.get(&item.label) {
            return known.clone();
        }
        let label = Rc::new(Label {
            variable: Path::of(&item.label).variable().into(),
            relation: match &self.question {
                Some(question) => question.path.relation_of(item),
                None => Relation::Within,
            },
            is_a_name: item.expression.is_some(),
        });
        self.labels.insert(item.label.clone(), label.clone());
        label
    }

    /// The wanted name that the visit's item has, and the part of it that the name stands for.
    fn subject(&self, label: &Label, visit: &Visit) -> Option<(Subject, Span)> {
        // Its clause is that of the pointer's holder.
        if visit.deeds == Deeds::of(Deed::Used, Reason::ThroughPointer) {
            return None;
        }
        let (span, is_pointer) = match &label.relation {
            Relation::Unrelated => return None,
            Relation::Within => (visit.span, false),
            Relation::Around(members) => {
                let part = name::part_of(&visit.clause, members)?;
                (part.span, part.is_pointer)
            }
        };
        let name = match &self.question {
            Some(question) => question.text.clone(),
            None => visit.clause.item().label.clone(),
        };
        Some((Subject { name, is_pointer }, span))
    }

    /// A name stands also for what its pointers are attached to.
    fn subjects_of_pointer(&mut self, visit: &Visit) -> Vec<Subject> {
        let mut subjects = Vec::new();
        if let Some(pointer) = visit.pointer
            && let Some(holder) = self.memories.holding(pointer)
        {
            for (subject, _) in holder
                .subjects
                .iter()
                .filter(|(_, it)| it.contains(pointer))
            {
                subjects.push(Subject {
                    name: subject.name.clone(),
                    is_pointer: false,
                });
            }
        }
        subjects
    }
}

fn claim_of<'a>(process: &Process, label: &'a Label, visit: &'a Visit) -> Claim<'a> {
    let clause = &visit.clause;
    let is_owned = |it: &Clause| it.object().is_some_and(|object| !object.is_from_caller);
    let has_owner = is_owned(clause) || clause.members().iter().any(is_owned);
    Claim {
        span: visit.mapping.as_ref().map_or(visit.span, |it| it.span),
        base: clause.entry().object_base(),
        label: &clause.item().label,
        owner: has_owner.then_some(&label.variable),
        is_watched: process.heap.get(visit.span.begin).is_some(),
    }
}

/// A visit, with what is known around it.
struct Entry<'a> {
    visit: &'a Visit,
    device: i64,
    directive: &'static str,
    number: u64,
    counts_launch: bool,
}

impl Entry<'_> {
    fn add_to(&self, folded: &mut Folded) {
        let visit = self.visit;
        let kind = Kind {
            site: visit.clause.site().id,
            label: visit.clause.item().label.clone(),
            deeds: visit.deeds,
        };
        let repeats = folded.repeats.entry(kind).or_insert_with(|| Repeats {
            site: visit.clause.list.site.clone(),
            directive: self.directive,
            first: self.number,
            span: visit.span,
            tally: Tally::default(),
        });
        repeats.span = repeats.span.hull(visit.span);
        repeats.tally.devices.insert(self.device);
        repeats.tally.add(&Tally {
            runs: 1,
            launches: self.counts_launch.into(),
            size: visit.span.len(),
            traffic: visit.traffic,
            references_during: visit.references_during.map(Extremes::of),
            references_after: visit.references_after.map(Extremes::of),
            devices: BTreeSet::new(),
        });
    }
}
