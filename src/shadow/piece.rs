//! What is remembered of one page of a mapping.

use super::Mark;
use super::exact::{self, Exact};
use crate::span::Span;
use std::borrow::Cow;
use xxhash_rust::xxh3::xxh3_64;

/// Each method is given the piece's own `span`, and perhaps a `part` of it.
#[derive(Clone, Debug)]
pub enum Piece {
    Unknown,
    /// The device was given the pattern.
    Filled,
    /// Both sides had bytes with this hash. A side that still has them tells what they were.
    Hashed(u64),
    Exact(Box<Exact>),
}

impl Piece {
    pub fn hashed(bytes: &[u8]) -> Self {
        Self::Hashed(xxh3_64(bytes))
    }

    pub fn has(&self, part: Span, mark: Mark) -> bool {
        match self {
            Self::Unknown => mark == Mark::Unknown,
            Self::Filled => mark == Mark::Filled,
            Self::Hashed(_) => mark == Mark::Copied,
            Self::Exact(exact) => exact.has(part, mark),
        }
    }

    /// Whether one side's bytes for `part` are certainly as remembered.
    pub fn matches(&self, span: Span, part: Span, bytes: &[u8]) -> bool {
        match self {
            Self::Unknown => true,
            Self::Filled => part == span && exact::pattern(span) == bytes,
            Self::Hashed(hash) => part == span && xxh3_64(bytes) == *hash,
            Self::Exact(exact) => exact.remembered(part) == bytes,
        }
    }

    /// Its bytes and marks. `None` if it is hashed, and none of the `sides` has its bytes any more.
    pub fn recall(&self, span: Span, sides: &[&[u8]]) -> Option<Cow<'_, Exact>> {
        let exact = match self {
            Self::Exact(exact) => return Some(Cow::Borrowed(exact)),
            Self::Unknown => Exact::unknown(span),
            Self::Filled => Exact::uniform(span.begin, exact::pattern(span), Mark::Filled),
            Self::Hashed(hash) => {
                let unchanged = sides.iter().find(|bytes| xxh3_64(bytes) == *hash)?;
                Exact::uniform(span.begin, unchanged.to_vec(), Mark::Copied)
            }
        };
        Some(Cow::Owned(exact))
    }

    /// Changes some of its bytes. If it is still hashed, the others become unknown.
    pub fn edit(&mut self, span: Span, change: impl FnOnce(&mut Exact)) {
        if let Self::Exact(exact) = self {
            change(exact);
            return;
        }
        let recalled = self.recall(span, &[]);
        let mut exact = recalled.map_or_else(|| Exact::unknown(span), Cow::into_owned);
        change(&mut exact);
        *self = Self::Exact(exact.into());
    }
}
