//! Where the stacks are: a thread's own, the one that it has borrowed, and those of our fibres.

use omplens_core::span::Span;
use once_cell::race::OnceBox;
use std::cell::Cell;

/// Every area of fibres' stacks that has been mapped. None is ever unmapped.
static FIRST_AREA: OnceBox<Area> = OnceBox::new();

struct Area {
    span: Span,
    next: OnceBox<Area>,
}

#[derive(Clone, Copy)]
pub struct Loan {
    pub stack: Span,
    /// Where the thread's own stack was left.
    pub left_at: u64,
}

thread_local! {
    /// Of the thread's own stack, once it has been asked for.
    static BOUNDS: Cell<Option<Span>> = const { Cell::new(None) };
    static LOAN: Cell<Option<Loan>> = const { Cell::new(None) };
}

/// The part of this thread's stack that its callers are using.
pub fn live_stack() -> Span {
    let stack = whole_stack();
    let here = on_programs_stack(&raw const stack as u64);
    if stack.contains(here) {
        Span::between(here, stack.end)
    } else {
        Span::default()
    }
}

/// Without the C library's thread-local variables, which lie at the top of a thread's stack.
pub fn whole_stack() -> Span {
    const BEFORE_ERRNO: u64 = 256;
    if let Some(known) = BOUNDS.get() {
        return known;
    }
    let mut bounds = stack_bounds();
    // SAFETY: the call has no precondition.
    let errno = unsafe { libc::__errno_location() } as u64;
    if bounds.contains(errno) {
        bounds.end = errno - BEFORE_ERRNO;
    }
    BOUNDS.set(Some(bounds));
    bounds
}

fn stack_bounds() -> Span {
    let mut lowest = std::ptr::null_mut();
    let mut size = 0;
    // SAFETY: the attributes are used and destroyed only after they were filled in.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut lowest, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    Span::sized(lowest as u64, size as u64)
}

pub(super) fn replace_loan(loan: Option<Loan>) -> Option<Loan> {
    LOAN.replace(loan)
}

/// For an address in the caller's frame: the same, or where it left the program's stack.
fn on_programs_stack(here: u64) -> u64 {
    match LOAN.get() {
        Some(loan) if loan.stack.contains(here) => loan.left_at,
        _ => here,
    }
}

/// Whether the stack around `here` is one of ours, or is known to have `needed` bytes to spare.
pub(super) fn has_room(here: u64, needed: u64) -> bool {
    let is_roomy = |own: Span| Span::between(own.begin + needed, own.end).contains(here);
    BOUNDS.get().is_some_and(is_roomy)
        || fibre_area_at(here).is_some()
        || on_programs_stack(here) != here
}

/// Only one thread at a time may add one.
pub(super) fn add_fibre_area(span: Span) {
    let end = areas().last().map_or(&FIRST_AREA, |last| &last.next);
    let next = OnceBox::new();
    end.get_or_init(|| Box::new(Area { span, next }));
}

fn areas() -> impl Iterator<Item = &'static Area> {
    std::iter::successors(FIRST_AREA.get(), |area| area.next.get())
}

/// The range of fibres' stacks that holds an address. Takes no lock.
#[inline]
pub fn fibre_area_at(address: u64) -> Option<Span> {
    areas().map(|it| it.span).find(|it| it.contains(address))
}

/// False unless the range lies in fibres' stacks. A fibre must have used it, so it is no guard page.
pub fn read_fibre_stack(begin: u64, bytes: &mut [u8]) -> bool {
    let is_there =
        fibre_area_at(begin).is_some_and(|it| it.covers(Span::sized(begin, bytes.len() as u64)));
    if is_there {
        // SAFETY: no area is ever unmapped.
        unsafe {
            bytes
                .as_mut_ptr()
                .copy_from(begin as *const u8, bytes.len())
        };
    }
    is_there
}
