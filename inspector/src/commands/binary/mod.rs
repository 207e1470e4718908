mod host;
mod image;

use crate::cli::FormatOption;
use crate::commands::run::obstacle;
use crate::debuginfo::Elf;
use crate::place::{Place, demangled};
use crate::text::{bytes, counted, table};
use anyhow::{Context, Result, ensure};
use object::{Architecture, Object, ObjectKind};
use omplens_core::llvm::Llvm;
use omplens_core::offload_entry::OffloadEntry;
use omplens_core::requires::Requirements;
use serde::Serialize;
use std::path::PathBuf;

/// Show what a binary was built for, without running it
///
/// What the binary cannot show is reported as unknown.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  omplens binary ./app\n  omplens binary ./app libsolver.so --format json"
)]
pub struct Options {
    /// An executable or shared library, and any libraries that it will run with
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatOption,
}

#[derive(Serialize)]
struct Page {
    files: Vec<Binary>,
    mismatches: Vec<String>,
}

#[derive(Serialize)]
pub struct Binary {
    path: String,
    /// The OpenMP runtime's soname.
    runtime: Option<String>,
    llvm: Option<u32>,
    /// Why omplens cannot trace it.
    obstacle: Option<String>,
    /// "static", "shared" or "none".
    cudart: &'static str,
    debug_info: bool,
    openmp_version: Option<String>,
    /// The clauses that it requires, if that can be read.
    requires: Option<Vec<&'static str>>,
    /// Whether it was built with `-fopenmp-force-usm`, if its command line was recorded.
    forced_usm: Option<bool>,
    images: Vec<image::Image>,
    kernels: Vec<Kernel>,
    globals: Vec<Global>,
    #[serde(skip)]
    registered: Vec<Requirements>,
}

#[derive(Serialize)]
struct Kernel {
    symbol: String,
    function: Option<String>,
    line: Option<u32>,
    /// From the first image that says.
    mode: Option<&'static str>,
    /// True if it calls `__kmpc_alloc_shared`; an inlined call cannot be seen.
    moves_stack_to_shared_memory: Option<bool>,
}

#[derive(Serialize)]
struct Global {
    name: String,
    /// Unknown where only a pointer to it is registered.
    size: Option<u64>,
    link: bool,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let read = |path: &PathBuf| {
            Elf::open(path)
                .and_then(|elf| Binary::read(&elf))
                .with_context(|| path.display().to_string())
        };
        let files = self.files.iter().map(read).collect::<Result<Vec<_>>>()?;
        let page = Page {
            mismatches: mismatches(&files),
            files,
        };
        self.format.print(&page, |page| {
            let errors = page
                .mismatches
                .iter()
                .map(|mismatch| format!("error[requires-mismatch]: {mismatch}"));
            page.files
                .iter()
                .map(|file| lines(file).join("\n") + "\n")
                .chain(errors)
                .collect()
        })
    }
}

impl Binary {
    pub fn read(elf: &Elf) -> Result<Self> {
        let is_linked = matches!(
            elf.file.kind(),
            ObjectKind::Executable | ObjectKind::Dynamic
        );
        ensure!(
            is_linked,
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

        let (needed, host) = (elf.needed(), host::Host::new(elf));
        let library = |prefix: &str| needed.iter().find(|name| name.starts_with(prefix)).cloned();
        let runtime = ["libomptarget", "libgomp", "libomp"]
            .into_iter()
            .find_map(library);
        let llvm = runtime.as_deref().and_then(Llvm::from_soname);
        let (entries, parsed) = (host.entries()?, host.images()?);
        let (mut kernels, mut globals, mut stated) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, name) in entries {
            match entry {
                OffloadEntry::Kernel { .. } => kernels.push(Kernel::new(name, &parsed)),
                OffloadEntry::Requires(flags) => stated.push(flags),
                OffloadEntry::Global { size, link, .. } => {
                    let pointee = name.strip_suffix("_decl_tgt_ref_ptr");
                    globals.push(Global {
                        name: demangled(pointee.unwrap_or(&name)),
                        size: pointee.is_none().then_some(size),
                        link,
                    });
                }
            }
        }
        // Without an entry or a call, a module with kernels requires nothing.
        let registered = host
            .required_by_calls()
            .map(|called| [stated, called].concat());
        let registered = registered.map(|all| {
            if all.is_empty() && !kernels.is_empty() {
                vec![Requirements::NONE]
            } else {
                all
            }
        });
        let debug_file = (!elf.has_dwarf()).then(|| elf.debug_file(&[])).flatten();
        let command_lines = host::command_lines(debug_file.as_ref().unwrap_or(elf));
        let options = || command_lines.iter().flat_map(|line| line.split(' '));
        let is_static_cudart =
            memchr::memmem::find(elf.bytes, b"cudaErrorCudartUnloading\0").is_some();
        Ok(Self {
            path: elf.path.display().to_string(),
            llvm: llvm.map(Llvm::major),
            obstacle: obstacle(&elf.path).map(String::from).or_else(|| match (&runtime, llvm) {
                (Some(name), None) if name.starts_with("libomptarget") => {
                    Some(format!("needs {name}, which is not a known runtime"))
                }
                (_, None) => Some(
                    "does not link libomptarget itself, so only its libraries' mappings can be traced".into(),
                ),
                _ => None,
            }),
            runtime,
            cudart: if library("libcudart").is_some() {
                "shared"
            } else if is_static_cudart {
                "static"
            } else {
                "none"
            },
            debug_info: elf.has_dwarf() || debug_file.is_some(),
            openmp_version: options()
                .find_map(|option| option.strip_prefix("-fopenmp-version=")?.parse::<u32>().ok())
                .map(|it| format!("{}.{}", it / 10, it % 10)),
            requires: registered.as_ref().map(|all| {
                Requirements(all.iter().fold(0, |bits, flags| bits | flags.0)).clauses().collect()
            }),
            forced_usm: options()
                .any(|option| option.starts_with("-fopenmp"))
                .then(|| options().any(|option| option == "-fopenmp-force-usm")),
            images: parsed.into_iter().map(|parsed| parsed.image).collect(),
            kernels,
            globals,
            registered: registered.unwrap_or_default(),
        })
    }
}

