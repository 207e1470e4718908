//! Reads the program's memory in a way that cannot fault.

use super::{memory, stacks, sys};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use omplens_core::shadow::PAGE;
use omplens_core::span::Span;
use std::io;

/// The program's memory, for the models of library calls.
pub struct Process;

impl omplens_core::library::Memory for Process {
    fn read(&self, span: Span) -> Option<Vec<u8>> {
        bytes(span)
    }
}

/// A copy of the program's memory. `None` if reading it would fault, or memory is short.
pub fn bytes(span: Span) -> Option<Vec<u8>> {
    let mut copy = memory::buffer(span.len())?;
    into(span.begin, &mut copy).then_some(copy)
}

/// One word of the program's memory, or `None` if reading it would fault.
pub fn word(address: u64) -> Option<u64> {
    let mut copy = [0; size_of::<u64>()];
    into(address, &mut copy).then(|| u64::from_ne_bytes(copy))
}

/// Reads many neighbouring words with one system call for each page.
#[derive(Default)]
pub struct Pages {
    latest: Span,
    /// Empty if that page cannot be read.
    bytes: Vec<u8>,
}

impl Pages {
    /// For an aligned word.
    pub fn word(&mut self, address: u64) -> Option<u64> {
        if !self.latest.contains(address) {
            self.latest = Span::sized(address - address % PAGE, PAGE);
            self.bytes = bytes(self.latest).unwrap_or_default();
        }
        let rest = self.bytes.get((address - self.latest.begin) as usize..)?;
        Some(u64::from_ne_bytes(*rest.first_chunk()?))
    }
}

/// Whether a range's first and last byte can be read. Cheaper than [`sys::is_readable`].
pub fn has_readable_ends(span: Span) -> bool {
    span.is_empty() || (into(span.begin, &mut [0]) && into(span.end - 1, &mut [0]))
}

/// False if reading would fault.
pub fn into(begin: u64, bytes: &mut [u8]) -> bool {
    let length = bytes.len();
    if length == 0 {
        return true;
    }
    if stacks::live_stack().covers(Span::sized(begin, length as u64)) {
        // SAFETY: the range lies in the frames of this thread's callers.
        unsafe { bytes.as_mut_ptr().copy_from(begin as *const u8, length) };
        return true;
    }
    let remote = [RemoteIoVec {
        base: begin as usize,
        len: length,
    }];
    let local = &mut [io::IoSliceMut::new(bytes)];
    process_vm_readv(nix::unistd::Pid::from_raw(sys::thread_id()), local, &remote) == Ok(length)
}
