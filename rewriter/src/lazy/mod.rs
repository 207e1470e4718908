//! Moves a running module's functions one at a time, each when it is first called.
//!
//! Every function's entry becomes a jump to a stub, which traps until the function has its copy.
//! Calls keep their original return addresses, so that exceptions, `dlopen`, backtraces and our own
//! hooks see the stack that they would see without us. Each place at which the original can be
//! entered again, after a call or at an exception handler, becomes a jump back into the copy. A
//! computed jump looks its target up in a table.
//!
//! It cannot move a function with data among its instructions. Such a function runs as it is. It
//! assumes that nothing enters a function except at its start, at those places, or by a jump from
//! moved code.

mod branches;
mod copy;
mod handlers;
mod module;
mod reentry;
mod site;
mod unwind;

pub use copy::{Checks, Writer};
pub use module::{Module, Places, Refusal, Sizes};
pub use site::{Callee, Event, Site};
