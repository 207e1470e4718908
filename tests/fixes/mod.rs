//! An edit or a piece of advice mends the program, or it is not offered.

mod advice;
mod applied;
pub mod held_edits;
mod random_fixes;
mod random_programs;
mod reductions;
mod updates;
