//! A shared mapping of the end of the trace file. What is copied into it survives the process.

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use omplens_core::span::Span;
use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// A multiple of every page size in use.
const ALIGNMENT: u64 = 64 << 10;

thread_local! {
    /// The memory of the window into which this thread is copying. `survive` takes it away.
    static WRITING: Cell<Option<Span>> = const { Cell::new(None) };
}

/// For a `SIGBUS` at an address. If someone has truncated the trace under this thread's copy, lets
/// that copy end in ordinary memory.
pub fn survive(address: u64) -> bool {
    let Some(window) = WRITING.get().filter(|it| it.contains(address)) else {
        return false;
    };
    WRITING.set(None);
    let rights = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    let (begin, size) = (window.begin as *mut _, window.len() as usize);
    // SAFETY: the memory is the interrupted window's own, and stays writable.
    unsafe { libc::mmap(begin, size, rights, kind, -1, 0) != libc::MAP_FAILED }
}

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

    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        assert!(self.offsets.covers(Span::sized(offset, bytes.len() as u64)));
        let start = (offset - self.offsets.begin) as usize;
        let memory = Span::sized(self.memory.as_ptr() as u64, self.offsets.len());
        WRITING.set(Some(memory));
        compiler_fence(SeqCst);
        // SAFETY: the range was just checked to lie inside the mapping.
        unsafe {
            self.memory
                .as_ptr()
                .add(start)
                .copy_from(bytes.as_ptr(), bytes.len())
        };
        compiler_fence(SeqCst);
        match WRITING.take() {
            Some(_) => Ok(()),
            None => Err(io::Error::other("the file was truncated")),
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` got, and nothing else refers to it.
        let _ = unsafe { munmap(self.memory.cast(), self.offsets.len() as usize) };
    }
}
