//! Running as one of many ranks of an MPI or Slurm job.

use std::fs;
use std::hash::{BuildHasher, Hash};
use std::io::ErrorKind;
use std::path::Path;

/// A Slurm batch script has a rank too, but no step.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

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
        let rank = omplens_core::launcher::rank(variable)?;
        let size: u32 = SIZE_VARIABLES
            .into_iter()
            .find_map(variable)?
            .parse()
            .ok()?;
        if size <= 1 {
            return None;
        }
        let id = variable("PMIX_NAMESPACE")
            .or_else(|| variable("OMPI_MCA_ess_base_jobid"))
            .or_else(slurm_step)
            .unwrap_or_else(parent_process);
        Some(Self {
            id: id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"),
            rank,
        })
    }

    /// True for the first rank to ask about `what`. No rank waits for another, because launchers
    /// kill the rest when one fails.
    pub fn is_first_to_say(&self, folder: &Path, what: impl Hash) -> bool {
        let claims = folder.join(".reported");
        let hash = rustc_hash::FxBuildHasher.hash_one(what);
        let claim = claims.join(format!("{}-{hash:016x}", self.id));
        match fs::create_dir_all(&claims).and_then(|()| fs::File::create_new(claim)) {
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
