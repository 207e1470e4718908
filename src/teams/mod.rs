//! How a kernel's work is divided among teams and threads.

mod dealer;
mod loops;

pub use dealer::{Dealer, Share};
pub use loops::Part;

/// What a team gets if it asks for no number, as on a GPU.
pub const DEFAULT_THREADS: u32 = 128;
/// No GPU gives a team more.
pub const MOST_THREADS: u32 = 1024;
/// What a kernel gets if it asks for no number, and looks at the one that it has got.
pub const DEFAULT_TEAMS: u32 = 8;

/// The counts in a directive's clauses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub teams: Option<u32>,
    pub threads: Option<u32>,
}

impl Counts {
    /// Compilers pass 0 for a clause that is absent, and -1 for the teams of a kernel that has none.
    pub fn from_arguments(teams: i32, threads: i32) -> Self {
        Self {
            teams: if teams < 0 { Some(1) } else { asked(teams) },
            threads: asked(threads),
        }
    }
}

pub fn asked(count: i32) -> Option<u32> {
    u32::try_from(count).ok().filter(|it| *it > 0)
}
