//! Follows a construct's copies: keeps each shadow in step, and hashes the bytes for the waste
//! rules.

use super::compare;
use super::mirror::Mirror;
use crate::{sys, trace};
use omplens_core::model::{Action, Effect};
use omplens_core::shadow::Attachments;
use omplens_core::span::Span;
use omplens_core::trace::{Construct, HashedCopy, Hashes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A copy is read for its hash in pieces of this size.
const PIECE: u64 = 1 << 20;
/// In each direction, for one construct.
const MOST_HASHES: usize = 4096;
/// What a JSON reader's double holds exactly.
const HASH_BITS: u32 = 52;

pub struct Copies {
    kind: Construct,
    hashes: Hashes,
}

/// Host bytes that have been read already.
#[derive(Default)]
struct Known {
    span: Span,
    bytes: Vec<u8>,
}

impl Copies {
    pub fn new(kind: Construct) -> Self {
        let hashes = Hashes {
            thread: trace::thread(),
            ..Hashes::default()
        };
        Self { kind, hashes }
    }

    pub fn follow(&mut self, mirror: &mut Mirror, copy: &Effect) {
        let known = self.update_shadow(mirror, copy);
        let Some(hash) = known.and_then(|known| hash(copy.span, &known)) else {
            // Without a shadow, nothing is filled either.
            mirror.shadows.end(copy.mapping.id);
            return;
        };
        let hashes = match copy.action {
            Action::CopiedIn => &mut self.hashes.to,
            _ => &mut self.hashes.from,
        };
        if hashes.len() < MOST_HASHES {
            let span = copy.span;
            hashes.push(HashedCopy { span, hash });
        }
    }

    /// `None` if the host's bytes cannot be read.
    fn update_shadow(&self, mirror: &mut Mirror, copy: &Effect) -> Option<Known> {
        let Some(shadow) = mirror.shadows.get_mut(copy.mapping.id) else {
            return Some(Known::default());
        };
        let span = shadow.span().intersection(copy.span);
        let bytes = sys::read_memory(span)?;
        if copy.action == Action::CopiedOut {
            compare::copied_out(shadow, copy.mapping.device, copy.span, &bytes);
        }
        let attachments = if copy.action == Action::CopiedOut || self.kind == Construct::Update {
            Attachments::Kept
        } else {
            Attachments::InDoubt
        };
        shadow.copied(span.begin, &bytes, attachments);
        Some(Known { span, bytes })
    }

    pub fn write_hashes(self) {
        if !self.hashes.to.is_empty() || !self.hashes.from.is_empty() {
            trace::write(self.hashes);
        }
    }
}

fn hash(span: Span, known: &Known) -> Option<u64> {
    let mut hash = 0;
    for piece in span.chunks(PIECE) {
        hash = if known.span.covers(piece) {
            let start = (piece.begin - known.span.begin) as usize;
            xxh3_64_with_seed(&known.bytes[start..start + piece.len() as usize], hash)
        } else {
            xxh3_64_with_seed(&sys::read_memory(piece)?, hash)
        };
    }
    Some(hash >> (u64::BITS - HASH_BITS))
}
