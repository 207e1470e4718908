//! Plays one construct on the model.
//!
//! A construct is played when it returns, so concurrent ones are put in the order in which they
//! finished. For a program without races that leaves the table as the real order did. In deep mode
//! the first half of a launch is played at its `entered` record, where the preload played it.

use super::catalog::{Components, List};
use super::clause::{Clause, Clauses, Site};
use super::dry;
use super::evidence::{self, Evidence};
use super::process::Process;
use super::step::{BlindSpot, Change, HostPointer, Step, Unsent};
use super::touch::Touch;
use omplens_core::model::{Action, Outcome};
use omplens_core::padding::HOST_BLOCK_ALIGNMENT;
use omplens_core::trace::{Begin, DifferenceKind, Pointer, Unobserved};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A construct whose records are still arriving.
pub struct Pending {
    pub begin: Begin,
    pub site: Rc<Site>,
    pub list: Rc<List>,
    pub components: Vec<Components>,
    /// A launch calls its mappers again after the kernel.
    pub components_on_exit: Vec<Components>,
    pub evidence: Evidence,
    /// Its first half, once that has been played.
    pub entered: Option<Box<Step>>,
}

/// Buffers that are kept from one construct to the next.
#[derive(Default)]
pub struct Player {
    outcome: Outcome,
    spare: Vec<Change>,
}

impl Player {
    /// Plays all of a data directive, or a launch up to its kernel.
    pub fn begin(&mut self, process: &mut Process, pending: &Pending) -> Step {
        let device = pending.begin.device;
        let clauses = clauses_of(process, pending, &pending.components);
        let mut step = Step {
            clauses: clauses.clone(),
            device,
            thread: pending.begin.thread,
            at: pending.begin.at,
            took: None,
            kernel_time: None,
            launches_before: process.launches(device),
            changes: std::mem::take(&mut self.spare),
            missed: Vec::new(),
            cut_short: Vec::new(),
            fatal: None,
            pointers: Vec::new(),
            unsent: Vec::new(),
            intact: Vec::new(),
            as_at_start: Vec::new(),
            touches: Vec::new(),
            is_checked: false,
            unchecked: Vec::new(),
            blind_spots: Vec::new(),
            device_fault: None,
            read_only: Vec::new(),
            arguments: Vec::new(),
            placed: Vec::new(),
            is_dry: process.is_dry(),
            work: 0.0,
        };
        if !process.offloads_to(device) {
            return step;
        }

        process.use_device(device);
        process
            .model
            .begin(pending.site.kind, device, &clauses.maps, &mut self.outcome);
        self.collect(process, &mut step, &clauses);
        for index in &self.outcome.missed {
            step.missed.push(clauses.get(*index));
        }
        for index in &self.outcome.cut_short {
            step.cut_short.push(clauses.get(*index));
        }
        step.fatal = self.outcome.fatal.map(|index| clauses.get(index));
        if step.is_launch() {
            process.count_launch(device);
        }
        step
    }

    /// Plays whatever is left. `took` is `None` for a construct that never returned.
    pub fn finish(
        &mut self,
        process: &mut Process,
        mut pending: Pending,
        took: Option<u64>,
    ) -> Step {
        let mut step = match pending.entered.take() {
            Some(step) => *step,
            None => self.begin(process, &pending),
        };
        step.took = took;
        step.kernel_time = pending.evidence.kernel_time;
        process.now = process.now.max(step.end());
        for pointer in &pending.evidence.pointers {
            step.pointers.push(locate(process, step.device, pointer));
        }
        let differences = &mut pending.evidence.differences;
        for difference in differences.extract_if(.., |it| it.kind.is_unsent()) {
            if let Some(variable) = process.find(step.device, difference.span.begin).cloned() {
                step.unsent.push(Unsent {
                    variable,
                    difference,
                });
            }
        }
        let intact = differences.extract_if(.., |it| it.kind == DifferenceKind::HostIntact);
        step.intact.extend(intact.map(|it| it.span));
        let unchanged = differences.extract_if(.., |it| it.kind == DifferenceKind::HostAsAtStart);
        step.as_at_start.extend(unchanged.map(|it| it.span));
        for access in pending.evidence.accesses.drain(..) {
            step.touches
                .push(Touch::new(process, &pending.site, step.device, access));
        }
        step.arguments = std::mem::take(&mut pending.evidence.arguments);
        add_coverage(process, &mut step, &mut pending.evidence);
        if !process.offloads_to(step.device) {
            return step;
        }

        if step.is_launch() && took.is_some() && !dry::ends_the_run(process, &step) {
            self.leave(process, &pending, &mut step);
        }
        weigh(process, &mut step, &pending.evidence);
        step.placed = pending.evidence.placed;
        process.recent_counts.add(&step);
        step
    }

    pub fn recycle(&mut self, step: Step) {
        self.spare = step.changes;
        self.spare.clear();
    }

    fn leave(&mut self, process: &mut Process, pending: &Pending, step: &mut Step) {
        let clauses = if pending.components_on_exit.is_empty() {
            step.clauses.clone()
        } else {
            clauses_of(process, pending, &pending.components_on_exit)
        };
        process.model.end(
            pending.site.kind,
            step.device,
            &clauses.maps,
            &mut self.outcome,
        );
        self.collect(process, step, &clauses);
    }

