//! Memory for the code that we make, and changes to the program's own.

use super::debugger;
use crate::base::{memory, sys};
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};
use omplens_core::span::Span;
use omplens_rewriter::Patch;
use std::ffi::c_void;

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
    let is_allowed = unseal(span);
    // SAFETY: nothing else knows of the page.
    unsafe { memory::unmap(page, 1) };
    is_allowed
}

/// Lets code run, and not be written.
pub fn seal(code: Span) -> bool {
    protect(code, PROT_READ | PROT_EXEC)
}

/// Lets it be written while it runs.
pub fn unseal(code: Span) -> bool {
    protect(code, PROT_READ | PROT_WRITE | PROT_EXEC)
}

/// Zeros within reach of some code. Above it they lie far away, where the heap will not grow soon.
pub fn map_near(code: Span, size: usize) -> Option<u64> {
    let middle = code.begin - code.begin % SEARCH_STEP;
    let distances = (SEARCH_STEP..REACH).step_by(SEARCH_STEP as usize);
    let size_in_steps = (size as u64).next_multiple_of(SEARCH_STEP);
    let below = distances
        .clone()
        .filter_map(|it| middle.checked_sub(it + size_in_steps));
    let above = (1..REACH / SEARCH_STEP)
        .rev()
        .map(|it| middle + it * SEARCH_STEP);
    let mut places = below
        .filter(|it| *it >= sys::USER_ADDRESSES.begin)
        .chain(above);
    places.find(|address| memory::map_zeros_at(*address, size))
}

/// Gives unwinders and gdb the `.eh_frame` section of some new code.
pub fn announce(code: Span, unwind_table: Vec<u8>) {
    let table = unwind_table.leak();
    debugger::announce(code, table);
    // SAFETY: it is a whole section, which is never freed.
    unsafe { __register_frame(table.as_ptr()) };
    // The unwinder sorts a new table when it next runs, which a signal handler must not do.
    sys::backtrace();
}

/// Changes a module's `code`. Another thread may be about to run a patch's first byte, but no other.
pub fn patch(code: Span, patches: &[Patch]) -> bool {
    let span_of = |patch: &Patch| Span::sized(patch.address, patch.bytes.len() as u64);
    let Some(changed) = patches.iter().map(span_of).reduce(Span::hull) else {
        return true;
    };
    assert!(code.covers(changed));
    if !unseal(changed) {
        return false;
    }
    for Patch { address, bytes } in patches {
        // SAFETY: the bytes are part of the module's code, which is writable now, and a word that
        // reaches past them lies in the same pages.
        unsafe {
            let last_word =
                changed.end.next_multiple_of(sys::page_size()) - size_of::<u64>() as u64;
            if *address <= last_word && bytes.len() <= size_of::<u64>() {
                // One store, so that no thread meets half a jump.
                let mut word = (*address as *const [u8; 8]).read();
                word[..bytes.len()].copy_from_slice(bytes);
                (*address as *mut u64).write_unaligned(u64::from_le_bytes(word));
            } else {
                (*address as *mut u8).copy_from(bytes.as_ptr(), bytes.len());
            }
        }
    }
    seal(changed);
    true
}
