//! What any replay learns about a process.

use super::builds::Builds;
use super::ledger::Account;
use crate::input::place::{Place, file_name};
use omplens_core::trace::Header;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub program: String,
    /// Its command line as a shell would take it, if that was recorded.
    pub command: Option<String>,
    #[serde(skip)]
    pub has_arguments: bool,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// The release that its runtime is, or is most like.
    pub llvm: Option<u32>,
    pub deep: bool,
    pub kernels: u64,
    /// Those whose accesses `--sanitize` checked.
    pub checked_kernels: u64,
    /// So were the host's.
    pub checked_host: bool,
    /// Races between a kernel's threads were looked for.
    pub checked_races: bool,
    /// Some ran where `--sanitize` works, and it was not asked for.
    #[serde(skip)]
    pub could_check_kernels: bool,
    pub constructs: u64,
    pub complete: bool,
    /// Its directives were judged without a device.
    pub dry_run: bool,
    /// The cause of its first gap that was not accepted.
    pub unchecked: Option<String>,
    #[serde(skip)]
    pub account: Account,
    /// It stands for a file without a single record.
    #[serde(skip)]
    pub is_blank: bool,
    #[serde(skip)]
    pub builds: Builds,
    /// Its binaries that were rebuilt before a later run among the traces.
    pub rebuilt: BTreeSet<String>,
    /// It reached its exit handlers.
    pub exited: bool,
    /// The constructs that were begun and never returned.
    pub in_flight: Vec<InFlight>,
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
            command: shlex::try_join(header.command.iter().map(String::as_str))
                .ok()
                .filter(|it| !it.is_empty()),
            has_arguments: header.command.len() > 1,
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
