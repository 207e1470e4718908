//! End-to-end tests: real programs on real runtimes. `scripts/test` installs what they need.
//!
//! Each folder holds the tests of one promise. Their programs are in `fixtures`.

mod commands;
mod findings;
mod fixes;
mod safety;
mod support;
mod trace;
