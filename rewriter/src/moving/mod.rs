//! Moves a module's functions, so that there is room for code between their instructions.
//!
//! Each function that a kernel can reach is decoded and written anew, and its original entry becomes
//! a jump to the copy. Direct branches are given their new targets. A computed one looks its target
//! up in a table. To an unwinder, a frame in the copy stands on top of the original instruction.
//!
//! It cannot move a function with data among its instructions, or with an instruction that has no
//! form that reaches far enough. After a `catch`, the original code goes on.

mod assembler;
mod computed;
mod copy;
mod output;
mod patch;
mod spill;
mod unwind;

pub use assembler::{Assembler, Label, Places, Target, relative};
pub use copy::{Checks, Moved, Originals, Scope, move_functions};
pub use output::{ADDRESS_SIZE, OWN_WORDS, Output, address_of, own};
pub use patch::Patch;
pub use spill::Registers;
pub use unwind::{Origin, of_signal_frames};
