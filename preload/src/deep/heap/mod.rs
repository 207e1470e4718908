//! Follows the program's heap blocks.
//!
//! The library exports no `malloc`, so that the default mode leaves it alone. Deep mode redirects
//! each loaded object's own imports instead, and forwards to whichever allocator the process has.
//! Some calls still go unseen, so a block is checked before it may accuse a section.

mod blocks;
mod glibc;
#[allow(unsafe_code)]
mod hooks;
#[allow(unsafe_code)]
mod table;

pub use blocks::{LARGE_BLOCKS, block_at, forked, gap_around};
pub use hooks::{free, malloc, realloc};

use super::threads;
use crate::linker::{self, Newcomers, Object};
use crate::{sanitize, settings, trace, unobserved};
use blocks::Block;
use omplens_core::map::{Entry, Striding};
use omplens_core::span::Span;
use omplens_core::trace::{self as records, Blindness};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The program holds the address of the real `free` or `realloc`.
static LOOKED_UP: AtomicBool = AtomicBool::new(false);

pub fn function_looked_up() {
    LOOKED_UP.store(true, Relaxed);
}

/// Redirects the objects that were loaded since the last call.
pub fn follow() {
    static NEWCOMERS: Newcomers = Newcomers::new();
    static SEEN_UNLOADS: AtomicU64 = AtomicU64::new(0);
    static IS_HIDDEN: AtomicBool = AtomicBool::new(false);
    if !settings::get().deep || IS_HIDDEN.load(Relaxed) {
        return;
    }
    let mut missed_releases = false;
    NEWCOMERS.visit(|object| {
        // The executable would reach its own allocator without an import, and we would see half
        // the calls.
        if object.is_executable() && hooks::are_defined_in(object) {
            IS_HIDDEN.store(true, Relaxed);
        }
        threads::follow(object);
        if !IS_HIDDEN.load(Relaxed) && is_the_programs(object) {
            missed_releases |= hooks::redirect(object).releases;
        }
        // A library may have come, called the allocator, and gone.
        missed_releases |= SEEN_UNLOADS.swap(object.unloads, Relaxed) != object.unloads;
    });
    if missed_releases {
        blocks::doubt_existing();
    }
    if IS_HIDDEN.load(Relaxed) {
        trace::notice(
            "the heap is not followed: the executable has its own allocator, or is not PIE and \
             takes its address",
        );
    }
}

/// What an allocator or this library allocates for itself is not the program's.
fn is_the_programs(object: &Object) -> bool {
    if settings::get().sanitize && sanitize::is_runtime(object) {
        return false;
    }
    !object.is_ours() && (is_libc(object) || !hooks::are_defined_in(object))
}

fn is_libc(object: &Object) -> bool {
    let soname = object.tables().soname();
    soname.is_some_and(|soname| soname.starts_with(b"libc.so"))
}

/// In deep mode, tells the trace about the first block that each entry touches.
pub fn announce_all(device: i64, list: &[Entry], striding: Striding) {
    if settings::get().deep {
        for entry in list
            .iter()
            .filter(|entry| entry.is_mapped() && !entry.mapper)
        {
            announce(device, entry.extent(striding));
        }
    }
}

fn announce(device: i64, range: Span) {
    while let Some(block) = blocks::first_in(range) {
        if block.span.covers(range) || can_accuse(&block, range) {
            if !block.is_told {
                blocks::mark_told(&block);
                trace::write(records::Block { span: block.span });
            }
            return;
        }
        blocks::forget(&block);
        unobserved::write(device, Some(range.begin), Blindness::HeapBlockInDoubt);
    }
}

/// Whether a range that leaves a block, as we last saw it, is certain to leave it as it is now.
fn can_accuse(block: &Block, range: Span) -> bool {
    let is_in_doubt = block.is_in_doubt || LOOKED_UP.load(Relaxed);
    if linker::with_object_at(hooks::real_malloc(), is_libc) != Some(true) {
        return !is_in_doubt;
    }
    let Some(chunk) = glibc::Chunk::holding(block.span) else {
        return false;
    };
    // Growing into the spare bytes at its end would have left no sign.
    !chunk.usable.covers(range) || (chunk.is_as_allocated && !is_in_doubt)
}
