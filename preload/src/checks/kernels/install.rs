//! Maps a rewritten image's code beside the original, and leads the original into it.

use crate::base::sys;
use crate::process::code_memory;
use omplens_core::span::Span;
use omplens_rewriter::{Controls, Moved, Patch};
use std::sync::atomic::AtomicU64;

/// A copy that nothing leads to yet. It is never unmapped.
pub struct Placed {
    pub address: u64,
    pub words: &'static [AtomicU64],
    original: Span,
    patches: Vec<Patch>,
}

/// `original` is the code of the image that was rewritten.
pub fn place(rewritten: &Moved, original: Span) -> Option<Placed> {
    let page_size = sys::page_size() as usize;
    let code_size = rewritten.code_size().next_multiple_of(page_size);
    let word_count = Controls::word_count(rewritten);
    let words_size = word_count * size_of::<u64>();
    let size = code_size + words_size + rewritten.distance_count() * size_of::<i32>();
    let address = code_memory::map_near(original, size)?;
    let words_address = address as usize + code_size;
    // SAFETY: the three parts of a fresh mapping do not overlap, and are aligned for their types.
    let (code, words, distances) = unsafe {
        (
            std::slice::from_raw_parts_mut(address as *mut u8, code_size),
            std::slice::from_raw_parts(words_address as *const AtomicU64, word_count),
            std::slice::from_raw_parts_mut(
                (words_address + words_size) as *mut i32,
                rewritten.distance_count(),
            ),
        )
    };
    rewritten.link(code, distances, words)?;
    let code = Span::sized(address, code_size as u64);
    if !code_memory::seal(code) {
        return None;
    }

    code_memory::announce(code, rewritten.unwind_table(address));
    Some(Placed {
        address,
        words,
        original,
        patches: rewritten.patches(address)?,
    })
}

impl Placed {
    /// No thread may be running the original code.
    pub fn activate(&self) -> bool {
        code_memory::patch(self.original, &self.patches)
    }
}
