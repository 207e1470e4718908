//! The host plugin writes each device image to `/tmp`, whatever `TMPDIR` says, and leaves it there.

use std::fs;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

/// A file's time comes from a coarser clock than ours.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

static STARTED: OnceLock<SystemTime> = OnceLock::new();

/// Not any sooner, because a runtime that is starting needs its file for a moment.
#[allow(unsafe_code)]
pub fn remove_at_exit() {
    STARTED.get_or_init(|| {
        // SAFETY: `remove` takes no arguments and does not unwind.
        unsafe { nix::libc::atexit(remove) };
        SystemTime::now() - CLOCK_SLACK
    });
}

extern "C" fn remove() {
    let Some(started) = STARTED.get() else { return };
    let Ok(entries) = fs::read_dir("/tmp") else {
        return;
    };
    for entry in entries.flatten() {
        let is_image = entry.file_name().to_string_lossy().starts_with("tmpfile_");
        let modified = entry.metadata().and_then(|file| file.modified());
        if is_image && modified.is_ok_and(|time| time >= *started) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
