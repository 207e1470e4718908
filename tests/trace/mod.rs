//! The trace, and its replay, say what the runtime did.

mod constructs;
mod copies;
pub mod replay;
