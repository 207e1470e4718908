//! What a binary was built for, read without running it.

mod host;
mod image;
mod requires_call;

pub use image::Image;

use super::debuginfo;
use super::elf::Elf;
use super::{names, obstacle};
use anyhow::{Context, Result, ensure};
use host::Host;
use image::Contents;
use object::{Architecture, Object, ObjectKind};
use omplens_core::lineage;
use omplens_core::llvm::Llvm;
use omplens_core::offload_entry::OffloadEntry;
use omplens_core::requires::{Registration, Requirements};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// In the order in which they name a binary's runtime.
const RUNTIMES: [&str; 3] = ["libomptarget", "libgomp", "libomp"];
/// Where GCC lists its kernels and variables, if it was built with offloading.
const GCC_SECTIONS: [&str; 2] = [".gnu.offload_funcs", ".gnu.offload_vars"];
const GCC_IMPORTS: [&str; 3] = [
    "GOMP_offload_register_ver",
    "GOMP_target_ext",
    "GOMP_target_data_ext",
];
/// A text that only the CUDA runtime's own code holds.
const CUDART_SIGN: &[u8] = b"cudaErrorCudartUnloading\0";

/// Files that will run together.
#[derive(Serialize)]
pub struct Binaries {
    pub files: Vec<Binary>,
    /// Where they disagree on `requires`.
    pub mismatches: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Binary {
    pub path: String,
    /// The OpenMP runtime's soname.
    pub runtime: Option<String>,
    /// Null also for a development build or a fork.
    pub llvm: Option<u32>,
    /// Why omplens cannot trace it.
    pub obstacle: Option<String>,
    /// "static", "shared" or "none".
    pub cudart: &'static str,
    pub debug_info: bool,
    pub openmp_version: Option<String>,
    /// The clauses that it requires, if that can be read.
    pub requires: Option<Vec<&'static str>>,
    /// Whether it was built with `-fopenmp-force-usm`, if its command line was recorded.
    pub forced_usm: Option<bool>,
    /// These three are null where another compiler's layout hides them.
    pub images: Option<Vec<Image>>,
    pub kernels: Option<Vec<Kernel>>,
    pub globals: Option<Vec<Global>>,
    #[serde(skip)]
    registered: Vec<Requirements>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub symbol: String,
    pub function: Option<String>,
    pub line: Option<u32>,
    /// From the first image that says.
    pub mode: Option<&'static str>,
    /// True if it calls `__kmpc_alloc_shared`; an inlined call cannot be seen.
    pub moves_stack_to_shared_memory: Option<bool>,
}

#[derive(Serialize)]
pub struct Global {
    pub name: String,
    /// Unknown where only a pointer to it is registered.
    pub size: Option<u64>,
    pub link: bool,
}

impl Binaries {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths {
            files.push(Binary::read(path).with_context(|| path.display().to_string())?);
        }
        Ok(Self {
            mismatches: mismatches(&files),
            files,
        })
    }
}

impl Binary {
    fn read(path: &Path) -> Result<Self> {
        let elf = Elf::open(path)?;
        check_readable(&elf)?;
        let host = Host::new(&elf);
        let entries = host.entries()?;
        let images = host.images()?;

        let mut kernels = Vec::new();
        let mut globals = Vec::new();
        let mut stated = Vec::new();
        for entry in entries {
            match entry.kind {
                OffloadEntry::Kernel { .. } => kernels.push(Kernel::new(entry.name, &images)),
                OffloadEntry::Global { size, link, .. } => {
                    globals.push(Global::new(&entry.name, size, link));
                }
                OffloadEntry::Requires(flags) => stated.push(flags),
                OffloadEntry::Indirect { .. } => {}
            }
        }
        let registered = requires_call::flags(&host).map(|called| {
            stated.extend(called);
            // Without an entry or a call, a module with kernels requires nothing.
            if stated.is_empty() && !kernels.is_empty() {
                stated.push(Requirements::NONE);
            }
            stated
        });

        let runtime = RUNTIMES.iter().find_map(|name| linked(&elf, name));
        let is_listed = !kernels.is_empty() || !globals.is_empty() || !offloads_as_gcc(&elf);
        let registered = registered.filter(|_| is_listed);
        let are_images_known = is_listed && (!images.is_empty() || kernels.is_empty());
        let debug_file = debuginfo::separate_file(&elf, &[]);
        let options = compiler_options(debug_file.as_ref().unwrap_or(&elf));
        Ok(Self {
            path: path.display().to_string(),
            llvm: release_linked(&elf).map(Llvm::major),
            obstacle: obstacle(path, runtime.as_deref()),
            runtime,
            cudart: cudart(&elf),
            debug_info: elf.has_dwarf() || debug_file.is_some(),
            openmp_version: options.iter().find_map(|option| openmp_version(option)),
            requires: registered.as_deref().map(clauses),
            forced_usm: is_usm_forced(&options),
            images: are_images_known.then(|| images.iter().map(Contents::describe).collect()),
            kernels: is_listed.then_some(kernels),
            globals: is_listed.then_some(globals),
            registered: registered.unwrap_or_default(),
        })
    }
}

