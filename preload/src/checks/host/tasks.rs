//! Follows `nowait` constructs and asynchronous copies until something waits for them, and marks the
//! host's bytes that they use meanwhile.

use super::judge::{self, Actor};
use super::pages::{self, page_of};
use super::state::{STATE, State, Work, is_on};
use super::{marks, modules, report};
use crate::base::arch::Caller;
use crate::process::device_memory::{self, MEMORY};
use crate::process::{runtime, trace};
use omplens_core::device::marks::WRITTEN;
use omplens_core::effect::Access;
use omplens_core::host::marks::{BUSY, IN_FLUX, IN_USE};
use omplens_core::host::tasks::{Dependence, Task, TaskId, Use, Wait};
use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, HostObstacle, Operation, Party, Race};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MOST_UNFINISHED: usize = 256;
/// Of the bytes that one copy changes on the host, so many runs are marked as written.
const MOST_RUNS: usize = 4096;

static HAS_UNFINISHED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The next task's id when this thread's innermost `taskgroup` began, or less.
    static GROUP_BEGAN: Cell<TaskId> = const { Cell::new(0) };
}

/// Takes no lock.
pub fn has_unfinished() -> bool {
    HAS_UNFINISHED.load(Relaxed)
}

/// `routine` is the call of an asynchronous routine, if the task is no directive's.
pub fn task_created(dependences: Vec<Dependence>, routine: Option<Caller>) -> Option<TaskId> {
    is_on().then_some(())?;
    let level = runtime::parallel_level();
    let routine = routine.and_then(|it| trace::with(|recorder| recorder.code(it.address()))?);
    let mut state = STATE.lock();
    (!state.has_lost_tasks).then_some(())?;
    state.end_tasks(Wait::FromLevel(level + 1));
    if state.tasks.len() == MOST_UNFINISHED {
        let oldest = state.tasks.forget_oldest();
        if !oldest.uses.is_empty() {
            modules::note_unchecked(HostObstacle::ManyTasks, None);
        }
        state.unmark(vec![oldest]);
    }
    let task = state.tasks.add(trace::thread(), level, dependences);
    HAS_UNFINISHED.store(true, Relaxed);
    state.routines.extend(routine.map(|it| (task, it)));
    Some(task)
}

pub fn stop_following_tasks() {
    let mut state = STATE.lock();
    state.has_lost_tasks = true;
    state.end_tasks(Wait::FromLevel(0));
    modules::note_unchecked(HostObstacle::ManyTasks, None);
}

/// Says which task this thread runs from now on, and gives the one before.
pub fn run_task(task: Option<TaskId>) -> Option<TaskId> {
    std::mem::replace(&mut STATE.lock().work().task, task)
}

/// `unfinished` is the code of the task that it has just created, if that has not run yet.
pub fn creator_goes_on(unfinished: Option<u64>) {
    if unfinished.is_some() {
        modules::note_unchecked(HostObstacle::SlowTask, unfinished);
    }
    judge::watch_stack(&STATE.lock());
}

pub fn waits(wait: Wait) {
    STATE.lock().end_tasks(wait);
}

pub fn group_begins() {
    GROUP_BEGAN.set(STATE.lock().tasks.next_id());
}

/// An outer group then counts as having begun with the program.
pub fn group_ends() {
    let began = GROUP_BEGAN.take();
    if has_unfinished() {
        waits(Wait::Since(began));
    }
}

fn mark(state: &mut State, used: &Use) {
    let bit = if used.party.operation.writes() {
        IN_FLUX
    } else {
        IN_USE
    };
    let mut memory = MEMORY.lock();
    for part in used
        .runs
        .iter()
        .filter(|it| marks::covers(**it))
        .flat_map(|run| pages::parts(*run))
    {
        if !state.pages.has(page_of(part.begin)) {
            state.pages.open(&mut memory, page_of(part.begin));
        }
        marks::of(part).update(|word| word | bit);
    }
}

impl State {
    pub(super) fn end_tasks(&mut self, wait: Wait) {
        let ended = self.tasks.wait(wait);
        self.unmark(ended);
    }

    fn unmark(&mut self, ended: Vec<Task>) {
        HAS_UNFINISHED.store(!self.tasks.is_empty(), Relaxed);
        for task in &ended {
            self.routines.remove(&task.id);
        }
        let uses = ended
            .iter()
            .flat_map(|it| &it.uses)
            .filter(|it| it.block.is_none());
        let hull_of = |used: &Use| {
            used.runs
                .iter()
                .copied()
                .reduce(Span::hull)
                .unwrap_or_default()
        };
        for hull in uses.map(hull_of) {
            for part in self.pages.marked_parts(hull) {
                marks::of(part).update(|word| word & !BUSY);
            }
            let others = self
                .tasks
                .uses()
                .filter(|it| it.block.is_none() && hull_of(it).overlaps(hull));
            for other in Vec::from_iter(others.cloned()) {
                mark(self, &other);
            }
        }
    }

