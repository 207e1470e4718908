//! Deep mode: evidence about the bytes behind the mappings.
//!
//! The trace may hold none of the program's data, so the comparisons are made here, and only
//! their results are written. Device memory is reached only through the runtime.

mod claims;
mod compare;
mod copies;
mod endings;
mod fill;
pub mod heap;
mod host_hashes;
mod mirror;
mod overwrites;
mod pointers;
mod shadows;
#[allow(unsafe_code)]
mod threads;
mod variables;
mod watch;

pub use mirror::{
    MIRROR, associated, compare_variable, escaped, forked, global_registered,
    last_module_unloading, module_unloaded, required,
};
pub use watch::{Construct, Watch};
