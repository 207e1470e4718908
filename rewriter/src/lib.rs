//! Everything that `--sanitize` knows about an instruction set, which today is x86-64 alone. The crate
//! is internal to omplens.
//!
//! `image` reads a module's code. `moving` copies its functions elsewhere, and lets a set of checks
//! put code before each instruction. A check that finds something unusual takes a `trap` into a
//! [`Handler`], which sees the instruction as an [`Event`]. `kernel_checks` is the set for kernels.
//! `lazy` moves the functions of a module that is running, and `host_checks` is the set for those.
//! A kernel's checks also fill an `access_log` on request. `dataflow` tells a handler what becomes of a loaded value.

mod image;

#[allow(unsafe_code)]
mod trap;

mod moving;

mod lazy;

#[allow(unsafe_code)]
mod access_log;
mod dataflow;
mod host_checks;
mod kernel_checks;
#[cfg(all(test, target_arch = "x86_64"))]
#[allow(unsafe_code)]
mod random_code;

pub use access_log::{
    AccessLog, BATCH, divert_next_kernel, diverted_body, empty_full_log, is_logging, log_access,
};
pub use dataflow::{Followed, Loaded, Thread, Use};
pub use host_checks::{CHUNK_BITS, HostChecks, watch_stack_from};
pub use image::operand::WIDEST_ACCESS;
pub use image::references::Reference;
pub use image::{Function, Image, Import, LocalArray};
pub use kernel_checks::{
    ARENA_BITS, Allowance, Controls, LONGEST_LIST, OWN_GRANULE_BITS, OWN_TABLE_SIZE, Passes,
    TO_MARK, with_kernel_checks,
};
pub use lazy::{Callee, Event as HostEvent, Module, Places, Refusal, Site as HostSite, Sizes};
pub use moving::{Moved, Originals, Patch};
pub use trap::{Event, Handler, Site, Trap, is_supported};
