//! LLVM's offload runtime, libomptarget.

#[allow(unsafe_code)]
pub mod abi;
#[allow(unsafe_code)]
mod calls;
pub mod devices;
#[allow(unsafe_code)]
mod foreign;
#[allow(unsafe_code)]
pub mod libomp;

pub use calls::{Runtime, parallel_level};
pub use devices::{Device, device, device_copy_at};
pub use foreign::ForeignRuntime;

use super::trace;
use crate::base::linker::Newcomers;
use crate::base::lock::{Lock, Map, new_map};
use omplens_core::requires::Requirements;
use omplens_core::trace::{DeviceKind, Devices, Untraced};
use std::collections::BTreeMap;

pub static STATE: Lock<State> = Lock::new(State {
    requirements: Requirements::UNSTATED,
    registered: Vec::new(),
    images: Vec::new(),
    kernels: new_map(),
    devices: Vec::new(),
    census: None,
    has_run_dry: false,
    knows_hosts_number: false,
    counts_devices: false,
    was_probed: false,
    realigned: BTreeMap::new(),
    owed_contexts: Vec::new(),
    revealed: Vec::new(),
});

/// What the program has told the runtime, and what we have asked it.
pub struct State {
    /// Whether `--realign` works on each device that has been used.
    pub realigned: BTreeMap<i32, bool>,
    pub requirements: Requirements,
    /// The address of each registered descriptor, which lies in its module.
    pub registered: Vec<u64>,
    /// The kinds of device for which code was registered.
    pub images: Vec<DeviceKind>,
    /// Each kernel's symbol, by the address that launches name it with.
    pub kernels: Map<u64, String>,
    /// By number, once asked for.
    devices: Vec<Option<Device>>,
    /// Forgotten when a module registers, which can add devices.
    pub census: Option<Devices>,
    /// The runtime decides once whether it offloads, whatever devices come later.
    has_run_dry: bool,
    /// A module with device code can call `omp_get_initial_device`.
    pub knows_hosts_number: bool,
    /// The same for `omp_get_num_devices`.
    pub counts_devices: bool,
    /// It has been tried whether the runtime maps in place.
    was_probed: bool,
    /// The devices that our own probe was the first to use, and that the program has not used yet.
    owed_contexts: Vec<devices::OwedContext>,
    /// The latest mappings whose device address the program has asked for.
    revealed: Vec<devices::Revealed>,
}

/// Says in the trace, once for each reason, that calls are missing from it.
pub fn note_untraced(reason: impl Into<String>) {
    let reason = reason.into();
    trace::write_once(Untraced { reason });
}

/// A library that was opened with `RTLD_DEEPBIND` has registered its kernels with the runtime itself.
pub fn note_libraries_that_bypass_us() {
    static NEWCOMERS: Newcomers = Newcomers::new();
    let mut bypassing = Vec::new();
    NEWCOMERS.visit(|object| {
        if object.bypasses_us(b"__tgt_register_lib") {
            bypassing.push(object.path());
        }
    });
    for path in bypassing {
        let path = path.display();
        note_untraced(format!(
            "{path} calls the runtime directly, as after `RTLD_DEEPBIND`"
        ));
    }
}

pub fn kernel_symbol(region: u64) -> Option<String> {
    STATE.lock().kernels.get(&region).cloned()
}

/// The runtime reads this when it first uses a device.
pub fn switch_off_pool() {
    crate::base::sys::set_variable(c"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", c"0");
}
