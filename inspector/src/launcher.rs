//! Running as one of many ranks of an MPI or Slurm job.

use std::fs;
use std::hash::{BuildHasher, Hash};
use std::io::ErrorKind;
use std::path::Path;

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
        let variable = |name: &str| std::env::var(name).ok();
        let rank = omplens_core::launcher::rank(variable)?;
        // A Slurm batch script has a rank too, but no step.
        let size = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
            .iter()
            .find_map(|name| variable(name));
        size?.parse::<u32>().ok().filter(|size| *size > 1)?;
        let step = || {
            Some(format!(
                "{}.{}",
                variable("SLURM_JOB_ID")?,
                variable("SLURM_STEP_ID")?
            ))
        };
        let parent = || format!("{}.{}", host_name(), std::os::unix::process::parent_id());
        let id = variable("PMIX_NAMESPACE")
            .or_else(|| variable("OMPI_MCA_ess_base_jobid"))
            .or_else(step)
            .unwrap_or_else(parent);
        Some(Self {
            id: id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"),
            rank,
        })
    }

    /// True for the first rank to ask about `what`. No rank waits for another, because launchers
    /// kill the rest when one fails.
    pub fn is_first_to_say(&self, folder: &Path, what: impl Hash) -> bool {
        let claims = folder.join(".reported");
        let claim = claims.join(format!(
            "{}-{:016x}",
            self.id,
            rustc_hash::FxBuildHasher.hash_one(what)
        ));
        let claimed = fs::create_dir_all(&claims).and_then(|()| fs::File::create_new(claim));
        claimed
            .err()
            .is_none_or(|error| error.kind() != ErrorKind::AlreadyExists)
    }
}
