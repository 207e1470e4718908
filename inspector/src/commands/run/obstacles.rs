//! Why a program did not start, or left no trace.

use crate::complain;
use crate::debuginfo::Elf;
use nix::unistd::{AccessFlags, access, getegid, geteuid};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Gives the status that a shell would.
pub fn explain_failed_start(program: &OsStr, error: &io::Error) -> u8 {
    let (name, is_here) = (program.display(), Path::new(program).is_file());
    let reason = match error.kind() {
        ErrorKind::NotFound if is_here && !program.as_encoded_bytes().contains(&b'/') => {
            format!("it is not on PATH; did you mean ./{name}?")
        }
        ErrorKind::NotFound if is_here => "its interpreter or loader is missing".into(),
        ErrorKind::NotFound => "there is no such program".into(),
        _ => error.to_string(),
    };
    complain(&format!("cannot run {name}: {reason}"));
    if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    }
}

pub fn why_no_trace(program: &OsStr, folder: &Path) -> String {
    let is_writable = |folder: &Path| folder.is_dir() && access(folder, AccessFlags::W_OK).is_ok();
    let obstacle = which::which(program).ok().and_then(|path| obstacle(&path));
    let existing = std::path::absolute(folder)
        .ok()
        .and_then(|folder| folder.ancestors().find(|it| it.exists()).map(is_writable));
    match obstacle {
        Some(obstacle) => format!("no trace: {} {obstacle}", program.display()),
        None if existing == Some(false) => {
            format!("no trace: {} cannot be written to", folder.display())
        }
        None => format!(
            "no trace: {} never offloaded, allocated through CUDA or asked omp_target_is_accessible; \
             offloading needs -fopenmp with -fopenmp-targets or --offload-arch",
            program.display()
        ),
    }
}

/// What keeps omplens from tracing a program.
pub fn obstacle(path: &Path) -> Option<&'static str> {
    let file = path.metadata().ok()?;
    let changes_user = file.mode() & 0o4000 != 0 && file.uid() != geteuid().as_raw();
    if changes_user || (file.mode() & 0o2000 != 0 && file.gid() != getegid().as_raw()) {
        return Some(
            "is setuid or setgid, so the loader ignores LD_PRELOAD; run a copy without that bit",
        );
    }
    let needed = Elf::open(path).ok()?.needed();
    let needs = |library: &str| needed.iter().any(|name| name.starts_with(library));
    if needed.is_empty() {
        Some("is statically linked, so nothing can be preloaded into it; link it dynamically")
    } else if needs("libgomp") && !needs("libomptarget") {
        Some(
            "uses GCC's libgomp, whose mappings are not traced; omplens follows LLVM's libomptarget",
        )
    } else {
        None
    }
}
