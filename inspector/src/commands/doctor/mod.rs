#[allow(unsafe_code)]
mod gpus;

use crate::cli::FormatOption;
use crate::debuginfo::Elf;
use crate::library;
use crate::text::table;
use anyhow::Result;
use omplens_core::llvm::Llvm;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Show what this machine offers: runtimes, the driver, and each GPU's memory attributes
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: FormatOption,
}

#[derive(Serialize)]
struct Machine {
    library: Option<String>,
    library_error: Option<String>,
    runtimes: Vec<Runtime>,
    driver: Option<gpus::Driver>,
}

#[derive(Serialize)]
struct Runtime {
    path: String,
    soname: String,
    /// Its LLVM version, if omplens can trace it.
    llvm: Option<u32>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let library = library::path().map(|path| path.display().to_string());
        let library_error = library.as_ref().err().map(|error| format!("{error:#}"));
        self.format.print(
            &Machine {
                library: library.ok(),
                library_error,
                runtimes: runtimes(),
                driver: gpus::driver(),
            },
            lines,
        )
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn runtimes() -> Vec<Runtime> {
    let listed = |variable| {
        std::env::split_paths(&std::env::var_os(variable).unwrap_or_default()).collect::<Vec<_>>()
    };
    let prefixes = listed("PATH")
        .into_iter()
        .filter_map(|bin| Some(bin.parent()?.to_owned()))
        .chain(entries("/usr/lib".as_ref()));
    let triples = ["unknown-linux-gnu", "linux-gnu"]
        .map(|system| format!("lib/{}-{system}", std::env::consts::ARCH));
    let under =
        |prefix: PathBuf| ["lib", "lib64", &triples[0], &triples[1]].map(|lib| prefix.join(lib));
    let folders: BTreeSet<PathBuf> = listed("LD_LIBRARY_PATH")
        .into_iter()
        .chain(prefixes.flat_map(under))
        .collect();
    let is_runtime = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("libomptarget.so") || name.starts_with("libgomp.so")
    };
    let files: BTreeSet<PathBuf> = folders
        .iter()
        .flat_map(|it| entries(it))
        .filter(is_runtime)
        .flat_map(|it| it.canonicalize())
        .collect();
    let describe = |path: PathBuf| {
        let soname = Elf::open(&path).ok()?.soname()?;
        Some(Runtime {
            path: path.display().to_string(),
            llvm: Llvm::from_soname(&soname).map(Llvm::major),
            soname,
        })
    };
    files.into_iter().filter_map(describe).collect()
}

fn lines(machine: &Machine) -> Vec<String> {
    let library = machine.library.as_ref().or(machine.library_error.as_ref());
    let mut lines = vec![
        format!("preload: {}", library.map_or("", String::as_str)),
        "OpenMP runtimes:".into(),
    ];
    for Runtime { path, llvm, .. } in &machine.runtimes {
        lines.push(match llvm {
            Some(major) => format!("  {path}: LLVM {major}, traced"),
            None => format!("  {path}: queries are answered, and mappings are not traced"),
        });
    }
    if machine
        .runtimes
        .iter()
        .all(|runtime| runtime.llvm.is_none())
    {
        lines.push("  no libomptarget was found on LD_LIBRARY_PATH, beside PATH or under /usr/lib; on Debian it is in libomp-19-dev".into());
    }
    lines.push(match &machine.driver {
        None => "CUDA driver: none".into(),
        Some(gpus::Driver {
            version,
            error: Some(error),
            ..
        }) => {
            format!("CUDA driver: for CUDA {version}, but it does not start: {error}")
        }
        Some(driver) => format!("CUDA driver: for CUDA {}", driver.version),
    });
    let gpus = machine
        .driver
        .as_ref()
        .map_or(&[][..], |driver| &driver.gpus);
    if gpus.is_empty() {
        let arch = std::env::consts::ARCH;
        lines.push(format!("No GPU is needed: build with `clang -g -fopenmp -fopenmp-targets={arch}-pc-linux-gnu`, and omplens judges the run as a GPU would."));
    }
    lines.extend(gpus.iter().flat_map(gpu_lines));
    lines
}

fn gpu_lines(gpu: &gpus::Gpu) -> Vec<String> {
    let mode = match (gpu.pageable_memory_access, gpu.uses_host_page_tables) {
        (false, _) => "ordinary memory",
        (true, false) => "ordinary memory, by HMM",
        (true, true) => "ordinary memory, by ATS",
    };
    let rows = [
        (mode, gpu.pageable_memory_access),
        ("pinned memory", gpu.unified_addressing),
        (
            "registered memory at its host address",
            gpu.host_pointer_for_registered_memory,
        ),
        ("read-only registration", gpu.read_only_host_register),
        ("managed memory", gpu.managed_memory),
        (
            "managed memory, whatever its attachment",
            gpu.concurrent_managed_access,
        ),
        ("memory pools", gpu.memory_pools),
    ];
    let rows =
        rows.map(|(what, has)| vec![format!("  {what}"), if has { "yes" } else { "no" }.into()]);
    [format!(
        "GPU {}: {} ({}) can use",
        gpu.ordinal, gpu.name, gpu.architecture
    )]
    .into_iter()
    .chain(table(&rows, &[]))
    .collect()
}