    /// Turns the model's latest outcome into changes.
    fn collect(&self, process: &mut Process, step: &mut Step, clauses: &Rc<Clauses>) {
        // `extend` builds each change in its place, where `push` copies it.
        step.changes
            .extend(self.outcome.effects.iter().map(|effect| {
                let clause = clauses.get(effect.map);
                let mapping = match effect.action {
                    Action::Created => process.adopt(effect.mapping, clause.clone()),
                    _ => process.mapping(&effect.mapping).clone(),
                };
                if matches!(
                    effect.action,
                    Action::Created | Action::CopiedIn | Action::CopiedOut
                ) {
                    step.work += effect.span.len() as f64;
                }
                Change {
                    action: effect.action,
                    clause,
                    mapping,
                    span: effect.span,
                    count: effect.count,
                    differences: Vec::new(),
                    hash: None,
                    usage: None,
                }
            }));
        for removal in self.outcome.with(Action::Removed) {
            process.forget(&removal.mapping);
        }
    }
}

fn clauses_of(process: &Process, pending: &Pending, mappers: &[Components]) -> Rc<Clauses> {
    let mapped_name = |address| {
        let origin = &process.find(pending.begin.device, address)?.origin;
        let is_named =
            origin.item().expression.is_some() && origin.entry().object_base() == address;
        is_named.then(|| origin.own_name().into())
    };
    process
        .catalog
        .clauses(&pending.site, &pending.list, mappers, &mapped_name)
}

fn add_coverage(process: &Process, step: &mut Step, evidence: &mut Evidence) {
    step.unchecked = std::mem::take(&mut evidence.unchecked);
    step.is_checked = process.is_checked(step.device) && step.unchecked.is_empty();
    step.device_fault = evidence.device_fault.take();
    if !evidence.read_only.is_empty() {
        let clauses = step.clauses.iter();
        let read_only = clauses.filter(|it| evidence.read_only.contains(&it.map().listed_at));
        step.read_only = read_only.collect();
    }
    if evidence.unobserved.is_empty() {
        return;
    }

    // An exit has removed its mappings by now.
    let removals = step.with(Action::Removed);
    let removed = FxHashMap::from_iter(removals.map(|it| (it.mapping.span.begin, &it.mapping)));
    let mut spots = Vec::new();
    for unobserved in evidence.unobserved.drain(..) {
        let address = unobserved.address;
        let mut spot = blind_spot(process, unobserved);
        if let Some(address) = address
            && spot.mapping.is_none()
        {
            spot.mapping = removed.get(&address).copied().cloned();
            let names_it =
                |it: &Clause| it.entry().begin == address || it.entry().span().contains(address);
            let origin = spot.mapping.as_ref().map(|it| it.origin.clone());
            spot.clause = origin.or_else(|| step.clauses.iter().find(names_it));
        }
        spots.push(spot);
    }
    step.blind_spots = spots;
}

pub fn blind_spot(process: &Process, unobserved: Unobserved) -> BlindSpot {
    let address = unobserved.address;
    let mapping = address.and_then(|it| process.find(unobserved.device, it));
    BlindSpot {
        cause: unobserved.cause,
        function: unobserved.function,
        clause: mapping.map(|it| it.origin.clone()),
        mapping: mapping.cloned(),
    }
}

fn locate(process: &Process, device: i64, pointer: &Pointer) -> HostPointer {
    let mapping_at = |address| process.find(device, address).cloned();
    HostPointer {
        seen: pointer.clone(),
        holder: pointer.held_at.and_then(mapping_at),
        target: mapping_at(pointer.value),
    }
}

/// Gives the step its evidence, and says where the evidence and the model disagree.
fn weigh(process: &mut Process, step: &mut Step, evidence: &Evidence) {
    evidence::attach_hashes(&mut step.changes, &evidence.hashes);
    evidence::attach_usages(&mut step.changes, &evidence.usages);
    let unclaimed = evidence::attach_differences(&mut step.changes, &evidence.differences);
    // The evidence is that of the runtime that ran.
    if process.is_simulated() {
        return;
    }
    let site = step.site();
    if unclaimed > 0 && process.history_is_whole {
        process.notices.insert(format!(
            "{}: --deep compared bytes that the replay does not find mapped there, and they were \
             not judged",
            site.place
        ));
    }
    for change in step.with(Action::Created) {
        let Some(origin) = observed_origin(change, &evidence.placed) else {
            continue;
        };
        change.mapping.observed_origin.set(Some(origin));
        // Every allocator aligns to 16 at least.
        if origin.is_multiple_of(HOST_BLOCK_ALIGNMENT) || site.contradicted.replace(true) {
            continue;
        }
        let consequence = if process.is_untested() {
            "only the runs whose addresses were observed are judged there"
        } else {
            "alignment is not judged there"
        };
        process.notices.insert(format!(
            "{}: device addresses do not follow the padding rule of {}, so {consequence}",
            site.place,
            process.behaviour().llvm
        ));
    }
}

/// Where the new mapping's block starts, if the model is right about its padding.
fn observed_origin(change: &Change, placed: &[u64]) -> Option<u64> {
    let begin = change.clause.entry().begin;
    let observed = *placed.get(change.clause.index)?;
    let origin = observed.wrapping_sub(change.mapping.device_offset(begin) as u64);
    (observed != 0 && change.span.contains(begin)).then_some(origin)
}
