//! What this machine offers: OpenMP runtimes, and a CUDA driver with its GPUs.

#[allow(unsafe_code)]
mod gpus;

pub use gpus::{Driver, Gpu};

use super::elf::Elf;
use super::files::entries;
use omplens_core::lineage::Lineage;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Serialize)]
pub struct Machine {
    /// The path of libomplens.so.
    pub library: Option<String>,
    pub library_error: Option<String>,
    pub runtimes: Vec<Runtime>,
    pub driver: Option<Driver>,
}

#[derive(Serialize)]
pub struct Runtime {
    pub path: String,
    soname: String,
    /// The LLVM version that it is or is most like, if omplens can trace it.
    pub llvm: Option<u32>,
    /// What it is, if it is no release that omplens knows.
    pub untested: Option<String>,
}

impl Machine {
    pub fn examine(library: anyhow::Result<PathBuf>) -> Self {
        let files = runtime_files();
        Self {
            library: library.as_ref().ok().map(|path| path.display().to_string()),
            library_error: library.err().map(|error| format!("{error:#}")),
            runtimes: files.iter().filter_map(|file| Runtime::at(file)).collect(),
            driver: gpus::driver(),
        }
    }
}

impl Runtime {
    fn at(path: &Path) -> Option<Self> {
        let elf = Elf::open(path).ok()?;
        let soname = elf.soname()?;
        let is_libomptarget = soname.starts_with("libomptarget");
        let lineage = Lineage::of(&soname, |name| is_libomptarget && elf.exports(name));
        Some(Self {
            path: path.display().to_string(),
            llvm: lineage.map(|it| it.llvm.major()),
            untested: lineage
                .filter(|it| !it.is_release)
                .map(Lineage::description),
            soname,
        })
    }
}

fn runtime_files() -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for folder in library_folders() {
        for file in entries(&folder) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_runtime = name.starts_with("libomptarget.so") || name.starts_with("libgomp.so");
            if is_runtime && let Ok(real) = file.canonicalize() {
                files.insert(real);
            }
        }
    }
    files
}

fn library_folders() -> BTreeSet<PathBuf> {
    let mut prefixes = entries(Path::new("/usr/lib"));
    for programs in listed_in("PATH") {
        if let Some(prefix) = programs.parent() {
            prefixes.push(prefix.into());
        }
    }
    let arch = std::env::consts::ARCH;
    let mut folders = BTreeSet::from_iter(listed_in("LD_LIBRARY_PATH"));
    for prefix in prefixes {
        folders.insert(prefix.join("lib"));
        folders.insert(prefix.join("lib64"));
        folders.insert(prefix.join(format!("lib/{arch}-unknown-linux-gnu")));
        folders.insert(prefix.join(format!("lib/{arch}-linux-gnu")));
    }
    folders
}

pub fn listed_in(variable: &str) -> Vec<PathBuf> {
    let list = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&list).collect()
}
