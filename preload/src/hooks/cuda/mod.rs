//! CUDA's driver and runtime interfaces.

#[allow(unsafe_code)]
#[macro_use]
mod wrappers;
mod allocations;
#[allow(unsafe_code)]
mod driver_hooks;
mod faults;
mod permissions;
mod realigned;
mod releases;
#[allow(unsafe_code)]
mod runtime_hooks;
mod variables;

pub use wrappers::wrapper_for_symbol;

use super::declare::Hooked;
use crate::base::guard::own;
use crate::process::regions::SUCCESS;

/// A call of either interface. What it changes about accessibility is told by its methods, each
/// of which forwards it and gives its status.
struct Call<Forward> {
    name: &'static str,
    forward: Forward,
}

impl<Forward: FnOnce() -> i32> Call<Forward> {
    fn of<Real>(hooked: Hooked<Real, Forward>) -> Self {
        Self {
            name: hooked.name,
            forward: hooked.forward,
        }
    }

    /// Forwards the call, and does our own work if it succeeded.
    fn then(self, work: impl FnOnce()) -> i32 {
        let status = (self.forward)();
        if status == SUCCESS {
            own(work);
        }
        status
    }
}
