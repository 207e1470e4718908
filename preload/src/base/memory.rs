//! Allocating without ever aborting the program.
//!
//! Rust aborts when an allocation fails. So a small one that fails is served from a reserve, and
//! our work stops at its next end. Before anything that grows with the program's data, callers ask
//! whether there is room.

use super::fault::{self, Fault};
use super::own_heap;
use omplens_core::span::Span;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::collections::TryReserveError;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub const HUGE_PAGE: u64 = 2 << 20;

const RESERVE_SIZE: usize = 2 << 20;
/// Up to here, work can count on the reserve.
const SMALL: u64 = RESERVE_SIZE as u64 / 8;
/// A generous estimate of all that one step of our work allocates for an entry of a map list.
const BYTES_AN_ENTRY: u64 = 2 << 10;
/// A buffer that we can do without takes at most this share of what is free.
const SPARE_SHARE: u64 = 8;

/// Above the devices' arenas, and below the executable.
const TABLES: u64 = 20 << 42;

#[global_allocator]
static ALLOCATOR: WithReserve = WithReserve;

static RESERVE: Reserve = Reserve {
    bytes: UnsafeCell::new([0; RESERVE_SIZE]),
    used: AtomicUsize::new(0),
};

struct Reserve {
    bytes: UnsafeCell<[u8; RESERVE_SIZE]>,
    used: AtomicUsize,
}

// SAFETY: `take` hands out each byte once.
unsafe impl Sync for Reserve {}

impl Reserve {
    fn take(&self, layout: Layout) -> *mut u8 {
        let needed = layout.size() + layout.align();
        let claim = |used: usize| used.checked_add(needed).filter(|end| *end <= RESERVE_SIZE);
        let Ok(offset) = self.used.fetch_update(Relaxed, Relaxed, claim) else {
            return ptr::null_mut();
        };
        let start = self.bytes.get().cast::<u8>().wrapping_add(offset);
        start.wrapping_add(start.align_offset(layout.align()))
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < RESERVE_SIZE
    }
}

struct WithReserve;

