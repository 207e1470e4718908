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

    pub fn between(begin: u64, end: u64) -> Self {
        Self { begin, end }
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

    /// The least span that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self {
            begin: self.begin.min(other.begin),
            end: self.end.max(other.end),
        }
    }

    pub fn intersection(self, other: Self) -> Self {
        let begin = self.begin.max(other.begin);
        Self {
            begin,
            end: self.end.min(other.end).max(begin),
        }
    }

    /// Its first `size` bytes, or all of it.
    pub fn first(self, size: u64) -> Self {
        Self::sized(self.begin, self.len().min(size))
    }

    /// Its last `size` bytes, or all of it.
    pub fn last(self, size: u64) -> Self {
        Self::between(self.end - self.len().min(size), self.end)
    }

    /// Consecutive parts of `size` bytes, of which the last may be shorter.
    pub fn chunks(self, size: u64) -> impl Iterator<Item = Self> {
        (self.begin..self.end)
            .step_by(size as usize)
            .map(move |begin| Self::sized(begin, size).intersection(self))
    }
}

/// The parts of `whole` that lie in none of the spans.
pub fn gaps(whole: Span, mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable();
    let mut gaps = Vec::new();
    let mut next = whole.begin;
    for span in spans {
        gaps.push(whole.intersection(Span::between(next, span.begin)));
        next = next.max(span.end);
    }
    gaps.push(whole.intersection(Span::between(next, whole.end)));
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

/// The number of bytes that lie in any of the spans.
pub fn covered(mut spans: Vec<Span>) -> u64 {
    spans.sort();
    let mut total = 0;
    let mut reached = 0;
    for span in spans {
        total += span.end.saturating_sub(span.begin.max(reached));
        reached = reached.max(span.end);
    }
    total
}

/// The largest power of two that divides `address`, up to `limit`.
pub fn alignment_of(address: u64, limit: u64) -> u64 {
    1 << (address | limit).trailing_zeros().min(63)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_stops_at_the_end_of_the_address_space() {
        assert_eq!(Span::sized(u64::MAX - 2, 100).len(), 2);
    }

    #[test]
    fn overlapping_bytes_count_once() {
        let spans = vec![Span::sized(8, 8), Span::sized(0, 12), Span::sized(9, 1)];
        assert_eq!(covered(spans), 16);
    }

    #[test]
    fn the_last_chunk_is_cut() {
        let chunks: Vec<Span> = Span::sized(3, 6).chunks(4).collect();
        assert_eq!(chunks, [Span::sized(3, 4), Span::sized(7, 2)]);
    }
}
