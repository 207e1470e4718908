//! The flags of `#pragma omp requires`, merged as the runtime merges them.

use serde::{Deserialize, Serialize};

/// 0 means that no module has said anything yet.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Requirements(pub u64);

impl Requirements {
    pub const NONE: Self = Self(0x1);
    pub const UNIFIED_SHARED_MEMORY: Self = Self(0x8);
    const AUTOMATIC_ZERO_COPY: Self = Self(0x20);
    /// The clauses on which all modules must agree.
    const CLAUSES: [(u64, &str); 4] = [
        (0x2, "reverse_offload"),
        (0x4, "unified_address"),
        (0x8, "unified_shared_memory"),
        (0x10, "dynamic_allocators"),
    ];

    pub fn merge(&mut self, next: Self) {
        if *self == Self::default() || (*self == Self::NONE && next == Self::AUTOMATIC_ZERO_COPY) {
            *self = next;
        }
    }

    pub fn clauses(self) -> impl Iterator<Item = &'static str> {
        Self::CLAUSES
            .into_iter()
            .filter(move |(bit, _)| self.0 & bit != 0)
            .map(|(_, name)| name)
    }

    /// The clauses that this has and `other` lacks.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn shares_memory(self) -> bool {
        self.0 & Self::UNIFIED_SHARED_MEMORY.0 != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(flags: &[u64]) -> u64 {
        let mut all = Requirements::default();
        flags.iter().for_each(|next| all.merge(Requirements(*next)));
        all.0
    }

    #[test]
    fn the_first_module_decides_and_zero_copy_replaces_only_none() {
        assert_eq!(merged(&[0x8, 0x1]), 0x8);
        assert_eq!(merged(&[0x1, 0x8]), 0x1);
        assert_eq!(merged(&[0x1, 0x20]), 0x20);
        assert_eq!(merged(&[0x8, 0x20]), 0x8);
    }

    #[test]
    fn only_the_four_clauses_can_disagree() {
        let missing: Vec<_> = Requirements(0x3f)
            .without(Requirements(0x4))
            .clauses()
            .collect();
        assert_eq!(
            missing,
            [
                "reverse_offload",
                "unified_shared_memory",
                "dynamic_allocators"
            ]
        );
    }
}
