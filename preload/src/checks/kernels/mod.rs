//! `--sanitize`: checks every access that a kernel on the host plugin makes.
//!
//! The runtime's device blocks come from an arena, in which each byte has a mark. Before an image's
//! first kernel, `image` puts a copy of its code in place of the original, with a check before each
//! access. A check tests and changes the marks by itself. Anything unusual traps into `judge`, which
//! works out whose memory the address is, and has `report` write it down.
//!
//! It goes by addresses. So it misses an overrun that lands in another block, and most of those that
//! stay within the kernel's own stack and heap.

mod coverage;
mod descriptor;
mod image;
#[allow(unsafe_code)]
mod install;
mod judge;
mod launch;
#[allow(unsafe_code)]
mod own_memory;
mod ownership;
mod provenance;
mod quick;
mod report;
mod set_up;
mod state;
mod unset;
mod values;
mod variables;

pub use coverage::write_unchecked;
pub use image::USES;
pub use launch::{Plan, Running, is_in_kernel};
pub use own_memory::{add_block, remove_block, remove_part};
pub use set_up::{Checking, before_registration, can_rewrite, checking, image_loaded};
pub use state::{STATE, allow_calls_of, forked};

use crate::process::{device_memory, trace};
use omplens_core::model::Mapping;
use omplens_core::trace::Difference;

/// Writes what kernels have done with the block that holds an address.
pub fn write_usage(address: u64, thread: u32) {
    if let Some(usage) = device_memory::MEMORY
        .lock()
        .blocks
        .usage_at(address, thread)
    {
        trace::write(usage);
    }
}

/// For a mapping that outlives the program.
pub fn write_usage_at_exit(mapping: &Mapping) {
    if let Some(begin) = device_memory::with_copy_of(mapping, |block| block.span.begin) {
        write_usage(begin, Difference::AT_EXIT);
    }
}
