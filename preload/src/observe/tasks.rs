//! Tells the host's checker of target tasks and of waits, and holds a task's creator back until the
//! task has run.

use crate::base::arch::Caller;
use crate::base::guard::own;
use crate::checks::host;
use crate::process::{runtime, trace};
use omplens_core::host::tasks::{self, Dependence};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// A task may be waiting for work that its creator has yet to do, so the creator gives up in the end.
const PATIENCE_FOR_START: Duration = Duration::from_secs(1);
const PATIENCE_FOR_END: Duration = Duration::from_secs(10);
const YIELDING: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(100);
/// Further tasks that have not run yet are handed over unwatched.
const SLOTS: usize = 1024;

/// An untied task can wait on another thread than the one on which it created its children.
static HAS_UNTIED_TASKS: AtomicBool = AtomicBool::new(false);
/// The routines of the tasks that have outlasted their creator's patience.
static SLOW_ROUTINES: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];
static PENDING: [Slot; SLOTS] = [const { Slot::new() }; SLOTS];

static USED_SLOTS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static ROUTINE_CALLER: Cell<Option<Caller>> = const { Cell::new(None) };
}

/// A task between its creator and the thread that runs it. It takes no lock, because the task must
/// run also after a fault of ours.
struct Slot {
    /// The task's address until it starts, 0 if the slot is free, and [`Slot::RUNNING`] in between.
    task: AtomicU64,
    routine: AtomicU64,
    id: AtomicU64,
    finished_count: AtomicU64,
}

impl Slot {
    const RUNNING: u64 = 1;

    const fn new() -> Self {
        Self {
            task: AtomicU64::new(0),
            routine: AtomicU64::new(0),
            id: AtomicU64::new(0),
            finished_count: AtomicU64::new(0),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Wait {
    Children,
    GroupBegins,
    GroupEnds,
    Barrier,
    /// Any earlier parallel region of this thread has ended.
    RegionBegins,
}

pub fn note_untied() {
    HAS_UNTIED_TASKS.store(true, Relaxed);
}

/// Before the call that waits, in which none of this task's own code runs.
pub fn waits(wait: Wait) {
    if !host::has_unfinished() && !matches!(wait, Wait::GroupEnds) {
        return;
    }
    own(|| match wait {
        Wait::Children if HAS_UNTIED_TASKS.load(Relaxed) => host::waits(tasks::Wait::FromLevel(0)),
        Wait::Children => host::waits(tasks::Wait::Children {
            thread: trace::thread(),
        }),
        Wait::GroupBegins => host::group_begins(),
        Wait::GroupEnds => host::group_ends(),
        Wait::Barrier => host::waits(tasks::Wait::FromLevel(runtime::parallel_level())),
        Wait::RegionBegins => host::waits(tasks::Wait::FromLevel(runtime::parallel_level() + 1)),
    });
}

pub fn waits_for(dependences: impl FnOnce() -> Vec<Dependence>) {
    if host::has_unfinished() {
        own(|| host::waits(tasks::Wait::Dependences(&dependences())));
    }
}

/// Runs a call of the program's that may make a task inside the runtime.
pub fn in_routine<R>(caller: Caller, forward: impl FnOnce() -> R) -> R {
    let outer = ROUTINE_CALLER.replace(Some(caller));
    let result = forward();
    ROUTINE_CALLER.set(outer);
    result
}

/// A task that is about to be handed to the runtime.
pub struct Submitted {
    slot: &'static Slot,
    routine: u64,
    finished_before: u64,
}

/// `None` if it is not watched.
pub fn submit(task: u64, routine: u64, dependences: Vec<Dependence>) -> Option<Submitted> {
    let id = host::task_created(dependences, ROUTINE_CALLER.get())?;
    let is_taken = |slot: &Slot| {
        slot.task
            .compare_exchange(0, task, Acquire, Relaxed)
            .is_ok()
    };
    // A task that was cancelled never ran, and its address is in use again.
    let left_over = PENDING
        .iter()
        .take(USED_SLOTS.load(Relaxed))
        .position(|it| it.task.load(Relaxed) == task);
    let Some(index) = left_over.or_else(|| PENDING.iter().position(is_taken)) else {
        // Its accesses could not be told from its creator's.
        host::stop_following_tasks();
        return None;
    };
    USED_SLOTS.fetch_max(index + 1, Relaxed);
    let slot = &PENDING[index];
    slot.routine.store(routine, Relaxed);
    slot.id.store(id, Relaxed);
    let finished_before = slot.finished_count.load(Relaxed);
    Some(Submitted {
        slot,
        routine,
        finished_before,
    })
}

impl Submitted {
    pub fn wait(self) {
        let _errno = crate::base::sys::keep_errno();
        let began = Instant::now();
        let is_slow = SLOW_ROUTINES
            .iter()
            .map(|it| it.load(Relaxed))
            .take_while(|it| *it != 0)
            .any(|it| it == self.routine);
        let has_finished = || self.slot.finished_count.load(Acquire) != self.finished_before;
        while !is_slow && !has_finished() {
            let has_started = self.slot.task.load(Relaxed) == Slot::RUNNING;
            let waited = began.elapsed();
            if waited
                > if has_started {
                    PATIENCE_FOR_END
                } else {
                    PATIENCE_FOR_START
                }
            {
                let is_noted = |it: &AtomicU64| {
                    it.compare_exchange(0, self.routine, Relaxed, Relaxed)
                        .is_ok()
                };
                let _ = SLOW_ROUTINES.iter().any(is_noted);
                break;
            }
            if waited < YIELDING {
                std::thread::yield_now();
            } else {
                std::thread::sleep(NAP);
            }
        }
        own(|| host::creator_goes_on((!has_finished()).then_some(self.routine)));
    }
}

/// Runs a task that was submitted. `call` gets its own routine.
pub fn run(task: u64, call: impl FnOnce(u64) -> i32) -> i32 {
    let Some(slot) = PENDING.iter().find(|it| it.task.load(Acquire) == task) else {
        return 0;
    };
    slot.task.store(Slot::RUNNING, Relaxed);
    let outer = own(|| host::run_task(Some(slot.id.load(Relaxed)))).flatten();
    let result = call(slot.routine.load(Relaxed));
    own(|| host::run_task(outer));
    slot.finished_count.fetch_add(1, Release);
    slot.task.store(0, Release);
    result
}
