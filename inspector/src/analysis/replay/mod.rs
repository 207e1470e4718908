//! Replays traces, and shows each event to an analysis. Memory follows what is live, not the
//! trace's length.
//!
//! `reader` gathers the records of a construct, `player` plays it on the core's model, and an
//! `Analysis` sees the resulting `Step` together with the `Process`, whose `Ledger` says how much of
//! all that was seen.

mod analysis;
mod builds;
mod catalog;
mod clash;
mod clause;
mod counts;
mod dry;
mod evidence;
mod fortran;
mod host;
mod items;
mod known;
mod ledger;
mod locate;
mod mapping;
mod origin;
mod pending;
mod player;
mod pointers;
mod process;
mod reader;
mod step;
mod summary;
mod touch;
mod traces;

pub use analysis::{Analysed, Analysis, Event};
pub use clash::{Clash, Contender};
pub use clause::{Clause, Clauses, Item, ItemId, PerItem, Site};
pub use counts::Past;
pub use host::{HostTouch, Race, Racer};
pub use known::{Known, Topic};
pub use ledger::{Coverage, Gap};
pub use mapping::Mapping;
pub use process::Process;
pub use step::{Change, HostPointer, PassedOn, Step, Unsent};
pub use summary::Summary;
pub use touch::{CodeSource, Touch};
pub use traces::Traces;
