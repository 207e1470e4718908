//! Deep mode: evidence about the bytes behind the mappings.
//!
//! The trace may hold none of the program's data, so the comparisons are made here, and only
//! their results are written. Device memory is reached only through the runtime.

#[allow(unsafe_code)]
pub mod heap;
mod mirror;
mod pointers;
mod watch;

pub use mirror::{MIRROR, associated, escaped, forked, global_registered, module_unloading};
pub use watch::Watch;
