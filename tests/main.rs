//! End-to-end tests: real programs on real runtimes. `scripts/test` installs what they need.

mod access;
mod binary;
mod cases;
mod command_line;
mod constructs;
mod crashes;
mod debug_info;
mod harm;
mod hazards;
mod install;
mod kernels;
mod launcher;
mod loss;
mod misaligned;
mod random_kernels;
mod random_structs;
mod ranks;
mod reading;
mod replay;
mod rules;
mod sanitize;
mod sharing;
mod support;
