//! A kernel's tasks, each of which runs at once on its creator.

use super::thread::{self, Thread};
use crate::process::heap::{self, Holder};
use omplens_core::span::Span;

/// In libomp's flags of a task.
const HAS_DESTRUCTORS: u64 = 0x8;
const ALIGNMENT: usize = 64;

/// Ours, in front of the task.
#[repr(C, align(64))]
struct Prefix {
    flags: u64,
    /// An untied task hands itself in again at each point where it may move.
    running: u32,
}

/// libomp's `kmp_task_t`, which the compiler's private variables follow.
#[repr(C)]
struct Task {
    shared: u64,
    routine: u64,
    part: i32,
    destructors: u64,
}

/// Gives the task's address, or 0.
pub fn allocate(flags: u64, task_size: usize, shared_size: usize, routine: u64) -> u64 {
    let task_size = task_size.max(size_of::<Task>()).next_multiple_of(ALIGNMENT);
    let size = (size_of::<Prefix>() + task_size + shared_size).next_multiple_of(ALIGNMENT);
    // SAFETY: the block is fresh, and has room for both values.
    unsafe {
        let prefix = libc::aligned_alloc(ALIGNMENT, size).cast::<Prefix>();
        if prefix.is_null() {
            return 0;
        }
        let block = Span::sized(prefix as u64, size as u64);
        // It may lie where the program has freed a block.
        heap::add(block, Holder::Library);
        thread::allocated(block);
        prefix.write(Prefix { flags, running: 0 });
        let task = prefix.add(1).cast::<Task>();
        task.write(Task {
            shared: task as u64 + task_size as u64,
            routine,
            part: 0,
            destructors: 0,
        });
        task as u64
    }
}

/// # Safety
/// The task must be one from [`allocate`] that has not ended.
pub unsafe fn run(creator: &Thread, task: u64) {
    // SAFETY: the caller vouches for it.
    unsafe {
        begin(task);
        let routine = (*(task as *const Task)).routine;
        thread::call(routine, &[creator.team.worker.libomp_id as u64, task], None);
        end(creator, task);
    }
}

/// # Safety
/// As for [`run`].
pub unsafe fn begin(task: u64) {
    // SAFETY: the caller vouches for it.
    unsafe { (*(task as *mut Prefix).sub(1)).running += 1 };
}

/// # Safety
/// The task must have begun.
pub unsafe fn end(creator: &Thread, task: u64) {
    // SAFETY: the caller vouches for it, and nothing uses it after its last end.
    unsafe {
        let prefix = (task as *mut Prefix).sub(1);
        (*prefix).running -= 1;
        if (*prefix).running > 0 {
            return;
        }
        if (*prefix).flags & HAS_DESTRUCTORS != 0 {
            let destructors = (*(task as *const Task)).destructors;
            thread::call(
                destructors,
                &[creator.team.worker.libomp_id as u64, task],
                None,
            );
        }
        heap::take(prefix as u64);
        libc::free(prefix.cast());
    }
}
