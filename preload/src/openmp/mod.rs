//! LLVM's offload runtime, libomptarget.

#[allow(unsafe_code)]
mod abi;
mod construct;
#[allow(unsafe_code)]
mod construct_hooks;
mod devices;
mod registration;
#[allow(unsafe_code)]
mod routine_hooks;
#[allow(unsafe_code)]
mod runtime;

pub use devices::{Device, device, device_copy_at};
pub use runtime::{ForeignRuntime, Runtime};

use crate::guard::{Lock, Map, new_map};
use omplens_core::requires::Requirements;

pub static STATE: Lock<State> = Lock::new(State {
    requirements: Requirements(0),
    registered: Vec::new(),
    images: Vec::new(),
    kernels: new_map(),
    devices: Vec::new(),
    device_count: None,
    revealed_shifts: Vec::new(),
    untraced: Vec::new(),
});

/// What the program has told the runtime, and what we have asked it.
pub struct State {
    requirements: Requirements,
    /// The address of each registered descriptor, which lies in its module.
    registered: Vec<u64>,
    /// The kinds of device for which code was registered.
    images: Vec<omplens_core::trace::DeviceKind>,
    /// Each kernel's symbol, by the address that launches name it with.
    kernels: Map<u64, String>,
    /// By number, once asked for.
    devices: Vec<Option<Device>>,
    /// Forgotten when a module registers, which can add devices.
    device_count: Option<i32>,
    /// Device address minus host address, for the latest mappings whose address the program asked for.
    revealed_shifts: Vec<(i32, u64)>,
    untraced: Vec<String>,
}

pub fn shares_memory() -> bool {
    STATE.lock().requirements.shares_memory()
}

/// Says in the trace, once for each reason, that calls are missing from it.
fn note_untraced(reason: String) {
    let mut state = STATE.lock();
    if !state.untraced.contains(&reason) {
        state.untraced.push(reason.clone());
        crate::trace::with(|recorder| {
            recorder.write_lasting(omplens_core::trace::Untraced { reason })
        });
    }
}
