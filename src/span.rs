//! Byte ranges whose arithmetic cannot overflow, because programs pass any numbers they like.

use serde::{Deserialize, Serialize};

/// The bytes from `begin` up to, but without, `end`.
#[derive(
    Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Span {
    pub begin: u64,
    pub end: u64,
}

impl Span {
    pub fn sized(begin: u64, size: u64) -> Self {
        Self {
            begin,
            end: begin.saturating_add(size),
        }
    }

    pub fn len(self) -> u64 {
        self.end.saturating_sub(self.begin)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn contains(self, address: u64) -> bool {
        self.begin <= address && address < self.end
    }

    pub fn covers(self, other: Self) -> bool {
        self.begin <= other.begin && other.end <= self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    pub fn intersection(self, other: Self) -> Self {
        let begin = self.begin.max(other.begin);
        Self {
            begin,
            end: self.end.min(other.end).max(begin),
        }
    }
}

/// The largest power of two that divides `address`, up to `limit`.
pub fn alignment_of(address: u64, limit: u64) -> u64 {
    1 << (address | limit).trailing_zeros().min(63)
}
