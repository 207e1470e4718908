//! The omplens inspector. The crate is internal to omplens and has no stable interface.
//!
//! Each module uses only those before it: `input`, `analysis`, `output`, `launch`, `cli`.
#![doc(hidden)]

mod analysis;
mod cli;
mod input;
mod launch;
#[allow(unsafe_code)]
mod os;
mod output;
#[cfg(test)]
mod tests;
mod text;

pub use cli::main;
