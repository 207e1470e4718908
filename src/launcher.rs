//! What MPI launchers and Slurm tell a process through its environment.

/// The variables that hold a rank, the launcher closest to the process first.
const RANK: [&str; 4] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
];

pub fn rank(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    RANK.iter().find_map(|name| variable(name)?.parse().ok())
}
