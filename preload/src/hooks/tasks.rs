//! What the program's imports of libomp's tasks and waits are redirected to, under `--sanitize`.
//!
//! A target task is handed to the runtime as it is. Its creator then waits until it has run, so that
//! its accesses are known before the next ones, and a race shows whatever the timing.

use super::redirection::{Real, Replacement};
use crate::base::guard::own;
use crate::base::linker;
use crate::observe::tasks::{self, Wait};
use omplens_core::host::tasks::Dependence;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// libomp's `kmp_depend_info_t`.
#[repr(C)]
struct DependInfo {
    address: u64,
    length: u64,
    flags: u8,
}

/// The head of its `kmp_task_t`.
#[repr(C)]
struct TaskHead {
    shared: u64,
    routine: u64,
}

type Routine = extern "C-unwind" fn(thread: i32, task: *mut TaskHead) -> i32;
type Submit = extern "C-unwind" fn(
    u64,
    i32,
    *mut TaskHead,
    i32,
    *const DependInfo,
    i32,
    *const DependInfo,
) -> i32;

thread_local! {
    /// The task that this thread allocated last is a target task, and has not been handed over.
    static HAS_TARGET_TASK: Cell<bool> = const { Cell::new(false) };
}

/// Declares functions that look at their first six arguments, and then jump to the real ones. So they
/// can have any number, and see their true caller.
macro_rules! watched {
    ($($name:ident => |$arguments:pat_param| $body:expr;)*) => {
        fn watcher(name: &[u8]) -> Option<Replacement> {
            $(if name == stringify!($name).as_bytes() {
                static REAL: Real = Real(AtomicU64::new(0));
                extern "C" fn look(arguments: &[u64; 6]) -> u64 {
                    let $arguments = *arguments;
                    $body;
                    REAL.0.load(Relaxed)
                }
                #[unsafe(naked)]
                extern "C" fn stub() {
                    jump_after_look!(look)
                }
                return Some((stringify!($name), stub as *const () as u64, &REAL));
            })*
            None
        }
    };
}

watched! {
    __kmpc_omp_target_task_alloc => |_| HAS_TARGET_TASK.set(true);
    __kmpc_omp_task_alloc => |[_, _, flags, ..]| host_task_allocated(flags);
    __kmpc_omp_task_begin_if0 => |_| HAS_TARGET_TASK.set(false);
    __kmpc_omp_taskwait => |_| tasks::waits(Wait::Children);
    __kmpc_omp_wait_deps => |[_, _, count, list, ..]| waits_for(count, list);
    __kmpc_omp_taskwait_deps_51 => |[_, _, count, list, ..]| waits_for(count, list);
    __kmpc_taskgroup => |_| tasks::waits(Wait::GroupBegins);
    __kmpc_end_taskgroup => |_| tasks::waits(Wait::GroupEnds);
    __kmpc_barrier => |_| tasks::waits(Wait::Barrier);
    __kmpc_cancel_barrier => |_| tasks::waits(Wait::Barrier);
    __kmpc_copyprivate => |_| tasks::waits(Wait::Barrier);
    __kmpc_reduce => |_| tasks::waits(Wait::Barrier);
    __kmpc_end_serialized_parallel => |_| tasks::waits(Wait::Barrier);
    __kmpc_fork_call => |_| tasks::waits(Wait::RegionBegins);
    __kmpc_fork_call_if => |_| tasks::waits(Wait::RegionBegins);
    __kmpc_serialized_parallel => |_| tasks::waits(Wait::RegionBegins);
}

static SUBMIT: Real = Real(AtomicU64::new(0));
static SUBMIT_WITH_DEPENDENCES: Real = Real(AtomicU64::new(0));

pub fn replacement(name: &[u8]) -> Option<Replacement> {
    match name {
        b"__kmpc_omp_task" => Some(("__kmpc_omp_task", submit as *const () as u64, &SUBMIT)),
        b"__kmpc_omp_task_with_deps" => Some((
            "__kmpc_omp_task_with_deps",
            submit_with_dependences as *const () as u64,
            &SUBMIT_WITH_DEPENDENCES,
        )),
        _ if name.starts_with(b"__kmpc_") => watcher(name),
        _ => None,
    }
}

fn host_task_allocated(flags: u64) {
    const TIED: u64 = 1;
    HAS_TARGET_TASK.set(false);
    if flags & TIED == 0 {
        tasks::note_untied();
    }
}

fn waits_for(count: u64, list: u64) {
    // SAFETY: these are the arguments of the program's own call.
    tasks::waits_for(|| unsafe { dependences(count as i32, list as *const DependInfo) });
}

/// # Safety
/// The list must have so many elements.
unsafe fn dependences(count: i32, list: *const DependInfo) -> Vec<Dependence> {
    const IN: u8 = 0x1;
    const IN_OUT_SET: u8 = 0x8;
    const ALL_MEMORY: u8 = 0x80;
    let mut dependences = Vec::new();
    for index in 0..count.max(0) as usize {
        // SAFETY: the caller vouches for it.
        let DependInfo { address, flags, .. } = unsafe { list.add(index).read() };
        dependences.push(match flags {
            _ if flags & ALL_MEMORY != 0 || address == u64::MAX => Dependence::AllMemory,
            IN => Dependence::In(address),
            IN_OUT_SET => Dependence::InOutSet(address),
            _ => Dependence::Out(address),
        });
    }
    dependences
}

unsafe extern "C-unwind" fn submit(place: u64, thread: i32, task: *mut TaskHead) -> i32 {
    // SAFETY: that is its prototype.
    let real: extern "C-unwind" fn(u64, i32, *mut TaskHead) -> i32 =
        unsafe { linker::function(SUBMIT.0.load(Relaxed)) };
    // SAFETY: the program's own task.
    unsafe { hand_over(task, Vec::new, || real(place, thread, task)) }
}

unsafe extern "C-unwind" fn submit_with_dependences(
    place: u64,
    thread: i32,
    task: *mut TaskHead,
    count: i32,
    list: *const DependInfo,
    other_count: i32,
    others: *const DependInfo,
) -> i32 {
    // SAFETY: that is its prototype.
    let real: Submit = unsafe { linker::function(SUBMIT_WITH_DEPENDENCES.0.load(Relaxed)) };
    // SAFETY: the program's own task and lists.
    unsafe {
        let all = || [dependences(count, list), dependences(other_count, others)].concat();
        hand_over(task, all, || {
            real(place, thread, task, count, list, other_count, others)
        })
    }
}

/// # Safety
/// The task must be one that the runtime has allocated, and has not been given yet.
unsafe fn hand_over(
    task: *mut TaskHead,
    dependences: impl FnOnce() -> Vec<Dependence>,
    forward: impl FnOnce() -> i32,
) -> i32 {
    if !HAS_TARGET_TASK.take() {
        tasks::waits_for(dependences);
        return forward();
    }
    // SAFETY: the caller vouches for it, so no other thread has it.
    let head = unsafe { &mut *task };
    let Some(Some(submitted)) = own(|| tasks::submit(task as u64, head.routine, dependences()))
    else {
        return forward();
    };
    head.routine = run as *const () as u64;
    let result = forward();
    submitted.wait();
    result
}

extern "C-unwind" fn run(thread: i32, task: *mut TaskHead) -> i32 {
    tasks::run(task as u64, |routine| {
        // SAFETY: the runtime lends this thread the task.
        unsafe { (*task).routine = routine };
        // SAFETY: it is the routine that the task had.
        let routine: Routine = unsafe { linker::function(routine) };
        routine(thread, task)
    })
}
