//! A heap for work that can interrupt the program anywhere, also inside `malloc`.
//!
//! Blocks come in powers of two. Each size has a list of free ones, which takes no lock, so a signal
//! or a `fork` can come at any time.

use std::alloc::Layout;
use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// A block is known by its distance from the start, in these.
const UNIT: u64 = 16;
pub const SIZE: u64 = UNIT << u32::BITS;
const PAGE: u64 = 4096;
/// The pages of a smaller block are kept when it is freed.
const SMALLEST_RETURNED: u64 = 1 << 20;

static START: AtomicU64 = AtomicU64::new(0);
static USED: AtomicU64 = AtomicU64::new(UNIT);
/// The first free block of each size, and above it a count of changes, which tells a list that has
/// come back to the same block from one that has not changed.
static FREE: [AtomicU64; u64::BITS as usize] = [const { AtomicU64::new(0) }; u64::BITS as usize];

thread_local! {
    static IS_IN_USE: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
/// `start` must be that of [`SIZE`] fresh bytes, which are never unmapped. It is called once.
pub unsafe fn set_up(start: u64) {
    START.store(start, Relaxed);
}

/// Whatever `work` allocates comes from here, if there is room.
pub fn using<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_IN_USE.replace(true);
    let result = work();
    IS_IN_USE.set(before);
    result
}

pub(super) fn is_in_use() -> bool {
    IS_IN_USE.get()
}

pub(super) fn holds(block: *mut u8) -> bool {
    let start = START.load(Relaxed);
    start != 0 && (block as u64).wrapping_sub(start) < SIZE
}

fn size_for(layout: Layout) -> u64 {
    (layout.size().max(layout.align()) as u64)
        .max(UNIT)
        .next_power_of_two()
}

fn with_first(list: u64, block: u32) -> u64 {
    ((list >> u32::BITS) + 1) << u32::BITS | u64::from(block)
}

/// A free block starts with the number of the next.
fn link_in(address: u64) -> &'static AtomicU32 {
    // SAFETY: blocks are aligned and never unmapped. If another thread has just taken this one, what
    // is read here is thrown away.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }
}

/// `None` unless this thread is [`using`] it.
pub(super) fn allocate(layout: Layout) -> Option<*mut u8> {
    let start = START.load(Relaxed);
    if start == 0 || !IS_IN_USE.get() || layout.align() as u64 > PAGE {
        return None;
    }
    let size = size_for(layout);
    let address_of = |list: u64| start + u64::from(list as u32) * UNIT;
    let take_first = |list: u64| {
        (list as u32 != 0).then(|| with_first(list, link_in(address_of(list)).load(Relaxed)))
    };
    if let Ok(list) = FREE[size.ilog2() as usize].fetch_update(AcqRel, Acquire, take_first) {
        return Some(address_of(list) as *mut u8);
    }
    let aligned = |used: u64| used.next_multiple_of(size.min(PAGE));
    let grow = |used| aligned(used).checked_add(size).filter(|end| *end <= SIZE);
    let used = USED.fetch_update(Relaxed, Relaxed, grow).ok()?;
    Some((start + aligned(used)) as *mut u8)
}

/// # Safety
/// The block must come from [`allocate`] with this layout, and must not be used again.
pub(super) unsafe fn free(block: *mut u8, layout: Layout) {
    let size = size_for(layout);
    if size >= SMALLEST_RETURNED {
        // SAFETY: the block is whole pages of ours, whose content no longer matters.
        unsafe { libc::madvise(block.cast(), size as usize, libc::MADV_DONTNEED) };
    }
    let number = ((block as u64 - START.load(Relaxed)) / UNIT) as u32;
    let put_first = |list: u64| {
        link_in(block as u64).store(list as u32, Relaxed);
        Some(with_first(list, number))
    };
    let _ = FREE[size.ilog2() as usize].fetch_update(AcqRel, Acquire, put_first);
}
