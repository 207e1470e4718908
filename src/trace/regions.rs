//! Regions and queries.

use super::Code;
use crate::access::{Memory, Reason};
use serde::{Deserialize, Serialize};

format_types! {
    /// Memory that a device may be able to reach.
    pub struct Region {
        pub id: u64,
        pub at: u64,
        pub kind: RegionKind,
        pub begin: u64,
        pub size: u64,
        /// The intercepted function.
        pub call: String,
        /// Its callers, innermost first.
        pub stack: Vec<Code>,
        /// The name of a CUDA global.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub variable: Option<String>,
        /// The host-plugin device whose own memory it is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub device: Option<i32>,
    }

    #[derive(Copy, Eq, Hash)]
    #[serde(rename_all = "snake_case")]
    pub enum RegionKind {
        Pinned,
        Registered,
        Managed,
        Device,
        Pool,
        Virtual,
        Shadow,
        #[serde(other)]
        Other,
    }

    pub struct Release {
        pub region: u64,
        pub at: u64,
        pub call: String,
    }

    /// A call of `omp_target_is_accessible`.
    pub struct Query {
        pub code: Option<Code>,
        pub at: u64,
        pub begin: u64,
        pub size: u64,
        pub device: i32,
        pub answer: bool,
        pub reason: Reason,
        /// The region that holds `begin`.
        pub region: Option<u64>,
        /// It stands for this many calls with the same code, device and reason.
        pub count: u64,
    }
}

impl From<Memory> for RegionKind {
    fn from(memory: Memory) -> Self {
        match memory {
            Memory::Pinned { .. } => Self::Pinned,
            Memory::Registered { .. } => Self::Registered,
            Memory::Managed(_) => Self::Managed,
            Memory::Device { .. } => Self::Device,
            Memory::Pool { .. } => Self::Pool,
            Memory::Virtual(_) => Self::Virtual,
            Memory::Shadow => Self::Shadow,
            Memory::Freed => Self::Other,
        }
    }
}

impl RegionKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pinned => "pinned",
            Self::Registered => "registered",
            Self::Managed => "managed",
            Self::Device => "device",
            Self::Pool => "pool",
            Self::Virtual => "virtual",
            Self::Shadow => "shadow",
            Self::Other => "other",
        }
    }
}
