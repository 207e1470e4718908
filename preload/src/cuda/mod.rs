//! CUDA's driver and runtime interfaces.

#[allow(unsafe_code)]
#[macro_use]
mod doors;
mod changes;
#[allow(unsafe_code)]
pub mod driver;
#[allow(unsafe_code)]
mod driver_hooks;
#[allow(unsafe_code)]
mod runtime_hooks;

pub use changes::adopt_managed_variables;
pub use doors::wrapper_for_symbol;
