//! A shared mapping of the end of the trace file. What is copied into it survives the process.

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use omplens_core::span::Span;
use std::fs::File;
use std::ptr::NonNull;

/// A multiple of every page size in use.
const ALIGNMENT: u64 = 64 << 10;

pub struct Window {
    memory: NonNull<u8>,
    offsets: Span,
}

// SAFETY: the mapping belongs to this value alone, whichever thread holds it.
unsafe impl Send for Window {}

impl Window {
    /// Maps at least these offsets of the file, which must exist on disk.
    pub fn map(file: &File, wanted: Span) -> Option<Self> {
        let offsets = Span {
            begin: wanted.begin - wanted.begin % ALIGNMENT,
            ..wanted
        };
        let length = (offsets.len() as usize).try_into().ok()?;
        let rights = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks an unused address.
        let memory = unsafe {
            mmap(
                None,
                length,
                rights,
                MapFlags::MAP_SHARED,
                file,
                offsets.begin as i64,
            )
        }
        .ok()?;
        Some(Self {
            memory: memory.cast(),
            offsets,
        })
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        assert!(self.offsets.covers(Span::sized(offset, bytes.len() as u64)));
        let start = (offset - self.offsets.begin) as usize;
        // SAFETY: the range was just checked to lie inside the mapping.
        unsafe {
            self.memory
                .as_ptr()
                .add(start)
                .copy_from(bytes.as_ptr(), bytes.len())
        };
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` got, and nothing else refers to it.
        let _ = unsafe { munmap(self.memory.cast(), self.offsets.len() as usize) };
    }
}