impl Kernel {
    fn new(symbol: String, images: &[Contents]) -> Self {
        let place = names::kernel_place(&symbol).unwrap_or_default();
        let moves_stack = images.iter().any(|image| image.calls_alloc_shared(&symbol));
        Self {
            function: place.function,
            line: place.line,
            mode: images.iter().find_map(|image| image.mode(&symbol)),
            moves_stack_to_shared_memory: moves_stack.then_some(true),
            symbol,
        }
    }
}

impl Global {
    fn new(symbol: &str, size: u64, link: bool) -> Self {
        let pointee = symbol.strip_suffix("_decl_tgt_ref_ptr");
        Self {
            name: names::demangled(pointee.unwrap_or(symbol)),
            size: pointee.is_none().then_some(size),
            link,
        }
    }
}

fn check_readable(elf: &Elf) -> Result<()> {
    ensure!(
        matches!(
            elf.file.kind(),
            ObjectKind::Executable | ObjectKind::Dynamic
        ),
        "not linked yet, or a core dump; give an executable or a shared library"
    );
    let architecture = elf.file.architecture();
    ensure!(
        matches!(architecture, Architecture::X86_64 | Architecture::Aarch64),
        "built for {architecture:?}; omplens reads x86-64 and aarch64 files"
    );
    ensure!(
        elf.file.sections().next().is_some(),
        "its section headers were removed"
    );
    Ok(())
}

/// The soname of the linked library whose name starts with `prefix`.
fn linked(elf: &Elf, prefix: &str) -> Option<String> {
    elf.needed()
        .into_iter()
        .find(|name| name.starts_with(prefix))
}

/// The release of libomptarget that it was linked with. Intel's has the name of LLVM 14's.
fn release_linked(elf: &Elf) -> Option<Llvm> {
    let named = lineage::release_named(&linked(elf, "libomptarget")?)?;
    let is_newer = elf.imports("__tgt_target_kernel") || elf.needs("libiomp5");
    (named != Llvm::OLDEST || !is_newer).then_some(named)
}

fn offloads_as_gcc(elf: &Elf) -> bool {
    let has_section = |name: &&str| elf.file.section_by_name(name).is_some();
    GCC_SECTIONS.iter().any(has_section) || GCC_IMPORTS.iter().any(|name| elf.imports(name))
}

fn obstacle(path: &Path, runtime: Option<&str>) -> Option<String> {
    if let Some(obstacle) = obstacle::to_tracing(path) {
        return Some(obstacle.into());
    }
    match runtime {
        Some(name) if name.starts_with("libomptarget") => None,
        _ => Some(
            "does not link libomptarget itself, so only its libraries' mappings can be traced"
                .into(),
        ),
    }
}

fn cudart(elf: &Elf) -> &'static str {
    if elf.needs("libcudart") {
        "shared"
    } else if memchr::memmem::find(elf.bytes, CUDART_SIGN).is_some() {
        "static"
    } else {
        "none"
    }
}

/// From the compilers' command lines, where they were asked to record them.
fn compiler_options(elf: &Elf) -> Vec<String> {
    let mut recorded = debuginfo::producers(elf);
    recorded.push(String::from_utf8_lossy(elf.bytes_of(".GCC.command.line")).into_owned());
    let options = recorded.iter().flat_map(|line| line.split([' ', '\0']));
    options.map(String::from).collect()
}

fn openmp_version(option: &str) -> Option<String> {
    let tenths: u32 = option.strip_prefix("-fopenmp-version=")?.parse().ok()?;
    Some(format!("{}.{}", tenths / 10, tenths % 10))
}

fn is_usm_forced(options: &[String]) -> Option<bool> {
    if !options.iter().any(|option| option.starts_with("-fopenmp")) {
        return None;
    }
    Some(options.iter().any(|option| option == "-fopenmp-force-usm"))
}

fn clauses(registered: &[Requirements]) -> Vec<&'static str> {
    let mut all = Requirements::UNSTATED;
    for flags in registered {
        all.0 |= flags.0;
    }
    all.clauses().collect()
}

fn mismatches(files: &[Binary]) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut earlier = Vec::new();
    for file in files {
        for flags in &file.registered {
            let registration = Registration {
                module: file.path.as_str(),
                flags: *flags,
            };
            for disagreement in registration.disagreements(&earlier) {
                let asker = disagreement.requiring;
                let clause = disagreement.clause;
                let other = if asker == disagreement.lacking {
                    "another file in it"
                } else {
                    disagreement.lacking
                };
                found.insert(format!("{asker} requires `{clause}`, but {other} does not"));
            }
            earlier.push(registration);
        }
    }
    found
}
