//! An OpenMP runtime that is not traced, such as GCC's libgomp.

use crate::base::arch::Caller;
use crate::base::linker;
use omplens_core::access::Reason;
use omplens_core::span::Span;

pub struct ForeignRuntime {
    device_count: extern "C" fn() -> i32,
}

impl ForeignRuntime {
    pub fn serving(caller: Caller) -> Option<Self> {
        let address = linker::definition(caller, "omp_get_num_devices")?;
        // SAFETY: the standard gives the routine this prototype.
        let device_count = unsafe { linker::function(address) };
        Some(Self { device_count })
    }

    pub fn answer(&self, caller: Caller, span: Span, device: i32) -> Reason {
        let count = (self.device_count)();
        if device == count {
            Reason::Host
        } else if (0..count).contains(&device) {
            Self::own_answer(caller, span, device)
        } else {
            // The runtime would abort.
            Reason::NoSuchDevice
        }
    }

    /// What the runtime's own `omp_target_is_accessible` says about an existing device.
    pub fn own_answer(caller: Caller, span: Span, device: i32) -> Reason {
        let Some(address) = linker::definition(caller, "omp_target_is_accessible") else {
            return Reason::RuntimeCannotSay;
        };
        // SAFETY: the standard gives the routine this prototype.
        let routine: extern "C" fn(u64, u64, i32) -> i32 = unsafe { linker::function(address) };
        if routine(span.begin, span.len(), device) != 0 {
            Reason::RuntimeSaidYes
        } else {
            Reason::RuntimeSaidNo
        }
    }
}
