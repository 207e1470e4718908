//! What MPI launchers and schedulers tell a process through its environment.

struct Launcher {
    rank: &'static str,
    size: Option<&'static str>,
}

/// The one closest to the process first.
const LAUNCHERS: [Launcher; 6] = [
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: Some("OMPI_COMM_WORLD_SIZE"),
    },
    Launcher {
        rank: "PMI_RANK",
        size: Some("PMI_SIZE"),
    },
    Launcher {
        rank: "PMIX_RANK",
        size: None,
    },
    Launcher {
        rank: "PALS_RANKID",
        size: None,
    },
    Launcher {
        rank: "FLUX_TASK_RANK",
        size: Some("FLUX_JOB_SIZE"),
    },
    Launcher {
        rank: SLURM_RANK,
        size: Some("SLURM_STEP_NUM_TASKS"),
    },
];
const SLURM_RANK: &str = "SLURM_PROCID";

pub fn rank(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    LAUNCHERS.iter().find_map(|it| number(&variable, it.rank))
}

/// Whether other ranks were started together with this one. Some launchers do not say how many.
pub fn has_other_ranks(variable: impl Fn(&str) -> Option<String>) -> bool {
    let Some(own) = rank(&variable) else {
        return false;
    };
    let mut is_launched = false;
    for launcher in &LAUNCHERS {
        if number(&variable, launcher.rank) != Some(own) {
            continue;
        }
        if let Some(size) = launcher.size.and_then(|name| number(&variable, name)) {
            return size > 1;
        }
        // A Slurm batch script has a rank too, but no step.
        is_launched |= launcher.rank != SLURM_RANK;
    }
    is_launched
}

fn number(variable: &impl Fn(&str) -> Option<String>, name: &str) -> Option<u32> {
    variable(name)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_one_of_many(settings: &str) -> bool {
        has_other_ranks(|name| {
            let mut pairs = settings.split(' ').filter_map(|it| it.split_once('='));
            Some(pairs.find(|(key, _)| *key == name)?.1.into())
        })
    }

    #[test]
    fn a_rank_is_one_of_many_unless_a_size_or_a_batch_script_says_otherwise() {
        assert!(is_one_of_many("PMIX_RANK=0"));
        assert!(is_one_of_many(
            "PALS_RANKID=3 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"
        ));
        assert!(is_one_of_many("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2"));
        assert!(!is_one_of_many("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1"));
        assert!(!is_one_of_many(
            "PMIX_RANK=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"
        ));
        assert!(!is_one_of_many("SLURM_PROCID=0"));
        assert!(!is_one_of_many(""));
    }
}
