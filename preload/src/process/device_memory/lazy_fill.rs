//! Fills whole pages of an arena without touching them.
//!
//! A small file in memory has the content, and is mapped privately again and again. A page takes
//! memory of its own only when it is written.

use crate::base::{memory, sys};
use nix::sys::memfd::{MFdFlags, memfd_create};
use omplens_core::span::Span;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;

/// A process may have only so many mappings.
const MOST_PIECES: u64 = 256;
const WRITTEN_AT_ONCE: u64 = 64 << 10;

/// Gives each word of the pages this value. After a failure, only some may have it.
pub(super) fn repeat(pages: Span, word: u64) -> bool {
    let size = (pages.len() / MOST_PIECES).next_multiple_of(WRITTEN_AT_ONCE);
    let bytes = word
        .to_le_bytes()
        .repeat(WRITTEN_AT_ONCE as usize / size_of::<u64>());
    let template = sys::without_signals(|| {
        let mut file = File::from(memfd_create("omplens", MFdFlags::MFD_CLOEXEC)?);
        for _ in 0..size / WRITTEN_AT_ONCE {
            file.write_all(&bytes)?;
        }
        Ok(file)
    });
    template.is_ok_and(|file| {
        pages
            .chunks(size)
            .all(|it| replace(it, 0, file.as_raw_fd()))
    })
}

/// Gives the pages back.
pub(super) fn zeros(pages: Span) {
    if !replace(pages, libc::MAP_ANONYMOUS, -1) {
        memory::give_up();
    }
}

fn replace(pages: Span, flags: i32, file: i32) -> bool {
    let rights = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE | flags;
    let size = pages.len() as usize;
    // SAFETY: the pages are those of a block that nothing uses, and they stay writable.
    let placed = unsafe { libc::mmap(pages.begin as *mut _, size, rights, kind, file, 0) };
    let placed = NonNull::new(placed.cast()).filter(|_| placed != libc::MAP_FAILED);
    placed
        .inspect(|it| memory::keep_sparse(*it, size))
        .is_some()
}
