//! A device's memory as `--sanitize` lays it out: where its blocks go, and what has happened to each
//! of their bytes.

mod blocks;
pub mod marks;
mod placement;
#[cfg(test)]
mod tests;
mod vigil;

pub use blocks::{Block, Blocks, Link, UnsetCopy};
pub use placement::Placement;
pub use vigil::Vigil;
