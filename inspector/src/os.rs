//! The inspector's only `unsafe` dealings with the operating system.

use nix::sys::signal::{SigSet, Signal};
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Maps a regular file for the rest of the run, so that only the pages that are used get read.
pub fn map_file(path: &Path) -> io::Result<&'static [u8]> {
    // Opening a named pipe would wait for ever.
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // SAFETY: linkers replace a file instead of rewriting it, and every reader checks its bounds.
    let mapping = unsafe { memmap2::Mmap::map(&File::open(path)?) }?;
    Ok(Box::leak(Box::new(mapping)))
}

/// Starts the child with this signal mask, and ends it if we are killed.
pub fn tie_to_us(command: &mut Command, mask: SigSet) {
    let prepare = move || {
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        mask.thread_set_mask()?;
        Ok(())
    };
    // SAFETY: both system calls are safe between fork and exec.
    unsafe { command.pre_exec(prepare) };
}
