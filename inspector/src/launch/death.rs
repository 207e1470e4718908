//! Adds to a trace the fault that ended its process, where the process could not say so itself:
//! it had a handler of its own, or no stack left.

use crate::os::map_file;
use anyhow::Result;
use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
use omplens_core::trace::{Cause, Crash, Record};
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

const FAULTS: [i32; 5] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT];

/// `files` are the traces of one run, which ended with `signal`.
pub fn record(files: &[PathBuf], signal: i32) -> Result<()> {
    if !FAULTS.contains(&signal) {
        return Ok(());
    }
    let mut unfinished = Vec::new();
    for file in files {
        match last_record(file)? {
            Some(Record::End(_)) => {}
            Some(Record::Crash(_)) => return Ok(()),
            _ => unfinished.push(file),
        }
    }
    // Of several, all but one were probably killed because of that one.
    let [file] = unfinished[..] else {
        return Ok(());
    };
    let record = Record::Crash(Crash {
        signal,
        cause: Cause::Unknown,
        thread: 0,
        code: None,
        address: None,
    });
    let line = format!("\n{}\n", serde_json::to_string(&record)?);
    OpenOptions::new()
        .append(true)
        .open(file)?
        .write_all(line.as_bytes())?;
    Ok(())
}

fn last_record(file: &Path) -> Result<Option<Record>> {
    let text = map_file(file)?.trim_ascii_end();
    let line = text
        .rsplit(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    Ok(serde_json::from_slice(line).ok())
}
