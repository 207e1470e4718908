//! Code that runs on a stack of its own, so that it can pause and let other code run.

use super::guard::own;
use super::lock::Lock;
use super::{memory, stacks, sys};
use corosensei::stack::{Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use omplens_core::span::Span;
use std::cell::RefCell;
use std::rc::Rc;

/// Each further area has room for twice as many.
const STACKS_IN_FIRST_AREA: u64 = 256;
/// A guard page splits a mapping in two, and a process may have only so many.
const GUARDED_STACKS: u64 = 4096;
/// The stacks' tops differ by multiples of this, so that they do not share a set of the cache.
const STAGGER: u64 = 5 * 64;
const STAGGERS: u64 = 200;

pub static STOCK: Lock<Stock> = Lock::new(Stock {
    stack_size: 0,
    free: Vec::new(),
    unused: Span { begin: 0, end: 0 },
    made: 0,
});

pub struct Stock {
    stack_size: u64,
    free: Vec<Span>,
    /// The rest of the latest area.
    unused: Span,
    made: u64,
}

/// Whether there is room for fibres. The first call decides how large their stacks are.
pub fn set_up(stack_size: u64) -> bool {
    let mut stock = STOCK.lock();
    if stock.stack_size == 0 {
        stock.stack_size = stack_size.next_multiple_of(sys::page_size());
    }
    stock.made > 0 || !stock.unused.is_empty() || stock.add_area().is_some()
}

impl Stock {
    fn add_area(&mut self) -> Option<()> {
        let size = (self.made + STACKS_IN_FIRST_AREA).checked_mul(self.stack_size)?;
        let begin = memory::map_sparse_zeros(size as usize)?.as_ptr() as u64;
        self.unused = Span::sized(begin, size);
        stacks::add_fibre_area(self.unused);
        Some(())
    }

    fn take(&mut self) -> Option<Span> {
        if let Some(stack) = self.free.pop() {
            return Some(stack);
        }
        if self.unused.is_empty() {
            self.add_area()?;
        }
        let mut stack = self.unused.first(self.stack_size);
        self.unused.begin = stack.end;
        if self.made < GUARDED_STACKS {
            // SAFETY: the page is ours, and nothing has used it.
            unsafe {
                libc::mprotect(
                    stack.begin as *mut _,
                    sys::page_size() as usize,
                    libc::PROT_NONE,
                )
            };
        }
        stack.end -= self.made % STAGGERS * STAGGER;
        self.made += 1;
        Some(stack)
    }
}

/// The stacks that one thread has to spare, so that it rarely needs a lock.
#[derive(Default)]
pub struct Stacks(RefCell<Vec<Span>>);

impl Stacks {
    fn take(&self) -> Span {
        const SIZE_AFTER_A_FAULT: usize = 64 << 20;
        let spare = self.0.borrow_mut().pop();
        let stack = spare
            .or_else(|| own(|| STOCK.lock().take()).flatten())
            .or_else(|| {
                let begin = memory::map_sparse_zeros(SIZE_AFTER_A_FAULT)?.as_ptr() as u64;
                Some(Span::sized(begin, SIZE_AFTER_A_FAULT as u64))
            });
        // The kernel can neither go on without this thread, nor start again.
        stack.unwrap_or_else(|| {
            sys::write_to_stderr(
                "omplens: there is no memory for the stack of another of the kernel's threads\n",
            );
            std::process::abort()
        })
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        let spare = self.0.get_mut();
        if !spare.is_empty() {
            own(|| STOCK.lock().free.append(spare));
        }
    }
}

struct Borrowed {
    span: Span,
    home: Rc<Stacks>,
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.home.0.borrow_mut().push(self.span);
    }
}

// SAFETY: the range is aligned, writable memory that nothing else uses while this lives.
unsafe impl Stack for Borrowed {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.span.end as usize).unwrap_or(StackPointer::MAX)
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.span.begin as usize).unwrap_or(StackPointer::MAX)
    }
}

/// It must not be dropped before it has finished. `Reason` is why it pauses.
pub struct Fibre<Reason>(Coroutine<(), Reason, (), Borrowed>);

/// What a fibre's own code has of it.
pub struct Inside<'a, Reason> {
    yielder: &'a Yielder<(), Reason>,
    pub stack: Span,
}

impl<Reason> Inside<'_, Reason> {
    pub fn pause(&self, reason: Reason) {
        self.yielder.suspend(reason);
    }
}

impl<Reason: 'static> Fibre<Reason> {
    pub fn new(stacks: &Rc<Stacks>, body: impl FnOnce(Inside<Reason>) + 'static) -> Self {
        let stack = stacks.take();
        let borrowed = Borrowed {
            span: stack,
            home: stacks.clone(),
        };
        Self(Coroutine::with_stack(borrowed, move |yielder, ()| {
            body(Inside { yielder, stack })
        }))
    }

    /// Runs it until it pauses. `None` if it has finished.
    pub fn resume(&mut self) -> Option<Reason> {
        match self.0.resume(()) {
            CoroutineResult::Yield(reason) => Some(reason),
            CoroutineResult::Return(()) => None,
        }
    }
}
