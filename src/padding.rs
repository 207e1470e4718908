//! Where the runtime puts partly mapped structs and firstprivate items.

use crate::map::{Entry, Flags};
use crate::span::alignment_of;
use serde::{Deserialize, Serialize};

/// The alignment of every block that a GPU's allocator returns.
pub const GPU_BLOCK_ALIGNMENT: u64 = 256;
/// The alignment of every block that the host plugin's `malloc` returns.
pub const HOST_BLOCK_ALIGNMENT: u64 = 16;
/// Larger firstprivate items get a block of their own.
const LARGEST_PACKED: i64 = 1024;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum PaddingRule {
    /// LLVM 14 to 16: keep the first member's address modulo 8, and book the padding as mapped.
    #[serde(rename = "fixed-8")]
    Fixed8,
    /// LLVM 17 on: keep it modulo the alignment of the struct's address, 16 at most.
    #[serde(rename = "base-16")]
    Base16,
}

impl PaddingRule {
    /// The most alignment that this rule ever keeps.
    pub fn limit(self) -> u64 {
        match self {
            Self::Fixed8 => 8,
            Self::Base16 => 16,
        }
    }

    /// The alignment that it keeps for the struct at `base`.
    pub fn alignment(self, base: u64) -> u64 {
        match self {
            Self::Fixed8 => self.limit(),
            Self::Base16 => alignment_of(base, self.limit()),
        }
    }

    /// The bytes in front of `begin` in the device block of the struct at `base`.
    pub fn padding(self, base: u64, begin: u64) -> u64 {
        begin % self.alignment(base)
    }

    pub fn widens_host_range(self) -> bool {
        self == Self::Fixed8
    }

    /// Each entry's offset in a launch's shared firstprivate buffer, for those that go there.
    pub fn pack<'a>(self, list: impl IntoIterator<Item = &'a Entry>) -> Vec<Option<u64>> {
        let mut list = list.into_iter().peekable();
        let mut offsets = Vec::new();
        let mut end = 0;
        let mut previous_size = 0;
        let mut known_alignment = self.limit();
        while let Some(entry) = list.next() {
            if !is_packed(entry, list.peek().copied()) {
                offsets.push(None);
                continue;
            }
            let remainder = previous_size % known_alignment;
            let gap = match self {
                Self::Fixed8 => remainder,
                Self::Base16 => {
                    let held = if remainder == 0 {
                        known_alignment
                    } else {
                        remainder
                    };
                    known_alignment = held.max(self.alignment(entry.begin));
                    known_alignment - held
                }
            };
            offsets.push(Some(end + gap));
            previous_size = entry.size as u64;
            end += gap + previous_size;
        }
        offsets
    }
}

fn is_packed(entry: &Entry, next: Option<&Entry>) -> bool {
    // A lambda whose captures follow is needed at once, so it is allocated alone.
    let is_needed_at_once = next.is_some_and(|next| next.member_of != 0);
    let is_initialised = entry.has(Flags::TO | Flags::ATTACH);
    let is_small = (1..=LARGEST_PACKED).contains(&entry.size);
    entry.has(Flags::PRIVATE) && is_initialised && is_small && !is_needed_at_once
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn neither_packing_rule_keeps_alignment() {
        let flags = Flags::PRIVATE | Flags::TO | Flags::TARGET_PARAM;
        let item = |address, size| Entry::new(address, address, size, flags.0);
        let list = [
            item(0x1000, 5),
            item(0x2004, 12),
            item(0x3008, 16),
            item(0x4000, 2000),
        ];
        assert_eq!(
            PaddingRule::Fixed8.pack(&list),
            [Some(0), Some(10), Some(26), None]
        );
        assert_eq!(
            PaddingRule::Base16.pack(&list),
            [Some(0), Some(5), Some(23), None]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn members_keep_their_alignment_up_to_the_limit(
            slot in 1u64..1 << 30,
            power in 0u32..5,
            first in 0u64..200,
            later in 0u64..50,
        ) {
            let alignment = 1 << power;
            let base = slot * alignment;
            let member = first.next_multiple_of(alignment) + later * alignment;
            for rule in [PaddingRule::Fixed8, PaddingRule::Base16] {
                let device = rule.padding(base, base + first) + member - first;
                prop_assert_eq!(device % alignment.min(rule.limit()), 0);
            }
        }
    }
}
