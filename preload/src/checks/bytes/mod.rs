//! `--deep`: compares the host's and the device's bytes of each mapping.
//!
//! A shadow remembers each mapping's bytes as of their last copy, so a later comparison tells which
//! side has changed them. Fresh device memory gets a pattern, which shows where nothing was written.
//! The trace may hold none of the program's data, so only the results of comparisons are written.
//! Device memory is reached only through the runtime, so this works on a GPU too.
//!
//! It sees changes, and not accesses. So it misses a store of the value that was there, and cannot
//! tell whether anyone reads the bytes that differ.

mod checker;
mod compare;
mod copies;
mod endings;
mod fill;
mod host_hashes;
mod overwrites;
mod pointers;
mod shadows;
mod variables;
mod watch;

pub use checker::Checker;
pub use watch::Watch;
