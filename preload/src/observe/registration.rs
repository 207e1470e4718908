//! Modules announcing their device code, globals and requirements.

use crate::base::arch::{self, Caller};
use crate::base::guard::own;
use crate::base::linker;
use crate::base::user_pointer::UserPointer;
use crate::checks::{host, kernels};
use crate::observe::mappings;
use crate::process::runtime::abi::Descriptor;
use crate::process::runtime::{self, Runtime, STATE};
use crate::process::{images, settings, trace};
use object::NativeEndian;
use object::elf::{self, FileHeader64};
use omplens_core::container;
use omplens_core::model;
use omplens_core::offload_entry::OffloadEntry;
use omplens_core::requires::Requirements;
use omplens_core::span::Span;
use omplens_core::trace::{Code, DeviceKind, Global, Requires};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

fn code_at(address: u64) -> Option<Code> {
    trace::with(|recorder| recorder.code(address)).flatten()
}

pub fn require_by_call(caller: Caller, flags: Requirements) {
    if let Some(runtime) = Runtime::serving(caller) {
        require(runtime, code_at(caller.address()), flags);
    }
}

fn require(runtime: &'static Runtime, code: Option<Code>, flags: Requirements) {
    STATE.lock().requirements.merge(flags);
    mappings::required(runtime, flags);
    if let Some(code) = code {
        trace::write_lasting(Requires {
            code,
            flags,
            implied: false,
        });
    }
}

pub fn register(passed: UserPointer<Descriptor>) {
    if settings::get().realign {
        runtime::switch_off_pool();
    }
    let address = passed.address();
    let knows_hosts_number = imports(address, b"omp_get_initial_device");
    let counts_devices = imports(address, b"omp_get_num_devices");
    let mut state = STATE.lock();
    state.registered.push(address);
    state.counts_devices |= counts_devices;
    state.knows_hosts_number |= knows_hosts_number;
    drop(state);

    let Some(runtime) = Runtime::offloading(Caller::at(address)) else {
        return;
    };
    let Some(descriptor) = passed.get() else {
        return;
    };
    let code = code_at(address);
    let mut has_kernels = false;
    let mut has_requirements = false;
    for named in descriptor.entries() {
        match named.entry {
            OffloadEntry::Kernel { region, .. } => {
                has_kernels = true;
                STATE.lock().kernels.insert(region, named.name);
            }
            OffloadEntry::Global { address, size, .. } => {
                if let Some(code) = code {
                    add_global(runtime, code.module, named.name, Span::sized(address, size));
                }
            }
            OffloadEntry::Indirect { address } => kernels::allow_calls_of(address),
            OffloadEntry::Requires(flags) => {
                has_requirements = true;
                require(runtime, code, flags);
            }
        }
    }
    let is_silent = runtime.behaviour.requires_in_entries && has_kernels && !has_requirements;
    if is_silent && let Some(code) = code {
        trace::write_lasting(Requires {
            code,
            flags: Requirements::NONE,
            implied: true,
        });
    }

    for image in descriptor.images() {
        let Some(container) = container::parse(image) else {
            add_image(runtime, address, image);
            continue;
        };
        for image in container.images {
            add_image(runtime, address, image.bytes);
        }
    }
}

/// The program is about to enter a library that it has just opened.
pub fn library_opened() {
    host::follow_new_modules(host::Occasion::Lookup);
}

/// Names the libraries that have come in other ways.
pub fn construct_is_next() {
    host::follow_new_modules(host::Occasion::Construct);
}

pub fn is_host_checked() -> bool {
    host::is_on()
}

fn imports(module: u64, name: &[u8]) -> bool {
    let found = linker::with_object_at(module, |object| {
        object.tables().imports().any(|it| it.name() == name)
    });
    found == Some(true)
}

fn add_image(runtime: &Runtime, descriptor: u64, image: &[u8]) {
    let kind = device_kind(image);
    if kind == DeviceKind::HostPlugin {
        images::registered(descriptor, image);
        if runtime.is_tested() {
            kernels::before_registration();
            if kernels::can_rewrite() {
                host::follow_new_modules(host::Occasion::Registration(descriptor));
            }
        }
    }
    let mut state = STATE.lock();
    if !state.images.contains(&kind) {
        state.images.push(kind);
    }
}

fn add_global(runtime: &'static Runtime, module: u32, name: String, span: Span) {
    mappings::variable_registered(runtime, model::Global { module, span });
    trace::write_lasting(Global {
        module,
        name,
        begin: span.begin,
        size: span.len(),
    });
}

/// The runtime has taken the registration in.
pub fn registered() {
    STATE.lock().census = None;
}

pub fn unregister(descriptor: u64) {
    images::unregistered(descriptor);
    let mut state = STATE.lock();
    state.registered.retain(|known| *known != descriptor);
    let is_last = state.registered.is_empty();
    drop(state);

    let Some(runtime) = Runtime::serving(Caller::at(descriptor)) else {
        return;
    };
    if is_last {
        mappings::last_module_unloading(runtime);
    }
    if let Some(code) = code_at(descriptor) {
        mappings::module_unloaded(runtime, code.module);
        trace::with(|recorder| recorder.unload(code.module));
    }
}

fn device_kind(image: &[u8]) -> DeviceKind {
    let header = object::pod::from_bytes::<FileHeader64<NativeEndian>>(image);
    match header {
        Ok((header, _)) if header.e_ident.magic == elf::ELFMAG => {
            match header.e_machine.get(NativeEndian) {
                arch::ELF_MACHINE => DeviceKind::HostPlugin,
                elf::EM_CUDA => DeviceKind::Cuda,
                _ => DeviceKind::Other,
            }
        }
        _ => DeviceKind::Other,
    }
}

/// A module that will pass its requirements by a call, and has not registered yet.
struct Waiting {
    span: Span,
    path: PathBuf,
    needed: Vec<PathBuf>,
}

/// Optimised constructors jump to `__tgt_register_requires`, which then seems to be called by the
/// loader. That runs constructors from the last module to the first, dependencies before their
/// users.
pub fn initialising_module(caller: Caller) -> Caller {
    let waiting = own(waiting_modules).unwrap_or_default();
    if waiting.iter().any(|it| it.span.contains(caller.address())) {
        return caller;
    }
    let is_waiting = |name: &PathBuf| waiting.iter().any(|module| module.path.ends_with(name));
    let is_ready = |module: &&Waiting| !module.needed.iter().any(is_waiting);
    match waiting.iter().rfind(is_ready) {
        Some(module) => Caller::at(module.span.begin),
        None => caller,
    }
}

fn waiting_modules() -> Vec<Waiting> {
    let registered = STATE.lock().registered.clone();
    let mut waiting = Vec::new();
    linker::for_each_object(|object| {
        let span = object.span();
        let has_registered = registered.iter().any(|address| span.contains(*address));
        let mut imports = object.tables().imports();
        if !has_registered && imports.any(|import| import.name() == b"__tgt_register_requires") {
            let needed = object.tables().needed();
            waiting.push(Waiting {
                span,
                path: object.path(),
                needed: needed.map(|name| OsStr::from_bytes(name).into()).collect(),
            });
        }
    });
    waiting
}
