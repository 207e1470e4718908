//! Chooses the modules whose code is checked, and leads their functions to their stubs.

use super::handler::{Checked, Import};
use super::{marks, moving, state};
use crate::base::linker::{self, Newcomers, Object};
use crate::base::{memory, peek, sys};
use crate::process::images::elf;
use crate::process::{code_memory, settings, threads, trace, unseen_writers};
use omplens_core::library::host::{self, Glance};
use omplens_core::span::Span;
use omplens_core::trace::{HostChecked, HostObstacle, HostUnchecked};
use omplens_rewriter::{Function, Image, Module, Places, Sizes};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const SYSTEM_FOLDERS: [&str; 6] = [
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/cuda",
];
/// These act on the program's data in plain compiled code, wherever they are installed.
const LANGUAGE_SUPPORT: [&str; 7] = [
    "libflang_rt",
    "libgfortran",
    "libmpifort",
    "libmpichfort",
    "libmpi_mpifh",
    "libmpi_usempi",
    "libmpi_f08",
];
/// These are never the program's own, wherever they are installed.
const RUNTIMES: [&str; 49] = [
    "ld-",
    "libc.",
    "libm.",
    "libmvec",
    "libdl.",
    "librt.",
    "libpthread",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libunwind",
    "libomp.",
    "libomptarget",
    "libgomp",
    "libarcher",
    "libLLVM",
    "libffi",
    "libz.",
    "libzstd",
    "libcuda",
    "libcublas",
    "libnv",
    "libmpi.",
    "libmpich.",
    "libpmi",
    "libopen-",
    "libucp.",
    "libucs.",
    "libuct",
    "libucm.",
    "libfabric",
    "libhwloc",
    "libevent",
    "libibverbs",
    "mca_",
    "libasan",
    "libtsan",
    "libclang_rt",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
    "libblas",
    "libopenblas",
    "libmkl",
    "libfftw",
    "libhdf5",
    "libcrypto",
    "libssl",
    "libpython",
];
/// Our own work would run a module's code that has one of these.
const INTERPOSED: [&str; 6] = [
    "memcpy",
    "memset",
    "mprotect",
    "__asan_init",
    "__tsan_init",
    "__msan_init",
];
/// Start-up code has a few small functions that nothing names.
const LONGEST_NAMELESS: u64 = 1024;

/// Why modules are looked at now.
#[derive(Clone, Copy)]
pub enum Occasion {
    /// The module that holds this address is registering code for the host plugin.
    Registration(u64),
    /// The program is about to enter a library that it has opened.
    Lookup,
    Construct,
}

struct Candidate {
    path: PathBuf,
    span: Span,
    bias: u64,
    is_interposer: bool,
}

pub fn follow_new_modules(occasion: Occasion) {
    static NEWCOMERS: Newcomers = Newcomers::new();
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let is_first = matches!(occasion, Occasion::Registration(_))
        && settings::get().checks_host
        && !HAS_BEGUN.swap(true, Relaxed);
    if is_first {
        if marks::set_up().is_none() || !memory::set_up_own_heap() || !moving::set_up() {
            return note_unchecked(HostObstacle::Module, None);
        }
        state::switch_on();
    }
    if !state::is_on() {
        return;
    }
    let mut candidates = Vec::new();
    NEWCOMERS.visit(|object| candidates.extend(Candidate::of(object)));
    candidates.retain(|it| !it.is_patched());
    if candidates.is_empty() {
        return;
    }

    // What has just been opened cannot be running yet.
    let are_all_idle =
        threads::is_alone() || !(is_first || matches!(occasion, Occasion::Construct));
    candidates.retain(|candidate| {
        let is_registering =
            matches!(occasion, Occasion::Registration(at) if candidate.span.contains(at));
        let obstacle = if candidate.is_interposer {
            HostObstacle::Interposer
        } else if !are_all_idle && !is_registering {
            HostObstacle::Threads
        } else {
            return true;
        };
        note_unchecked(obstacle, Some(candidate.span.begin));
        false
    });
    state::STATE
        .lock()
        .checked_modules
        .extend(candidates.iter().map(|it| it.span));
    for candidate in candidates {
        if candidate.check().is_none() {
            note_unchecked(HostObstacle::Module, Some(candidate.span.begin));
        }
    }
}

/// `address` is that of the code, and no return address.
pub fn note_unchecked(cause: HostObstacle, address: Option<u64>) {
    unseen_writers::code_is_unchecked();
    let code = address.and_then(|it| trace::with(|recorder| recorder.code(it + 1))?);
    trace::write_once(HostUnchecked { cause, code });
}

fn is_the_programs(object: &Object) -> bool {
    if object.is_executable() {
        return true;
    }
    let name = object.name().file_name().unwrap_or_default().as_bytes();
    let is_among = |names: &[&str]| names.iter().any(|it| name.starts_with(it.as_bytes()));
    if object.is_ours() || object.is_device_image() || !object.name().is_file() {
        return false;
    }
    let path = object.path();
    let is_installed = SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it));
    let offloads = || {
        object
            .tables()
            .imports()
            .any(|it| it.name() == b"__tgt_register_lib")
    };
    is_among(&LANGUAGE_SUPPORT) || (!is_among(&RUNTIMES) && (!is_installed || offloads()))
}

