//! Replays traces, and shows each event to an analysis. Memory follows what is live, not the
//! trace's length.
//!
//! `reader` gathers the records of a construct, `player` plays it on the core's model, and an
//! `Analysis` sees the resulting `Step` together with the `Process`.

mod analysis;
mod builds;
mod catalog;
mod clause;
mod counts;
mod dry;
mod evidence;
mod fortran;
mod items;
mod ledger;
mod player;
mod pointers;
mod process;
mod reader;
mod step;
mod summary;
mod touch;
mod traces;

pub use analysis::{Analysed, Analysis, Event};
pub use clause::{Clause, Clauses, Item, ItemId, PerItem, Site};
pub use counts::Past;
pub use ledger::Gap;
pub use process::Process;
pub use step::{BlindSpot, Change, HostPointer, Mapping, Step, Unsent};
pub use summary::Summary;
pub use touch::{KernelSource, Touch};
pub use traces::Traces;
