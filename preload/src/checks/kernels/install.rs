//! Maps a rewritten image's code beside the original, and leads the original into it.

use super::debugger;
use crate::base::{memory, sys};
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};
use omplens_core::span::Span;
use omplens_rewriter::{Controls, Moved, Patch};
use std::ffi::c_void;
use std::sync::atomic::AtomicU64;

/// An instruction reaches 2 GiB. Half of that is left for the image and the copy themselves.
const REACH: u64 = 1 << 30;
const SEARCH_STEP: u64 = 1 << 20;

unsafe extern "C" {
    fn __register_frame(table: *const u8);
}

fn protect(span: Span, rights: i32) -> bool {
    let begin = span.begin - span.begin % sys::page_size();
    // SAFETY: callers pass pages of ours, or an image's code, which stays executable.
    unsafe { libc::mprotect(begin as *mut c_void, (span.end - begin) as usize, rights) == 0 }
}

/// Whether this process may make code.
pub fn is_allowed() -> bool {
    let Some(page) = memory::map_zeros(1) else {
        return false;
    };
    let span = Span::sized(page.as_ptr() as u64, 1);
    let is_allowed = protect(span, PROT_READ | PROT_WRITE | PROT_EXEC);
    // SAFETY: nothing else knows of the page.
    unsafe { memory::unmap(page, 1) };
    is_allowed
}

/// A copy that nothing leads to yet. It is never unmapped.
pub struct Placed {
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
    let address = map_near(original, size)?;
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
    if !protect(code, PROT_READ | PROT_EXEC) {
        return None;
    }

    let table = rewritten.unwind_table(address).leak();
    debugger::announce(code, table);
    // SAFETY: it is a whole `.eh_frame` section, which is never freed.
    unsafe { __register_frame(table.as_ptr()) };
    // The unwinder sorts a new table when it next runs, which a signal handler must not do.
    sys::backtrace();
    Some(Placed {
        words,
        original,
        patches: rewritten.patches(address)?,
    })
}

impl Placed {
    /// No thread may be running the original code.
    pub fn activate(&self) -> bool {
        if !protect(self.original, PROT_READ | PROT_WRITE | PROT_EXEC) {
            return false;
        }
        for patch in &self.patches {
            assert!(
                self.original
                    .covers(Span::sized(patch.address, patch.bytes.len() as u64))
            );
            // SAFETY: the bytes are part of the image's code, which is writable now.
            unsafe {
                (patch.address as *mut u8).copy_from(patch.bytes.as_ptr(), patch.bytes.len())
            };
        }
        protect(self.original, PROT_READ | PROT_EXEC);
        true
    }
}

fn map_near(code: Span, size: usize) -> Option<u64> {
    let middle = code.begin - code.begin % SEARCH_STEP;
    let distances = (SEARCH_STEP..REACH).step_by(SEARCH_STEP as usize);
    let below = distances
        .clone()
        .filter_map(|distance| middle.checked_sub(distance));
    let above = distances.map(|distance| middle + distance);
    below
        .chain(above)
        .find(|address| memory::map_zeros_at(*address, size))
}
