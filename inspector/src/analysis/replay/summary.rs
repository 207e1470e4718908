//! What any replay learns about a process.

use crate::input::place::{Place, file_name};
use omplens_core::trace::Header;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub llvm: Option<u32>,
    pub deep: bool,
    pub kernels: u64,
    /// Those whose accesses `--sanitize` checked.
    pub checked_kernels: u64,
    /// Some ran where `--sanitize` works, and it was not asked for.
    #[serde(skip)]
    pub could_check_kernels: bool,
    pub constructs: u64,
    pub complete: bool,
    /// It reached its exit handlers.
    pub exited: bool,
    /// The constructs that were begun and never returned.
    pub in_flight: Vec<InFlight>,
    #[serde(skip)]
    pub notices: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InFlight {
    pub directive: &'static str,
    #[serde(flatten)]
    pub place: Place,
}

impl Summary {
    pub fn of(header: &Header) -> Self {
        Self {
            program: header.program.clone(),
            host: header.host.clone(),
            pid: header.pid,
            rank: header.rank,
            deep: header.deep,
            ..Self::default()
        }
    }

    pub fn title(&self) -> String {
        let program = file_name(&self.program);
        match self.rank {
            Some(rank) => format!("{program} (rank {rank} on {})", self.host),
            None => format!("{program} (process {})", self.pid),
        }
    }
}