impl Candidate {
    fn of(object: &Object) -> Option<Self> {
        is_the_programs(object).then(|| Self {
            path: if object.is_executable() {
                "/proc/self/exe".into()
            } else {
                object.path()
            },
            span: object.span(),
            bias: object.bias(),
            is_interposer: INTERPOSED
                .iter()
                .any(|it| object.tables().symbol(it.as_bytes()).is_some()),
        })
    }

    /// A module that has been closed and opened again has its own code back, and then is not.
    fn is_patched(&self) -> bool {
        let patched = &state::STATE.lock().patched;
        let mut own = patched
            .iter()
            .filter(|it| self.span.covers(it.image.code_span()));
        own.any(|module| {
            let mut entries = module
                .image
                .functions
                .iter()
                .filter_map(|it| peek::word(it.span.begin).map(|word| (it, word)));
            entries.any(|(function, word)| module.is_jump_to_stub(function, word))
        })
    }

    fn check(&self) -> Option<()> {
        let file = memory::map_file(&self.path)?;
        let elf::HostCode {
            mut image,
            handler_areas,
            longest_nameless,
        } = elf::parse_host(file, self.bias)?;
        let imports = watch_imports(&mut image);
        let places = places_for(&image)?;
        let checked = &*Box::leak(Box::new(Checked {
            bound: bound_imports(&image),
            module: Module::new(image, handler_areas, places),
            imports,
        }));
        let module = &checked.module;
        module.set_handler(checked);

        // These must not go on in code that a later call of the same function would patch.
        let running = linker::callers();
        let mut left = Vec::new();
        let patches = module.stubs(|function| {
            let obstacle = obstacle_at(module, function);
            if let Some(cause) = obstacle.filter(|_| !module.image.needs_no_check(function)) {
                left.push((cause, function.span.begin));
            }
            obstacle.is_none()
        })?;
        code_memory::announce(module.copies(), module.unwind_table());
        code_memory::patch(module.image.code_span(), &patches).then_some(())?;
        state::STATE.lock().patched.push(module);
        for address in running.into_iter().map(|it| it - 1) {
            if module.image.code_span().contains(address) {
                left.extend(moving::move_running(module, address).map(|cause| (cause, address)));
            }
        }

        if longest_nameless.len() > LONGEST_NAMELESS {
            left.push((HostObstacle::Nameless, longest_nameless.begin));
        }
        for (cause, address) in left {
            state::note_unchecked_function(cause, address);
        }
        let module = trace::with(|recorder| recorder.code(self.span.begin))??.module;
        trace::write_lasting(HostChecked { module });
        Some(())
    }
}

fn obstacle_at(module: &Module, function: &Function) -> Option<HostObstacle> {
    if !module.has_room_at_entry(function) {
        return Some(HostObstacle::Function);
    }
    (!moving::is_as_in_file(&module.image, function.span)).then_some(HostObstacle::Changed)
}

/// Gives the imports by their numbers. What a checked module defines needs no glance.
fn watch_imports(image: &mut Image) -> Vec<Import> {
    let checked = state::STATE.lock().checked_modules.clone();
    let mut imports = Vec::from_iter(image.imports.values_mut());
    let mut glances = Vec::from_iter(
        imports
            .iter()
            .map(|it| (it.name.clone(), Glance::of(&it.name))),
    );
    linker::for_each_object(|object| {
        if checked.contains(&object.span()) {
            for (name, glance) in &mut glances {
                if *glance == Glance::Pointers && object.tables().symbol(name.as_bytes()).is_some()
                {
                    *glance = Glance::Never;
                }
            }
        }
    });
    for (number, (import, (_, glance))) in (0..).zip(imports.iter_mut().zip(&glances)) {
        import.number = number;
        import.is_watched = *glance != Glance::Never;
    }
    let describe = |(name, glance): (String, Glance)| Import {
        may_write_anywhere: matches!(glance, Glance::Pointers | Glance::Always)
            && !host::writes_only_to_arguments(&name),
        name,
        glance,
    };
    glances.into_iter().map(describe).collect()
}

/// The loader binds an import at once if the module takes its address.
fn bound_imports(image: &Image) -> Vec<(u64, u32)> {
    let mut bound = Vec::new();
    for (slot, import) in &image.imports {
        bound.extend(peek::word(*slot).map(|address| (address, import.number)));
    }
    bound.sort_unstable();
    bound
}

fn places_for(image: &Image) -> Option<Places> {
    let sizes = Sizes::of(image)?;
    let code_size = sizes.code.next_multiple_of(sys::page_size() as usize);
    let code = code_memory::map_near(
        image.code_span(),
        code_size + sizes.words * size_of::<u64>(),
    )?;
    code_memory::unseal(Span::sized(code, code_size as u64)).then_some(())?;
    let distances = memory::map_sparse_zeros(sizes.distances * size_of::<i32>())?;
    let origins = memory::map_sparse_zeros(sizes.code * size_of::<u32>())?;
    // SAFETY: each is fresh memory of that size, aligned to a page, and never unmapped.
    unsafe {
        use std::slice::from_raw_parts;
        Some(Places {
            code: from_raw_parts(code as *const _, sizes.code),
            words: from_raw_parts((code as usize + code_size) as *const _, sizes.words),
            distances: from_raw_parts(distances.as_ptr().cast(), sizes.distances),
            origins: from_raw_parts(origins.as_ptr().cast(), sizes.code),
        })
    }
}
