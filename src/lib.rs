//! What the omplens preload and inspector share: the trace records and pure models of
//! libomptarget and CUDA. The crate is internal to omplens and has no stable interface.
#![forbid(unsafe_code)]
#![doc(hidden)]

pub mod access;
pub mod bounds;
pub mod container;
pub mod descriptor;
pub mod device;
pub mod effect;
pub mod host;
pub mod launcher;
pub mod library;
pub mod lineage;
pub mod llvm;
pub mod map;

pub mod model;
pub mod offload_entry;
pub mod padding;
pub mod races;
pub mod realign;
pub mod regions;
pub mod requires;
pub mod shadow;
pub mod span;
pub mod teams;
pub mod thinning;
pub mod trace;
pub mod vendor;

mod little_endian;

/// The size of a pointer in every program that omplens traces.
pub const POINTER_SIZE: u64 = 8;

/// Lets serde leave a field out of the trace.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
