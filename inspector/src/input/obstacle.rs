//! What keeps omplens from tracing a program.

use super::elf::Elf;
use nix::libc::{S_ISGID, S_ISUID};
use nix::unistd::{getegid, geteuid};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The offload runtimes of NVIDIA's and Cray's compilers.
const CLOSED_RUNTIMES: [&str; 2] = ["libacchost", "libcrayacc"];

/// In words that follow the program's name.
pub fn to_tracing(path: &Path) -> Option<&'static str> {
    if let Some(obstacle) = to_noticing(path) {
        return Some(obstacle);
    }
    let elf = Elf::open(path).ok()?;
    (elf.needs("libgomp") && !elf.needs("libomptarget")).then_some(
        "uses GCC's libgomp, whose mappings are not traced; omplens follows LLVM's libomptarget",
    )
}

/// What keeps the preload from even knowing whether it offloads.
pub fn to_noticing(path: &Path) -> Option<&'static str> {
    let file = path.metadata().ok()?;
    let changes_user = file.mode() & S_ISUID != 0 && file.uid() != geteuid().as_raw();
    let changes_group = file.mode() & S_ISGID != 0 && file.gid() != getegid().as_raw();
    if changes_user || changes_group {
        return Some(
            "is setuid or setgid, so the loader ignores LD_PRELOAD; run a copy without that bit",
        );
    }
    let elf = Elf::open(path).ok()?;
    if elf.needed().is_empty() {
        Some("is statically linked, so nothing can be preloaded into it; link it dynamically")
    } else if CLOSED_RUNTIMES.iter().any(|runtime| elf.needs(runtime)) {
        Some("uses a vendor's own offload runtime; omplens follows LLVM's libomptarget")
    } else {
        None
    }
}
