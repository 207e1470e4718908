//! What a rule can propose, what can forbid it, and the edit that it becomes. `fix` decides.

mod edit;
pub mod hazards;
mod proposal;

pub use edit::{Edit, Fix};
pub use proposal::{Copies, Plan, Remedy};
