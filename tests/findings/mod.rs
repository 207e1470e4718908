//! A fault is found and named, a correct program gets no warning, and what was not seen is said.

pub mod cases;
mod crashes;
mod debug_info;
mod dry_runs;
mod fortran;
mod gpu_kernels;
mod host;
mod kernels;
mod misaligned;
mod races;
mod random_kernels;
mod random_structs;
mod realign;
mod rules;
mod runtimes;
mod sanitize;
mod sizes;
mod unchecked;
