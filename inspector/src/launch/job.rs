//! Running as one of many ranks of a job.

use omplens_core::launcher;
use std::fs;
use std::hash::{BuildHasher, Hash};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The launcher closest to the process first.
const ID_VARIABLES: [&str; 4] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "PALS_APID",
    "FLUX_JOB_ID",
];

pub fn host_name() -> String {
    nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// One of several ranks that a launcher started together.
pub struct Job {
    /// The same for all of them; where the launcher gives no id, for all on this host.
    pub id: String,
    pub rank: u32,
}

impl Job {
    pub fn current() -> Option<Self> {
        let rank = launcher::rank(variable)?;
        if !launcher::has_other_ranks(variable) {
            return None;
        }
        let id = ID_VARIABLES
            .into_iter()
            .find_map(variable)
            .or_else(slurm_step)
            .unwrap_or_else(parent_process);
        Some(Self {
            id: id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"),
            rank,
        })
    }

    /// A script may run several programs in one job. Each rank's first run belongs to the first
    /// round, and so on.
    pub fn next_round(&self, folder: &Path) -> Round {
        let mut round = Round {
            claims: folder.join(".reported"),
            name: String::new(),
        };
        for number in 0u64.. {
            round.name = format!("{}-{number}", self.id);
            if round.is_first_to_say(("rank", self.rank)) {
                break;
            }
        }
        round
    }
}

/// One run of each rank.
pub struct Round {
    claims: PathBuf,
    name: String,
}

impl Round {
    /// True for the first rank to ask about `what`. No rank waits for another, because launchers
    /// kill the rest when one fails.
    pub fn is_first_to_say(&self, what: impl Hash) -> bool {
        let hash = rustc_hash::FxBuildHasher.hash_one(what);
        let claim = self.claims.join(format!("{}-{hash:016x}", self.name));
        if fs::create_dir_all(&self.claims).is_err() {
            return true;
        }
        match fs::File::create_new(claim) {
            Ok(_) => true,
            Err(error) => error.kind() != ErrorKind::AlreadyExists,
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn slurm_step() -> Option<String> {
    let job = variable("SLURM_JOB_ID")?;
    let step = variable("SLURM_STEP_ID")?;
    Some(format!("{job}.{step}"))
}

fn parent_process() -> String {
    format!("{}.{}", host_name(), std::os::unix::process::parent_id())
}