    /// The use that nothing orders before this thread's access.
    fn conflict(&mut self, runs: &[Span], writes: bool) -> Option<(Use, Span)> {
        let actor = self.work().task;
        self.tasks.conflict(actor, runs, writes)?;
        // No call marks the end of a parallel region.
        if actor.is_none() {
            self.end_tasks(Wait::FromLevel(runtime::parallel_level() + 1));
        }
        let (used, span) = self.tasks.conflict(actor, runs, writes)?;
        Some((used.clone(), span))
    }

    pub(super) fn meet_tasks_on_host(&mut self, actor: &Actor, access: Access, is_release: bool) {
        let Some((used, span)) = self.conflict(&[access.span], access.operation.writes()) else {
            return;
        };
        // It is one bug, however often it happens.
        for run in &used.runs {
            for part in self.pages.marked_parts(*run) {
                marks::of(part).update(|word| word & !BUSY);
            }
        }
        let other = Party {
            site: None,
            argument: None,
            operation: access.operation,
            stack: report::stack(self),
            function: actor.function.map(String::from),
        };
        report::race(self, race(used, other, span, None, is_release));
    }

    /// For what this thread's construct or routine reads or writes.
    pub(super) fn add_use(&mut self, used: Use) {
        if let Some((earlier, span)) = self.conflict(&used.runs, used.party.operation.writes()) {
            let mut other = used.party.clone();
            if other.site.is_none() && other.stack.is_empty() {
                other.stack = report::stack(self);
            }
            report::race(self, race(earlier, other, span, used.block, false));
        }
        let Some(task) = self.work().task.filter(|it| self.tasks.has(*it)) else {
            return;
        };
        if used.block.is_none() {
            mark(self, &used);
        }
        self.tasks.add_use(task, used);
    }

    fn party(&mut self, operation: Operation) -> Party {
        let Work { site, task, .. } = *self.work();
        let routine = task.and_then(|it| self.routines.get(&it).copied());
        Party {
            site,
            argument: None,
            operation,
            stack: Vec::from_iter(routine),
            function: None,
        }
    }

    pub(super) fn meet_tasks_in_copy(&mut self, from: Span, to: Span) {
        if self.tasks.is_empty() {
            return;
        }
        for (span, mut operation) in [(from, Operation::Read), (to, Operation::Write)] {
            let block = MEMORY
                .lock()
                .blocks
                .live_at(span.begin)
                .map(|it| it.describe());
            let work = self.work();
            // Anything else is a private copy, or the runtime's own.
            let is_the_programs = block.is_some()
                || work.site.is_none()
                || work.mapped.iter().any(|it| it.overlaps(span));
            if span.is_empty()
                || !is_the_programs
                || (block.is_none() && device_memory::holds(span.begin))
            {
                continue;
            }
            if block.is_none() && operation == Operation::Write && work.site.is_some() {
                // Bytes that come back as they were sent change nothing for a reader.
                let party = self.party(Operation::Write);
                self.add_use(Use {
                    runs: results_among(from, to),
                    block,
                    party,
                });
                operation = Operation::Read;
            }
            let party = self.party(operation);
            self.add_use(Use {
                runs: vec![span],
                block,
                party,
            });
        }
    }

    pub(super) fn meet_tasks_at_end_of(&mut self, block: DeviceBlock) {
        // A directive only drops a reference, and the task may hold its own.
        if self.work().site.is_none()
            && let Some((used, span)) = self.conflict(&[block.span], true)
        {
            let other = Party {
                stack: report::stack(self),
                ..self.party(Operation::Write)
            };
            report::race(self, race(used, other, span, Some(block), true));
        }
        self.tasks.forget(block.span);
    }
}

fn race(
    unfinished: Use,
    other: Party,
    span: Span,
    block: Option<DeviceBlock>,
    is_release: bool,
) -> Race {
    Race {
        thread: trace::thread(),
        unfinished: unfinished.party,
        other,
        span,
        block,
        is_release,
    }
}

/// The parts of `host` that a copy from `copy` gives what kernels wrote.
fn results_among(copy: Span, host: Span) -> Vec<Span> {
    let memory = MEMORY.lock();
    let Some(block) = memory.blocks.live_at(copy.begin) else {
        return Vec::new();
    };
    let marks = block.marks(copy);
    let runs = marks.runs(|word| word & WRITTEN).take(MOST_RUNS);
    runs.map(|it| Span::sized(host.begin + it.start as u64, it.len() as u64))
        .collect()
}