// SAFETY: each block goes back to `System` or to our own heap, whichever it came from, or comes from the reserve and stays.
unsafe impl GlobalAlloc for WithReserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(block) = own_heap::allocate(layout) {
            return block;
        }
        // SAFETY: the caller's layout, passed on.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() {
            RESERVE.take(layout)
        } else {
            block
        }
    }

    /// The system grows a large block without copying it.
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !own_heap::holds(block) && !own_heap::is_in_use() && !RESERVE.holds(block) {
            // SAFETY: the block came from `System` with this layout.
            let resized = unsafe { System.realloc(block, layout, size) };
            if !resized.is_null() {
                return resized;
            }
        }
        // SAFETY: the caller vouches for the new layout, and both blocks have the bytes that are copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if own_heap::holds(block) {
            // SAFETY: the block came from there with this layout.
            unsafe { own_heap::free(block, layout) }
        } else if !RESERVE.holds(block) {
            // SAFETY: the block came from `System` with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}

/// It must not be called twice.
pub fn set_up_own_heap() -> bool {
    let Some(start) = map_sparse_zeros(own_heap::SIZE as usize) else {
        return false;
    };
    // SAFETY: the pages are fresh, and never unmapped.
    unsafe { own_heap::set_up(start.as_ptr() as u64) };
    true
}

pub fn give_up() -> ! {
    fault::give_up(Fault::ShortOfMemory)
}

pub fn has_run_short() -> bool {
    RESERVE.used.load(Relaxed) > 0
}

/// Gives up unless about this many bytes can be allocated.
fn require(bytes: u64) {
    if bytes > SMALL && !has_room(bytes) {
        fault::give_up(Fault::ShortOfMemory);
    }
}

/// The same for recording, modelling and watching a map list of this length.
pub fn require_for_entries(count: usize) {
    require((count as u64).saturating_mul(BYTES_AN_ENTRY));
}

/// Gives up unless a collection could grow.
pub fn require_reserved(reserved: Result<(), TryReserveError>) {
    if reserved.is_err() {
        fault::give_up(Fault::ShortOfMemory);
    }
}

/// Whether a buffer of this size would leave the program nearly all of the memory that is free.
pub fn can_spare(bytes: u64) -> bool {
    bytes <= SMALL || has_room(bytes.saturating_mul(SPARE_SHARE))
}

/// Zeros, if they can be spared.
pub fn buffer(length: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    resize(&mut bytes, length).then_some(bytes)
}

/// Gives a buffer this length, if that can be spared.
pub fn resize(bytes: &mut Vec<u8>, length: u64) -> bool {
    let missing = (length as usize).saturating_sub(bytes.len());
    let has_room = can_spare(length) && bytes.try_reserve_exact(missing).is_ok();
    if has_room {
        bytes.resize(length as usize, 0);
    }
    has_room
}

/// Asks the kernel, because trying `malloc` would change how it serves the program.
fn has_room(bytes: u64) -> bool {
    let Some(pages) = map_zeros(bytes as usize) else {
        return false;
    };
    // SAFETY: nothing else knows of these pages.
    unsafe { unmap(pages, bytes as usize) };
    true
}

/// Fresh pages, which cost nothing until they are touched.
pub fn map_zeros(size: usize) -> Option<NonNull<u8>> {
    map_zeros_near(0, size, 0)
}

/// The same in the lowest 2 GiB.
pub fn map_low_zeros(size: usize) -> Option<NonNull<u8>> {
    const MAP_32BIT: i32 = 0x40;
    map_zeros_near(0, size, MAP_32BIT).filter(|it| it.addr().get() + size <= i32::MAX as usize)
}

/// The same for a huge table that is touched here and there. It lies far from the libraries, where it
/// would take the room that their checked copies need.
pub fn map_sparse_zeros(size: usize) -> Option<NonNull<u8>> {
    const STEP: u64 = 1 << 20;
    static NEXT: AtomicU64 = AtomicU64::new(TABLES);
    let hint = NEXT.fetch_add((size as u64).next_multiple_of(STEP), Relaxed);
    map_sparse_zeros_near(hint, size)
}

/// The same for one that has a place of its own.
pub fn map_sparse_zeros_near(hint: u64, size: usize) -> Option<NonNull<u8>> {
    map_zeros_near(hint, size, 0).inspect(|pages| keep_sparse(*pages, size))
}

/// For a huge mapping of ours that is touched here and there.
pub fn keep_sparse(pages: NonNull<u8>, size: usize) {
    for advice in [libc::MADV_DONTDUMP, libc::MADV_NOHUGEPAGE] {
        // SAFETY: this advice changes no content.
        unsafe { libc::madvise(pages.as_ptr().cast(), size, advice) };
    }
}

/// For a part of such a mapping that is about to be filled. It saves nearly all page faults.
pub fn prefer_huge_pages(span: Span) {
    let begin = span.begin.next_multiple_of(HUGE_PAGE);
    let size = (span.end / HUGE_PAGE * HUGE_PAGE).saturating_sub(begin);
    if size > 0 {
        // SAFETY: this advice changes no content.
        unsafe { libc::madvise(begin as *mut _, size as usize, libc::MADV_HUGEPAGE) };
    }
}

/// A module's file, for good.
pub fn map_file(path: &std::path::Path) -> Option<&'static [u8]> {
    use std::os::fd::AsRawFd;
    let file = std::fs::File::open(path).ok()?;
    let size = file.metadata().ok()?.len() as usize;
    // SAFETY: the kernel picks an unused address, and the pages are never unmapped. The file changes
    // no more than the program's own mapping of it may.
    unsafe {
        let pages = libc::mmap(
            ptr::null_mut(),
            size,
            libc::PROT_READ,
            libc::MAP_PRIVATE,
            file.as_raw_fd(),
            0,
        );
        (pages != libc::MAP_FAILED).then(|| std::slice::from_raw_parts(pages.cast(), size))
    }
}

/// The same at an address, unless something is there already.
pub fn map_zeros_at(address: u64, size: usize) -> bool {
    let Some(pages) = map_zeros_near(address, size, 0) else {
        return false;
    };
    let is_there = pages.as_ptr() as u64 == address;
    if !is_there {
        // SAFETY: nothing else knows of these pages.
        unsafe { unmap(pages, size) };
    }
    is_there
}

fn map_zeros_near(hint: u64, size: usize, flags: i32) -> Option<NonNull<u8>> {
    let rights = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | flags;
    // SAFETY: the kernel picks an unused address.
    let pages = unsafe { libc::mmap(hint as *mut libc::c_void, size, rights, kind, -1, 0) };
    if pages == libc::MAP_FAILED {
        return None;
    }
    NonNull::new(pages.cast())
}

/// # Safety
/// The pages must come from [`map_zeros`] with this size, and must not be used again.
pub unsafe fn unmap(pages: NonNull<u8>, size: usize) {
    // SAFETY: the caller vouches for the range.
    unsafe { libc::munmap(pages.as_ptr().cast(), size) };
}
