//! Keeps our own work off a stack that may be too small for it.
//!
//! A program's thread or fibre may have only a few pages to spare. Unless its stack is known to have
//! room, the work runs on one that is borrowed for the moment.

use super::stacks::{self, Loan};
use super::{memory, sys};
use corosensei::stack::{Stack, StackPointer};
use omplens_core::span::Span;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

/// Our work calls the OpenMP runtime and the CUDA driver, and this is enough for those too.
const NEEDED: u64 = 256 << 10;
const SIZE: u64 = 4 * NEEDED;

/// The stacks that nobody is using, or 0.
static IDLE: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

/// `work` must not unwind.
pub fn with_room(work: &mut dyn FnMut()) {
    let here = &raw const work as u64;
    if stacks::has_room(here, NEEDED) {
        // Were it inlined, its locals would lie in this frame either way.
        return std::hint::black_box(work)();
    }
    let Some(stack) = borrow() else {
        return std::hint::black_box(work)();
    };
    let outer = stacks::replace_loan(Some(Loan {
        stack,
        left_at: here,
    }));
    corosensei::on_stack(Borrowed(stack), work);
    stacks::replace_loan(outer);
    give_back(stack);
}

/// Each thread starts with another, so that they rarely meet.
fn idle_places() -> impl Iterator<Item = &'static AtomicU64> {
    let (before, after) = IDLE.split_at(sys::thread_id() as usize % IDLE.len());
    after.iter().chain(before)
}

fn borrow() -> Option<Span> {
    for place in idle_places() {
        let begin = place.swap(0, Ordering::Acquire);
        if begin != 0 {
            return Some(Span::sized(begin, SIZE));
        }
    }
    let _errno = sys::keep_errno();
    let pages = memory::map_zeros(SIZE as usize)?;
    Some(Span::sized(pages.as_ptr() as u64, SIZE))
}

fn give_back(stack: Span) {
    let takes_it = |place: &AtomicU64| {
        let swapped = place.compare_exchange(0, stack.begin, Ordering::Release, Ordering::Relaxed);
        swapped.is_ok()
    };
    if !idle_places().any(takes_it)
        && let Some(pages) = NonNull::new(stack.begin as *mut u8)
    {
        // SAFETY: `borrow` mapped them with this size, and the work on them has ended.
        unsafe { memory::unmap(pages, SIZE as usize) };
    }
}

struct Borrowed(Span);

// SAFETY: the range is aligned, writable memory that nothing else uses during the loan.
unsafe impl Stack for Borrowed {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.0.end as usize).unwrap_or(StackPointer::MAX)
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.0.begin as usize).unwrap_or(StackPointer::MAX)
    }
}
