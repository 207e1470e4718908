//! The flags of `#pragma omp requires`, merged and compared as the runtime does it.

use crate::map::{Entry, Flags};
use serde::{Deserialize, Serialize};

/// 0 means that no module has said anything yet.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Requirements(pub u64);

struct Clause {
    bit: Requirements,
    name: &'static str,
}

/// The clauses on which all modules must agree.
const CLAUSES: [Clause; 4] = [
    Clause {
        bit: Requirements(0x2),
        name: "reverse_offload",
    },
    Clause {
        bit: Requirements(0x4),
        name: "unified_address",
    },
    Clause {
        bit: Requirements::UNIFIED_SHARED_MEMORY,
        name: "unified_shared_memory",
    },
    Clause {
        bit: Requirements(0x10),
        name: "dynamic_allocators",
    },
];

impl Requirements {
    pub const UNSTATED: Self = Self(0);
    pub const NONE: Self = Self(0x1);
    pub const UNIFIED_SHARED_MEMORY: Self = Self(0x8);
    /// The runtime adds this one by itself, as on an APU.
    pub const AUTOMATIC_ZERO_COPY: Self = Self(0x20);

    pub fn merge(&mut self, next: Self) {
        let is_first = *self == Self::UNSTATED;
        let turns_to_zero_copy = *self == Self::NONE && next == Self::AUTOMATIC_ZERO_COPY;
        if is_first || turns_to_zero_copy {
            *self = next;
        }
    }

    pub fn clauses(self) -> impl Iterator<Item = &'static str> {
        CLAUSES
            .iter()
            .filter(move |clause| self.has(clause.bit))
            .map(|clause| clause.name)
    }

    /// Whether kernels use the host's own memory, for either reason.
    pub fn shares_memory(self) -> bool {
        self.has(Self::UNIFIED_SHARED_MEMORY) || self.has(Self::AUTOMATIC_ZERO_COPY)
    }

    /// Whether an entry that finds no mapping gets a block on the device.
    pub fn lets_allocate(self, entry: &Entry) -> bool {
        if self.has(Self::AUTOMATIC_ZERO_COPY) {
            return false;
        }
        !self.has(Self::UNIFIED_SHARED_MEMORY) || entry.has(Flags::CLOSE)
    }

    pub fn has(self, bit: Self) -> bool {
        self.0 & bit.0 != 0
    }
}

/// What one module, or one file in it, told the runtime.
#[derive(Clone, Debug)]
pub struct Registration<Module> {
    pub module: Module,
    pub flags: Requirements,
}

/// A clause that one module requires and another does not.
#[derive(Debug, PartialEq)]
pub struct Disagreement<'a, Module> {
    pub clause: &'static str,
    pub requiring: &'a Module,
    pub lacking: &'a Module,
}

impl<Module> Registration<Module> {
    /// In both directions.
    pub fn disagreements<'a>(&'a self, earlier: &'a [Self]) -> Vec<Disagreement<'a, Module>> {
        let mut found = Vec::new();
        for other in earlier {
            found.extend(other.lacked_by(self));
            found.extend(self.lacked_by(other));
        }
        found
    }

    fn lacked_by<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Disagreement<'a, Module>> {
        let missing = Requirements(self.flags.0 & !other.flags.0);
        missing.clauses().map(|clause| Disagreement {
            clause,
            requiring: &self.module,
            lacking: &other.module,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(flags: &[u64]) -> u64 {
        let mut all = Requirements::UNSTATED;
        for next in flags {
            all.merge(Requirements(*next));
        }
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
    fn only_the_four_clauses_can_disagree_and_in_either_direction() {
        let registration = |module, flags| Registration {
            module,
            flags: Requirements(flags),
        };
        let earlier = [registration("app", 0x2b)];
        let library = registration("library", 0x6);
        let expected = [
            Disagreement {
                clause: "unified_shared_memory",
                requiring: &"app",
                lacking: &"library",
            },
            Disagreement {
                clause: "unified_address",
                requiring: &"library",
                lacking: &"app",
            },
        ];
        assert_eq!(library.disagreements(&earlier), expected);
    }
}
