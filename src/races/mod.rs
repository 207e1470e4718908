//! Finds the races among one launch's threads, which run one at a time.
//!
//! Each thread's accesses arrive in batches, as a `log`. A `shadow` keeps one writer and one reader
//! for every four bytes. Two accesses are concurrent if they are of different teams, or of different
//! threads between the same two barriers (`order`). Since that does not depend on which ran first,
//! one run in one order finds them.
//!
//! It misses a race whose first access a third thread's has replaced in the shadow, a race between
//! two iterations of one thread, and the paths that another order would have taken. It does not
//! follow which atomic orders what: a pair that some atomic may order gets an excuse.

mod detector;
mod log;
mod order;
mod shadow;
#[cfg(test)]
mod tests;

pub use detector::{Detector, Found, LOOKAHEAD, Memory, Side};
pub use log::{Logged, Shape, is_spinning};
pub use order::{Lock, Strand, Turn, Who};
