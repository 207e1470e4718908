//! What the omplens preload and inspector share: the trace records and pure models of
//! libomptarget and CUDA. The crate is internal to omplens and has no stable interface.
#![forbid(unsafe_code)]
#![doc(hidden)]

pub mod access;
pub mod container;
pub mod launcher;
pub mod llvm;
pub mod map;
pub mod offload_entry;
pub mod padding;
pub mod regions;
pub mod requires;
pub mod shadow;
pub mod span;
pub mod table;
pub mod trace;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
