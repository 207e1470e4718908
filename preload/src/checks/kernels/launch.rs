//! The kernels that are running.

use super::image::CheckedImage;
use super::state::State;
use super::{STATE, own_memory, unset};
use crate::base::arch::Caller;
use crate::base::{linker, stacks, sys};
use crate::process::device_memory::MEMORY;
use crate::process::{areas, heap, trace};
use omplens_core::device::marks;
use omplens_core::map::Entry;
use omplens_core::model::Mapping;
use omplens_core::span::Span;
use omplens_core::trace::Obstacle;
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The length of [`State::running`], for those who may not take the lock.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// It has run a kernel's code, and has not been seen to return to the host's.
    static HAS_TRAPPED: Cell<bool> = const { Cell::new(false) };
}

/// What is known about a launch before its kernel starts.
pub struct Plan {
    /// The id of its `site` record.
    pub site: u32,
    pub device: i32,
    pub caller: Caller,
    pub shares_memory: bool,
    /// On the launching thread's stack, this lies between the program's frames and the runtime's.
    pub frame: u64,
    /// With mappers expanded. A literal's `begin` is its value.
    pub entries: Vec<Entry>,
    /// To be called before the kernel's first access to a `declare target` variable's device copy.
    pub variable_touched: fn(variable: &Mapping, copy: Span),
    /// For a mapping that was made without a copy.
    pub has_host_changed: fn(&Mapping) -> bool,
}

pub struct Launch {
    pub plan: Plan,
    /// From 1 on.
    pub number: u64,
    pub thread: u32,
    /// That of the launching thread.
    pub thread_address: u64,
    stack: Span,
    entered: OnceBox<Entered>,
}

struct Entered {
    image: &'static CheckedImage,
    kernel: u64,
}

/// A kernel, from just before its start until it has finished.
pub struct Running(Arc<Launch>);

impl Running {
    pub fn start(plan: Plan) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let number = COUNT.fetch_add(1, Relaxed);
        let stack = stack_around(plan.frame);
        let launch = Arc::new(Launch {
            plan,
            number,
            thread: trace::thread(),
            thread_address: sys::thread_address(),
            stack,
            entered: OnceBox::new(),
        });
        let mut state = STATE.lock();
        state.running.push(launch.clone());
        RUNNING.store(state.running.len(), Relaxed);
        let mut memory = MEMORY.lock();
        memory.blocks.launches += 1;
        let has_unmarked_block = memory.has_unmarked_block;
        drop(memory);
        if has_unmarked_block {
            state.note_unchecked(&launch, Obstacle::LargeBlock, None);
        }
        Self(launch)
    }

    pub fn finish(self) {
        HAS_TRAPPED.set(false);
        let mut state = STATE.lock();
        let Self(launch) = self;
        if launch.entered.get().is_none() {
            let obstacle = state.image_obstacle;
            state.note_unchecked(&launch, obstacle, None);
        }
        state.accounts.remove(&launch.number);
        state.running.retain(|it| it.number != launch.number);
        RUNNING.store(state.running.len(), Relaxed);
        let is_alone = state.running.is_empty();
        for granted in state.granted.drain(..) {
            own_memory::revoke(granted);
        }
        if is_alone && !state.destinations.is_empty() {
            unset::mark_copies(launch.thread, std::mem::take(&mut state.destinations));
        }
        // From now on, this bit tells that a later kernel has read what was written.
        for write in std::mem::take(&mut state.first_writes) {
            if is_alone && let Some(block) = MEMORY.lock().blocks.holding(write) {
                block
                    .all_marks()
                    .update(|word| word & !marks::READ_AS_WRITTEN);
            }
        }
    }
}

impl Launch {
    pub fn enter(&self, image: &'static CheckedImage, kernel: u64) {
        let _ = self.entered.set(Box::new(Entered { image, kernel }));
    }

    /// The part of its thread's stack that the kernel and the runtime use.
    pub fn kernel_stack(&self) -> Span {
        self.stack.intersection(Span::between(0, self.plan.frame))
    }

    pub fn host_stack(&self) -> Span {
        Span::between(self.kernel_stack().end, self.stack.end)
    }
}

/// The program may launch from a fibre, whose stack is a block or a variable of its own.
fn stack_around(frame: u64) -> Span {
    let threads = stacks::whole_stack();
    if threads.contains(frame) {
        return threads;
    }
    heap::block_at(frame)
        .or_else(|| areas::at(frame))
        .or_else(|| linker::with_object_at(frame, |it| it.span()))
        .unwrap_or_default()
}

/// The launch that this thread made.
pub fn own(state: &State) -> Option<Arc<Launch>> {
    let thread = trace::thread();
    state
        .running
        .iter()
        .rfind(|it| it.thread == thread)
        .cloned()
}

/// The launch for which this thread runs an instruction of an image.
pub fn behind(state: &State, image: &CheckedImage, address: u64) -> Option<Arc<Launch>> {
    let thread = trace::thread();
    let mut best = None;
    let mut least = u64::MAX;
    for launch in &state.running {
        let Some(entered) = launch.entered.get() else {
            continue;
        };
        // Compilers put a kernel's parallel regions right behind it.
        let distance = if launch.thread == thread {
            0
        } else {
            address.wrapping_sub(entered.kernel)
        };
        if std::ptr::eq(entered.image, image) && distance <= least {
            best = Some(launch);
            least = distance;
        }
    }
    best.cloned()
}

pub fn note_trap() {
    HAS_TRAPPED.set(true);
}

/// Whether what this thread allocates may be a kernel's. Takes no lock.
pub fn is_in_kernel() -> bool {
    RUNNING.load(Relaxed) > 0 && HAS_TRAPPED.get()
}

pub fn forked() {
    RUNNING.store(0, Relaxed);
}
