//! Plays one construct on the model.
//!
//! A construct is played when it returns, so concurrent ones are put in the order in which they
//! finished. For a program without races that leaves the table as the real order did. In deep mode
//! the first half of a launch is played at its `entered` record, where the preload played it.

use super::catalog::Components;
use super::clause::Clauses;
use super::evidence::{self, Evidence};
use super::known::{Known, Topic};
use super::origin::{KeptList, Patterns};
use super::pending::Pending;
use super::process::Process;
use super::step::{Change, Step};
use super::{dry, locate};
use omplens_core::map::Flags;
use omplens_core::model::{Action, Outcome};
use omplens_core::padding::{GPU_BLOCK_ALIGNMENT, HOST_BLOCK_ALIGNMENT};
use omplens_core::span::alignment_of;
use omplens_core::trace::Construct;
use std::num::NonZeroU64;
use std::rc::Rc;

/// What is kept from one construct to the next.
#[derive(Default)]
pub struct Player {
    outcome: Outcome,
    spare: Vec<Change>,
    patterns: Patterns,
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
            odd_touches: Vec::new(),
            passed_on: Vec::new(),
            freed: Vec::new(),
            resent: Vec::new(),
            clashes: Vec::new(),
            race_check: None,
            accesses: Known::Unknown,
            unchecked: Vec::new(),
            blind_spots: Vec::new(),
            device_fault: None,
            read_only: Vec::new(),
            arguments: Vec::new(),
            placed: Vec::new(),
            is_offloaded: process.offloads_to(device),
            shares_memory: process.model.shares_memory(),
            is_dry: process.is_dry(),
            work: 0.0,
        };
        if !step.is_offloaded {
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
        locate::add_evidence(process, &mut step, &mut pending.evidence);
        if !step.is_offloaded {
            return step;
        }

        if step.is_launch() && took.is_some() && !dry::ends_the_run(process, &step) {
            self.leave(process, &pending, &mut step);
        }
        if !step.is_launch() {
            note_creations(&mut step);
        }
        weigh(process, &mut step, &pending.evidence);
        step.placed = pending.evidence.placed;
        process.recent_counts.add(&step);
        if process.ledger.knows(Topic::Host) != Known::Unknown {
            locate::remember(&mut process.earlier, &step);
        }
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
    fn collect(&mut self, process: &mut Process, step: &mut Step, clauses: &Rc<Clauses>) {
        // A launch's mappings end with it.
        let kept = if step.site().kind == Construct::Enter {
            self.patterns.keep(clauses)
        } else {
            KeptList::whole(clauses)
        };
        // `extend` builds each change in its place, where `push` copies it.
        step.changes
            .extend(self.outcome.effects.iter().map(|effect| {
                let clause = clauses.get(effect.map);
                let mapping = match effect.action {
                    Action::Created => {
                        process.adopt(effect.mapping, &clause, kept.origin(effect.map))
                    }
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
                    is_first_copy: false,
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
        let mapping = process.find(pending.begin.device, address)?;
        let is_named = mapping.item().expression.is_some()
            && mapping.origin().entry().object_base() == address;
        is_named.then(|| mapping.origin().own_name().into())
    };
    process
        .catalog
        .clauses(&pending.site, &pending.list, mappers, &mapped_name)
}

/// Leaves with each new mapping what it cost, so that no rule has to keep that for millions of them.
fn note_creations(step: &mut Step) {
    for created in step.with(Action::Created) {
        created.mapping.creation_time.set(step.time_for(created));
    }
    for index in 1..step.changes.len() {
        let (created, next) = (&step.changes[index - 1], &step.changes[index]);
        if created.action == Action::Created
            && next.action == Action::CopiedIn
            && next.clause.index == created.clause.index
            && next.span == created.span
        {
            created.mapping.has_first_copy.set(true);
            step.changes[index].is_first_copy = true;
        }
    }
}

/// Gives the step its evidence, and says where the evidence and the model disagree.
fn weigh(process: &mut Process, step: &mut Step, evidence: &Evidence) {
    evidence::attach_hashes(&mut step.changes, &evidence.hashes);
    evidence::attach_usages(&mut step.changes, &evidence.usages);
    let unmatched = evidence::attach_differences(&mut step.changes, &evidence.differences);
    // The evidence is that of the runtime that ran.
    if process.is_simulated() {
        return;
    }
    let site = step.site();
    if unmatched > 0 && process.ledger.knows(Topic::Table) == Known::Seen {
        process.ledger.notice(format!(
            "{}: --deep compared bytes that the replay does not find mapped there, and they were \
             not judged",
            site.place
        ));
    }
    if process.ledger.is_realigned(step.device) {
        return name_unmoved(process, step, &evidence.placed);
    }
    for change in step.with(Action::Created) {
        let Some(origin) = observed_origin(change, &evidence.placed) else {
            continue;
        };
        change.mapping.observed_origin.set(NonZeroU64::new(origin));
        // Every allocator aligns to 16 at least.
        if origin.is_multiple_of(HOST_BLOCK_ALIGNMENT) || site.contradicted.replace(true) {
            continue;
        }
        let consequence = if process.is_untested() {
            "only the runs whose addresses were observed are judged there"
        } else {
            "alignment is not judged there"
        };
        process.ledger.notice(format!(
            "{}: device addresses do not follow the padding rule of {}, so {consequence}",
            site.place,
            process.behaviour().llvm
        ));
    }
}

/// Names what `--realign` has left less aligned than it is on the host.
fn name_unmoved(process: &mut Process, step: &Step, placed: &[u64]) {
    let mut unmoved = Vec::new();
    for change in step.with(Action::Created) {
        let is_elsewhere = |origin: u64| {
            !origin
                .wrapping_sub(change.mapping.block_origin)
                .is_multiple_of(GPU_BLOCK_ALIGNMENT)
        };
        if observed_origin(change, placed).is_some_and(is_elsewhere) {
            unmoved.push((change.clause.clone(), "its allocation was not recognised"));
        }
    }
    let entries = || step.clauses.maps.iter().map(|map| &map.entry);
    if entries().any(|it| it.has(Flags::PRIVATE)) {
        let offsets = process.behaviour().padding.pack(entries());
        for (clause, offset) in step.clauses.iter().zip(offsets) {
            let alignment = |address| alignment_of(address, HOST_BLOCK_ALIGNMENT);
            let needed =
                alignment(clause.entry().begin).min(alignment(clause.entry().span().len()));
            if offset.is_some_and(|it| alignment(it) < needed) {
                unmoved.push((clause, "it shares a buffer with other firstprivate items"));
            }
        }
    }
    for (clause, cause) in unmoved {
        process.ledger.notice(format!(
            "{}: --realign could not move `{}`: {cause}",
            step.site().place,
            clause.label()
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
