//! The makers of forks of libomptarget.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    Amd,
    Intel,
    /// One that a later version of omplens knows.
    #[serde(other)]
    Other,
}

impl Vendor {
    pub(crate) fn of(exports: &impl Fn(&str) -> bool) -> Option<Self> {
        if exports("omp_is_coarse_grain_mem_region") || exports("ompx_get_team_procs") {
            Some(Self::Amd)
        } else if exports("omp_target_alloc_shared") {
            Some(Self::Intel)
        } else {
            None
        }
    }
}