impl Kernel {
    fn new(symbol: String, images: &[image::Parsed]) -> Self {
        let Place { function, line, .. } = Place::from_kernel(&symbol).unwrap_or_default();
        let mode = images.iter().find_map(|image| image.mode(&symbol));
        let moves_stack_to_shared_memory = images
            .iter()
            .any(|image| image.calls_alloc_shared(&symbol))
            .then_some(true);
        Self {
            symbol,
            function,
            line,
            mode,
            moves_stack_to_shared_memory,
        }
    }
}

fn mismatches(files: &[Binary]) -> Vec<String> {
    let modules = || {
        files.iter().flat_map(|file| {
            file.registered
                .iter()
                .map(move |flags| (&file.path, *flags))
        })
    };
    let mut found = std::collections::BTreeSet::new();
    for ((asker, with), (other, without)) in
        modules().flat_map(|one| modules().map(move |other| (one, other)))
    {
        let other = if asker == other {
            "another file in it"
        } else {
            other
        };
        found.extend(
            with.without(without)
                .clauses()
                .map(|clause| format!("{asker} requires `{clause}`, but {other} does not")),
        );
    }
    found.into_iter().collect()
}

fn lines(binary: &Binary) -> Vec<String> {
    let unknown = || "unknown".to_owned();
    let requires = match (&binary.requires, binary.forced_usm) {
        (None, _) => unknown(),
        (Some(clauses), _) if clauses.is_empty() => {
            "nothing (compilers record only unified_shared_memory)".into()
        }
        (Some(clauses), None) => {
            clauses.join(", ") + " (by the directive or by -fopenmp-force-usm)"
        }
        (Some(clauses), Some(forced)) => {
            clauses.join(", ")
                + if forced {
                    " (by -fopenmp-force-usm)"
                } else {
                    ""
                }
        }
    };
    let facts = [
        (
            "runtime",
            binary.runtime.clone().unwrap_or("none".into())
                + &binary
                    .llvm
                    .map(|major| format!(" (LLVM {major})"))
                    .unwrap_or_default(),
        ),
        (
            "traceable",
            binary
                .obstacle
                .as_ref()
                .map_or("yes".into(), |obstacle| format!("no: it {obstacle}")),
        ),
        (
            "debug information",
            if binary.debug_info {
                "yes"
            } else {
                "no: without -g, alignment cannot be checked"
            }
            .into(),
        ),
        ("CUDA runtime", binary.cudart.into()),
        (
            "OpenMP version",
            binary.openmp_version.clone().unwrap_or(
                "unknown: it shows only with -fopenmp-version and -g -grecord-command-line".into(),
            ),
        ),
        ("requires", requires),
    ];
    let indented = |rows: Vec<Vec<String>>| {
        table(&rows, &[])
            .into_iter()
            .map(|line| format!("    {line}"))
    };
    let mut lines = vec![binary.path.clone()];
    lines.extend(table(
        &facts.map(|(what, value)| vec![format!("  {what}"), value]),
        &[],
    ));
    lines.push(format!(
        "  {}",
        counted(binary.images.len() as u64, "device image")
    ));
    for image in &binary.images {
        let (triple, architecture) = (
            image.triple.clone().unwrap_or_else(unknown),
            image
                .architecture
                .as_deref()
                .unwrap_or("no stated architecture"),
        );
        lines.push(format!(
            "    {triple}, {architecture}: {}, {}",
            image.kind,
            bytes(image.size)
        ));
        lines.push(format!("      device runtime: {}", image.settings()));
    }
    lines.push(format!(
        "  {}",
        counted(binary.kernels.len() as u64, "kernel")
    ));
    lines.extend(indented(
        binary
            .kernels
            .iter()
            .map(|kernel| {
                let cost = if kernel.moves_stack_to_shared_memory.is_some() {
                    "moves stack variables to shared memory (__kmpc_alloc_shared), which is slow"
                } else {
                    ""
                };
                let line = kernel
                    .line
                    .map(|line| format!("line {line}"))
                    .unwrap_or_default();
                vec![
                    kernel.function.clone().unwrap_or(kernel.symbol.clone()),
                    line,
                    kernel.mode.unwrap_or("mode unknown").into(),
                    cost.into(),
                ]
            })
            .collect(),
    ));
    lines.push(format!(
        "  {}",
        counted(binary.globals.len() as u64, "`declare target` variable")
    ));
    let global = |global: &Global| {
        vec![
            global.name.clone(),
            global.size.map_or("by pointer".into(), bytes),
            if global.link { "link" } else { "" }.into(),
        ]
    };
    lines.extend(indented(binary.globals.iter().map(global).collect()));
    lines
}
