//! Tells the runs of a program from those that were made before it was rebuilt.

use super::process::Process;

use std::collections::{BTreeMap, BTreeSet};

const NANOSECONDS_A_MICROSECOND: u64 = 1000;

/// Which build of each binary a process ran, and when.
#[derive(Clone, Debug, Default)]
pub struct Builds {
    by_path: BTreeMap<String, String>,
    /// In microseconds since 1970.
    started: u64,
    ended: u64,
}

impl Builds {
    pub(super) fn of(process: &Process) -> Self {
        let mut by_path = BTreeMap::new();
        for module in process.catalog.modules() {
            let date = || module.modified.unwrap_or(0).to_string();
            let build = module.build_id.clone().unwrap_or_else(date);
            by_path.insert(module.path.clone(), build);
        }
        let started = process.header.started;
        Self {
            by_path,
            started,
            ended: started.saturating_add(process.now / NANOSECONDS_A_MICROSECOND),
        }
    }
}

/// For each process, the binaries of which a later one ran another build. Processes that ran at the
/// same time may simply have had different ones.
pub fn replaced(processes: &[&Builds]) -> Vec<BTreeSet<String>> {
    let mut latest: BTreeMap<&str, &Builds> = BTreeMap::new();
    for builds in processes {
        for path in builds.by_path.keys() {
            let known = latest.entry(path).or_insert(builds);
            if builds.started > known.started {
                *known = builds;
            }
        }
    }
    let mut all = Vec::new();
    for builds in processes {
        let mut paths = BTreeSet::new();
        for (path, build) in &builds.by_path {
            let latest = latest[path.as_str()];
            if latest.by_path[path] != *build && latest.started > builds.ended {
                paths.insert(path.clone());
            }
        }
        all.push(paths);
    }
    all
}
