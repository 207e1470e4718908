//! Follows the program's heap blocks.
//!
//! Deep mode redirects each loaded object's imports of the allocator, whichever that is.
//! Some calls still go unseen, so a block is checked before it may accuse a section.

mod blocks;
mod glibc;
#[allow(unsafe_code)]
mod table;

pub use blocks::{
    Block, Holder, LARGE_BLOCKS, add, any_block_at, block_at, doubt_existing, evict_live, forked,
    gap_around, take,
};

use super::{settings, trace, unobserved};
use crate::base::{linker, peek, sys};
use omplens_core::map::{Entry, Striding};
use omplens_core::span::Span;
use omplens_core::trace::{self as records, Blindness};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The program holds the address of the real `malloc`, `free` or `realloc`.
static LOOKED_UP: AtomicBool = AtomicBool::new(false);

pub fn function_looked_up() {
    LOOKED_UP.store(true, Relaxed);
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

/// Whether nothing that we do not see can have been given an address in a freed block.
pub fn is_surely_freed(block: &Block, address: u64) -> bool {
    /// glibc may give a larger one's pages back, and then anything may be mapped there.
    const LARGEST_KEPT: u64 = 64 << 10;
    let is_still_heap = || {
        block.span.len() <= LARGEST_KEPT
            || block.span.end <= sys::end_of_heap()
            || !peek::has_readable_ends(Span::sized(address, 1))
    };
    block.holder == Holder::Nobody
        && !block.is_in_doubt
        && !LOOKED_UP.load(Relaxed)
        && is_still_heap()
        && !linker::is_in_an_object(address)
        && !linker::objects::is_thread_local(address)
}

fn announce(device: i64, range: Span) {
    if !range.is_empty()
        && let Some(block) = any_block_at(range.begin)
        && block.span.covers(range)
        && is_surely_freed(&block, range.begin)
    {
        return trace::write(records::FreedMemory {
            thread: trace::thread(),
            span: block.span,
        });
    }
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
    if linker::with_object_at(libc::malloc as *const () as u64, |it| it.is_libc()) != Some(true) {
        return !is_in_doubt;
    }
    let Some(chunk) = glibc::Chunk::holding(block.span) else {
        return false;
    };
    // Growing into the spare bytes at its end would have left no sign.
    !chunk.usable.covers(range) || (chunk.is_as_allocated && !is_in_doubt)
}
