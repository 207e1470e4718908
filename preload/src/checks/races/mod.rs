//! `--sanitize`: runs a kernel as a GPU's teams and threads, and finds their races.
//!
//! libomp gives a kernel only as many threads as the machine has. So an image's imports from it are
//! served here (`entries`). Each team and thread is a fibre, and they run one after another, each
//! until it ends or has to wait (`league`, `region`). That makes every run the same. In the launches
//! that are sampled, each thread's accesses go to the detector in `omplens_core::races` (`watch`).
//! Once nothing is checked, the remaining teams run on all cores, and a kernel that cannot tell how
//! many threads it has goes to libomp.
//!
//! A kernel that needs a routine which is not served runs on libomp, unchecked. Tasks run at once, so
//! a race between two tasks of one thread is missed.

#[allow(unsafe_code)]
mod entries;
mod kernel;
#[allow(unsafe_code)]
mod launch;
mod league;
mod loops;
mod region;
mod sync;
#[allow(unsafe_code)]
mod tasks;
#[allow(unsafe_code)]
mod thread;
mod watch;

pub use entries::image_loaded;
pub use kernel::{KERNELS, note_asked};
pub use launch::{Plan, Running};
pub use thread::allocated;
