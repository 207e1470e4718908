//! `--sanitize`: checks the host's own accesses, and what nothing waited for.
//!
//! The executable and the program's own libraries get a check before each access, one function at a
//! time (`modules`, `moving`). A check looks at a mark for each byte (`marks`). After a kernel, the
//! mapped bytes are only armed. The first access to a page then traps, and `pages` works out which of
//! its bytes a kernel has changed. `copies` marks what a copy brings back wrong, and `tasks` what an
//! unfinished `nowait` construct uses. `judge` decides about each access to a marked byte.
//!
//! It misses what system libraries read, unless `library` knows the function. It sees their writes
//! only by the bytes having changed, and then claims nothing about that page.

mod calls;
mod copies;
mod handler;
mod judge;
mod launches;
#[allow(unsafe_code)]
mod marks;
#[allow(unsafe_code)]
mod modules;
#[allow(unsafe_code)]
mod moving;
#[allow(unsafe_code)]
mod mpi;
mod pages;
mod report;
mod state;
mod tasks;

pub use copies::{block_ends, copy_begins};
pub use judge::{may_have_marks, released};
pub use launches::{Launch, construct_ended, device_used, list_announced, mapped};
pub use modules::{Occasion, follow_new_modules};
pub use state::{STATE, forked, is_on};
pub use tasks::{
    creator_goes_on, group_begins, group_ends, has_unfinished, run_task, stop_following_tasks,
    task_created, waits,
};
