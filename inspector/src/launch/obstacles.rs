//! Why a program did not start, or left no trace.

use crate::input::obstacle;
use crate::output::console::complain;
use nix::unistd::{AccessFlags, access};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;

const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Gives the status that a shell would.
pub fn explain_failed_start(program: &OsStr, error: &io::Error) -> u8 {
    let name = program.display();
    if error.kind() != ErrorKind::NotFound {
        complain(&format!("cannot run {name}: {error}"));
        return CANNOT_EXECUTE;
    }
    let reason = if !Path::new(program).is_file() {
        "there is no such program".into()
    } else if program.as_encoded_bytes().contains(&b'/') {
        "its interpreter or loader is missing".into()
    } else {
        format!("it is not on PATH; did you mean ./{name}?")
    };
    complain(&format!("cannot run {name}: {reason}"));
    NOT_FOUND
}

/// What would have kept a program from leaving a trace, even if it offloaded.
pub fn to_a_trace(program: &OsStr, folder: &Path) -> Option<String> {
    if let Ok(path) = which::which(program)
        && let Some(obstacle) = obstacle::to_noticing(&path)
    {
        return Some(format!("{} {obstacle}", program.display()));
    }
    is_unwritable(folder).then(|| format!("{} cannot be written to", folder.display()))
}

/// A folder that does not exist yet is judged by the nearest one that does.
fn is_unwritable(folder: &Path) -> bool {
    let Ok(folder) = std::path::absolute(folder) else {
        return false;
    };
    let Some(existing) = folder.ancestors().find(|it| it.exists()) else {
        return false;
    };
    !existing.is_dir() || access(existing, AccessFlags::W_OK).is_err()
}
