//! What a directive's call asks for, and who will serve it.

use crate::base::arch::Caller;
use crate::base::user_pointer::UserPointer;
use crate::process::runtime::abi::{Ident, List};
use crate::process::runtime::{Device, Runtime, devices};
use crate::process::trace::SiteKey;
use omplens_core::teams::Counts;
use omplens_core::trace::Construct;

const DEFAULT_DEVICE: i64 = -1;

/// The arguments of any data or launch entry point.
pub struct Call {
    pub kind: Construct,
    pub nowait: bool,
    pub caller: Caller,
    pub location: UserPointer<Ident>,
    pub device: i64,
    /// What identifies a launch's kernel; otherwise 0.
    pub region: u64,
    /// Those that a launch asks for.
    pub counts: Counts,
    pub list: List,
    /// So many entries at its end must stay there.
    pub reserved_slots: usize,
    /// Hooks the allocator in the objects that are new.
    pub follow_new_objects: fn(),
}

impl Call {
    pub(super) fn site_key(&self) -> SiteKey {
        SiteKey {
            kind: self.kind,
            caller: self.caller.address(),
            location: self.location.address(),
            region: self.region,
        }
    }

    pub(super) fn names_no_device(&self) -> bool {
        self.device == DEFAULT_DEVICE
    }
}

#[derive(Clone, Copy)]
pub struct Setting {
    pub runtime: &'static Runtime,
    /// The device's number as the program has it, which may be out of any range.
    pub number: i64,
    pub device: i32,
    pub target: Device,
    pub is_dry: bool,
    /// What the runtime will do with the list, or would in a dry run: nothing, if the device is the
    /// host.
    pub acting: Option<Construct>,
}

impl Setting {
    pub fn of(call: &Call, runtime: &'static Runtime) -> Self {
        let number = if call.names_no_device() {
            runtime.default_device().into()
        } else {
            call.device
        };
        let device = i32::try_from(number).unwrap_or(i32::MAX);
        let is_dry = devices::is_imagined(runtime, device);
        let target = if is_dry {
            Device::Host
        } else {
            devices::prepare(runtime, device)
        };
        Self {
            runtime,
            number,
            device,
            target,
            is_dry,
            acting: (target.offloads() || is_dry).then_some(call.kind),
        }
    }

    pub fn enters(&self) -> bool {
        self.acting.is_some_and(Construct::enters)
    }
}
