//! Modules announcing their device code, globals and requirements.

use super::abi::Descriptor;
use super::{Runtime, STATE};
use crate::arch::{self, Caller};
use crate::guard::own;
use crate::hook::Passed;
use crate::{deep, linker, trace};
use omplens_core::container;
use omplens_core::offload_entry::OffloadEntry;
use omplens_core::requires::Requirements;
use omplens_core::span::Span;
use omplens_core::trace::{DeviceKind, Global, Requires};

const EM_CUDA: u16 = 190;

/// `from` is an address in the module that asks.
pub fn require(from: u64, flags: Requirements, implied: bool) {
    if !implied {
        STATE.lock().requirements.merge(flags);
    }
    trace::with(|recorder| {
        recorder.code(from).map(|code| {
            recorder.write_lasting(Requires {
                code,
                flags,
                implied,
            })
        })
    });
}

pub fn register(caller: Caller, passed: Passed<Descriptor>) -> Option<()> {
    STATE.lock().registered.push(passed.address());
    let (runtime, descriptor) = (Runtime::serving(caller)?, passed.get()?);
    let module = trace::with(|recorder| recorder.code(passed.address()))
        .flatten()
        .map(|code| code.module);
    let (mut has_kernels, mut has_requirements) = (false, false);
    for (entry, name) in descriptor.entries() {
        match entry {
            OffloadEntry::Kernel { region, .. } => {
                has_kernels = true;
                STATE.lock().kernels.insert(region, name);
            }
            OffloadEntry::Global {
                address: begin,
                size,
                ..
            } => {
                deep::global_registered(runtime, Span::sized(begin, size));
                module.and_then(|module| {
                    trace::with(|recorder| {
                        recorder.write_lasting(Global {
                            module,
                            name,
                            begin,
                            size,
                        })
                    })
                });
            }
            OffloadEntry::Requires(flags) => {
                has_requirements = true;
                require(passed.address(), flags, false);
            }
        }
    }
    if runtime.llvm.requires_in_entries() && has_kernels && !has_requirements {
        require(passed.address(), Requirements::NONE, true);
    }
    let mut state = STATE.lock();
    for kind in descriptor.images().map(device_kind) {
        if !state.images.contains(&kind) {
            state.images.push(kind);
        }
    }
    Some(())
}

pub fn registered() -> Option<()> {
    deep::heap::follow();
    STATE.lock().device_count = None;
    Some(())
}

/// Optimised constructors jump to `__tgt_register_requires`, which then seems to be called by the
/// loader. That runs constructors from the last module to the first, dependencies before their users.
pub fn initialising_module(caller: Caller) -> Caller {
    let module = own(|| {
        let (registered, mut waiting) = (STATE.lock().registered.clone(), Vec::new());
        linker::find_object(|object| {
            let (span, tables) = (object.span(), object.tables());
            let is_new = !registered
                .iter()
                .any(|descriptor| span.contains(*descriptor));
            if is_new
                && tables
                    .imports()
                    .any(|import| import.name == c"__tgt_register_requires")
            {
                waiting.push((span, object.path(), tables.needed().collect::<Vec<_>>()));
            }
            None::<()>
        });
        let is_waiting = |name: &String| waiting.iter().any(|(_, path, _)| path.ends_with(name));
        let next = waiting
            .iter()
            .rev()
            .find(|(.., needed)| !needed.iter().any(is_waiting))?;
        waiting
            .iter()
            .all(|(span, ..)| !span.contains(caller.address()))
            .then_some(next.0.begin)
    });
    module.map_or(caller, Caller::at)
}

pub fn unregister(caller: Caller) -> Option<()> {
    let mut state = STATE.lock();
    state
        .registered
        .retain(|descriptor| *descriptor != caller.address());
    let is_last = state.registered.is_empty();
    drop(state);
    let runtime = Runtime::serving(caller)?;
    deep::module_unloading(runtime, caller.address(), is_last);
    trace::with(|recorder| {
        let module = recorder.code(caller.address())?.module;
        recorder.unload(module);
        Some(())
    })?
}

fn device_kind(image: &[u8]) -> DeviceKind {
    let image = container::parse(image).map_or(image, |container| container.image);
    match image.get(18..20).filter(|_| image.starts_with(b"\x7fELF")) {
        Some(machine) if machine == arch::ELF_MACHINE.to_le_bytes() => DeviceKind::HostPlugin,
        Some(machine) if machine == EM_CUDA.to_le_bytes() => DeviceKind::Cuda,
        _ => DeviceKind::Other,
    }
}
