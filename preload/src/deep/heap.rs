//! Follows the program's heap blocks.
//!
//! The library exports no `malloc`, so that the default mode leaves it alone. Deep mode redirects
//! each loaded object's own imports instead, and forwards to whichever allocator the process has.

use crate::guard::{Lock, own};
use crate::{linker, settings, sys, trace, tracker};
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;
use omplens_core::trace::{Block, Freed, Notice};
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// For each block, whether the trace has been told about it.
static BLOCKS: Lock<RegionMap<bool>> = Lock::new(RegionMap::new());

/// At least the number of blocks whose address falls in each class. Most calls of `free` are the
/// runtime's, for blocks that were never recorded, and this lets them pass without the lock.
static RECORDED: [AtomicU32; 1 << 14] = [const { AtomicU32::new(0) }; 1 << 14];

thread_local! {
    static PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// Holds the lock, while this thread's allocations go unrecorded.
pub struct Pause {
    blocks: MutexGuard<'static, RegionMap<bool>>,
}

pub fn pause() -> Pause {
    PAUSED.set(true);
    Pause {
        blocks: BLOCKS.lock(),
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        PAUSED.set(false);
    }
}

/// Each function's name, its real address and its replacement.
fn functions() -> [(&'static CStr, u64, u64); 7] {
    macro_rules! table {
        ($($text:literal $name:ident),*) => { [$(($text, libc::$name as *const () as u64, $name as *const () as u64)),*] };
    }
    table![c"free" free, c"realloc" realloc, c"malloc" malloc, c"calloc" calloc, c"memalign" memalign, c"aligned_alloc" aligned_alloc, c"posix_memalign" posix_memalign]
}

/// Redirects the objects that were loaded since the last call.
pub fn follow() {
    static FOLLOWED_LOADS: AtomicU64 = AtomicU64::new(0);
    let settings = settings::get();
    let loads = (settings.deep && settings.folder.is_some())
        .then(|| linker::find_object(|object| Some(object.loads)));
    let Some(loads) = loads
        .flatten()
        .filter(|loads| *loads != FOLLOWED_LOADS.load(Relaxed))
    else {
        return;
    };
    let is_first_time = FOLLOWED_LOADS.swap(loads, Relaxed) == 0;
    linker::elf::wait_for_loader();

    let (functions, mut missed_frees) = (functions(), false);
    let is_hidden = linker::find_object(|object| {
        let is_allocator = functions
            .iter()
            .any(|(_, real, _)| object.span().contains(*real));
        // The executable would reach its own allocator without an import, and we would see half the calls.
        if object.is_executable() && is_allocator {
            return Some(true);
        }
        // What an allocator or this library allocates for itself is not the program's.
        let is_libc = object
            .tables()
            .soname()
            .is_some_and(|soname| soname.starts_with("libc.so"));
        let is_exempt =
            linker::is_ours(object) || (is_allocator && !is_libc) || object.loads != loads;
        for import in object.tables().imports().take_while(|_| !is_exempt) {
            if let Some((name, real, replacement)) =
                functions.iter().find(|(name, ..)| *name == import.name)
            {
                missed_frees |= object.redirect(&import, *real, *replacement)
                    && [c"free", c"realloc"].contains(name);
            }
        }
        None
    });
    if is_hidden.is_some() && is_first_time {
        let text = "the heap is not followed: the executable has its own allocator, or is not PIE and takes its address".into();
        trace::with(|recorder| recorder.write_lasting(Notice { text }));
    }
    if missed_frees {
        let forgotten = with_blocks(|blocks| blocks.remove_if(|_| true));
        forgotten
            .into_iter()
            .filter(|(_, told)| *told)
            .for_each(|(span, _)| write_freed(span, None));
    }
}

pub fn block_at(address: u64) -> Option<Span> {
    with_blocks(|blocks| blocks.get(address).map(|(span, _)| span))
}

/// Tells the trace about the first block that a mapped range touches.
pub fn announce(range: Span) {
    let untold = with_blocks(|blocks| {
        let (span, _) = blocks
            .overlapping(range)
            .next()
            .filter(|(_, told)| !**told)?;
        blocks.insert(span, true);
        Some(span)
    });
    if let Some(span) = untold {
        trace::with(|recorder| recorder.write(Block { span }));
    }
}

pub fn forked() {
    BLOCKS.lock().values_mut().for_each(|told| *told = false);
}

fn write_freed(span: Span, callers: Option<Vec<u64>>) {
    const FRAMES: usize = 4;
    trace::with(|recorder| {
        let stack = callers.map(|callers| {
            callers
                .iter()
                .take(FRAMES)
                .filter_map(|address| recorder.code(*address))
                .collect()
        });
        recorder.write(Freed { span, stack });
    });
}

fn with_blocks<T: Default>(work: impl FnOnce(&mut RegionMap<bool>) -> T) -> T {
    let _errno = sys::keep_errno();
    if PAUSED.get() {
        T::default()
    } else {
        work(&mut pause().blocks)
    }
}

/// `was_freed` is false where the block was only resized, or its release went unseen.
fn ended(block: Option<(Span, bool)>, was_freed: bool) {
    if let Some((span, true)) = block {
        own(|| {
            write_freed(span, was_freed.then(linker::callers));
            Some(())
        });
    }
}

fn class_of(block: *mut c_void) -> &'static AtomicU32 {
    &RECORDED[(block as usize >> 4) % RECORDED.len()]
}

fn take(block: *mut c_void) -> Option<(Span, bool)> {
    let taken = (class_of(block).load(Relaxed) > 0)
        .then(|| with_blocks(|blocks| blocks.remove(block as u64)))??;
    class_of(block).fetch_sub(1, Relaxed);
    Some(taken)
}

fn added(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() && !tracker::is_inside_runtime() {
        class_of(block).fetch_add(1, Relaxed);
        let evicted =
            with_blocks(|blocks| blocks.insert(Span::sized(block as u64, size as u64), false));
        evicted
            .into_iter()
            .for_each(|block| ended(Some(block), false));
    }
    block
}

extern "C" fn free(block: *mut c_void) {
    ended(take(block), true);
    // SAFETY: the program's own call, passed on.
    unsafe { libc::free(block) }
}

extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    let old = take(block);
    // SAFETY: the program's own call, passed on.
    let new = unsafe { libc::realloc(block, size) };
    ended(old, new != block && !new.is_null());
    added(new, size)
}

extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added(unsafe { libc::malloc(size) }, size)
}

extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added(
        unsafe { libc::calloc(count, size) },
        count.saturating_mul(size),
    )
}

extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added(unsafe { libc::memalign(alignment, size) }, size)
}

extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added(unsafe { libc::aligned_alloc(alignment, size) }, size)
}

extern "C" fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    // SAFETY: the program's own call, passed on; after a success, `out` holds the block.
    unsafe {
        let status = libc::posix_memalign(out, alignment, size);
        if status == 0 {
            added(*out, size);
        }
        status
    }
}
