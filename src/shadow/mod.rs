//! What each byte of a mapping was when it was last copied, to tell later which side changed it.
//!
//! A shadow keeps the bytes of its first pages, and a hash of each later one. That loses nothing
//! until both sides change the same page.

mod exact;
mod found;
mod piece;
#[cfg(test)]
mod tests;

pub use exact::{Descent, View, is_sum};
pub use found::Found;

use crate::POINTER_SIZE;
use crate::span::Span;
use exact::Exact;
use piece::Piece;
use std::collections::TryReserveError;
use std::ops::Range;

/// Read as floats, doubles or integers, these bytes are finite numbers that keep their top 16 bits
/// when a small number is added. They are large and negative, as few results are.
pub const PATTERN: [u8; 8] = 0xc32a_8c37_cb2a_8c37_u64.to_le_bytes();
/// Pieces end at multiples of this, so that they split no number.
pub const PAGE: u64 = 4096;
/// So much is read at a time, which keeps it in the processor's cache.
const CHUNK: u64 = 32 * PAGE;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mark {
    Unknown,
    /// Both sides had the remembered value.
    Copied,
    /// The device was given the pattern, and nothing has been copied since.
    Filled,
    /// Part of a pointer that is attached; the remembered value is the host's.
    Attached,
    /// The runtime may have written it, as when a copy lands on an attached pointer.
    Doubtful,
}

/// What a copy does to the attached pointers in its range.
#[derive(Clone, Copy, PartialEq)]
pub enum Attachments {
    /// The runtime protects them in updates and copies back.
    Kept,
    /// It does not always when a map copies in.
    InDoubt,
}

/// An aligned word that was copied or attached.
#[derive(Clone, Copy)]
pub struct Word {
    pub address: u64,
    pub mark: Mark,
    /// As the host had it.
    pub value: u64,
}

/// What one side holds in a range.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub begin: u64,
    pub bytes: &'a [u8],
}

impl<'a> Bytes<'a> {
    pub fn new(begin: u64, bytes: &'a [u8]) -> Self {
        Self { begin, bytes }
    }

    fn span(self) -> Span {
        Span::sized(self.begin, self.bytes.len() as u64)
    }

    /// Those in `span`, as a copy would leave them.
    pub fn words(self, span: Span) -> impl Iterator<Item = Word> {
        aligned_parts(span, POINTER_SIZE).filter_map(move |word| {
            Some(Word {
                address: word.begin,
                mark: Mark::Copied,
                value: u64::from_ne_bytes(self.of(word).try_into().ok()?),
            })
        })
    }

    /// Empty unless it has them all.
    fn of(self, part: Span) -> &'a [u8] {
        if !self.span().covers(part) {
            return &[];
        }
        &self.bytes[(part.begin - self.begin) as usize..][..part.len() as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Shadow {
    span: Span,
    /// The pieces that start in here keep their bytes.
    kept: Span,
    pieces: Vec<Piece>,
}

/// A piece that a range overlaps.
struct Overlap {
    index: usize,
    span: Span,
    part: Span,
}

/// The parts of a range between the multiples of a size.
pub fn aligned_parts(span: Span, size: u64) -> impl Iterator<Item = Span> {
    let widened = Span::between(span.begin - span.begin % size, span.end);
    let parts = widened.chunks(size).map(move |it| it.intersection(span));
    parts.filter(|part| !part.is_empty())
}

/// The parts in which a range is read.
pub fn chunks(span: Span) -> impl Iterator<Item = Span> {
    aligned_parts(span, CHUNK)
}

fn pages(span: Span) -> Range<u64> {
    span.begin / PAGE..span.end.div_ceil(PAGE)
}

impl Shadow {
    /// The memory that it takes for each byte that it keeps.
    pub const COST: u64 = 2;

    pub fn new(span: Span, kept_bytes: u64) -> Result<Self, TryReserveError> {
        let count = pages(span).count();
        let mut pieces = Vec::new();
        pieces.try_reserve_exact(count)?;
        pieces.resize(count, Piece::Unknown);
        Ok(Self {
            span,
            kept: span.first(kept_bytes),
            pieces,
        })
    }

    pub fn span(&self) -> Span {
        self.span
    }

    pub fn kept_bytes(&self) -> u64 {
        self.kept.len()
    }

    fn overlaps(&self, range: Span) -> impl Iterator<Item = Overlap> + use<> {
        let whole = self.span;
        aligned_parts(whole.intersection(range), PAGE).map(move |part| Overlap {
            index: (part.begin / PAGE - whole.begin / PAGE) as usize,
            span: whole.intersection(Span::sized(part.begin - part.begin % PAGE, PAGE)),
            part,
        })
    }

    /// What must be read to compare `part`: a hash stands for its whole page.
    pub fn widened(&self, part: Span) -> Span {
        let mut widened = part;
        for page in self.split_pages(part) {
            widened.begin = widened.begin.min(page.begin);
            widened.end = widened.end.max(page.end);
        }
        widened
    }

    pub fn has(&self, span: Span, mark: Mark) -> bool {
        let mut overlaps = self.overlaps(span);
        overlaps.any(|at| self.pieces[at.index].has(at.part, mark))
    }

    pub fn forget(&mut self, span: Span) {
        for at in self.overlaps(span) {
            if at.part == at.span {
                self.pieces[at.index] = Piece::Unknown;
            } else {
                self.pieces[at.index].edit(at.span, |exact| exact.forget(at.part));
            }
        }
    }

    /// Notes a copy in either direction of these host bytes.
    pub fn copied(&mut self, host: Bytes, attachments: Attachments) {
        for at in self.overlaps(host.span()) {
            let bytes = host.of(at.part);
            let piece = &mut self.pieces[at.index];
            let is_kept = self.kept.contains(at.span.begin);
            match piece {
                Piece::Exact(exact) if is_kept || exact.has_pointers(at.span) => {
                    exact.copied(at.part, bytes, attachments);
                }
                _ if at.part != at.span => {
                    piece.edit(at.span, |exact| exact.copied(at.part, bytes, attachments));
                }
                _ if is_kept => {
                    let exact = Exact::uniform(at.span.begin, bytes.to_vec(), Mark::Copied);
                    *piece = Piece::Exact(exact.into());
                }
                _ => *piece = Piece::hashed(bytes),
            }
        }
    }

    /// The hashed pages of which `span` covers only a part. Before anything happens to that part,
    /// they need [`Shadow::restore`].
    pub fn split_pages(&self, span: Span) -> Vec<Span> {
        let mut split = Vec::new();
        for end in [span.first(1), span.last(1)] {
            for at in self.overlaps(end) {
                if matches!(self.pieces[at.index], Piece::Hashed(_)) && !span.covers(at.span) {
                    split.push(at.span);
                }
            }
        }
        split.dedup();
        split
    }

    /// Takes a hashed page's bytes from one side. False if that side has changed them.
    pub fn restore(&mut self, side: Bytes) -> bool {
        let Some(at) = self.overlaps(side.span()).next() else {
            return false;
        };
        let piece = &mut self.pieces[at.index];
        let Some(exact) = piece.recall(at.span, &[side.of(at.span)]) else {
            return false;
        };
        *piece = Piece::Exact(exact.into_owned().into());
        true
    }

    pub fn attached(&mut self, address: u64, host_value: u64) {
        let bytes = host_value.to_le_bytes();
        let pointer = Bytes::new(address, &bytes);
        if !self.span.covers(pointer.span()) {
            return;
        }
        for at in self.overlaps(pointer.span()) {
            let attach =
                |exact: &mut Exact| exact.set(at.part, pointer.of(at.part), Mark::Attached);
            self.pieces[at.index].edit(at.span, attach);
        }
    }

    /// Keeps the pattern away from bytes that the runtime may have written.
    pub fn spare(&mut self, span: Span) {
        for at in self.overlaps(span) {
            let piece = &mut self.pieces[at.index];
            if piece.has(at.part, Mark::Unknown) {
                piece.edit(at.span, |exact| exact.spare(at.part));
            }
        }
    }

    /// Gives the pattern to each stretch that nothing was copied to, through `write`.
    pub fn fill(&mut self, mut write: impl FnMut(Bytes) -> bool) {
        for chunk in chunks(self.span) {
            for stretch in self.mark_filled(chunk) {
                if !write(Bytes::new(stretch.begin, &self.remembered(stretch))) {
                    self.forget(stretch);
                }
            }
        }
    }

    fn mark_filled(&mut self, chunk: Span) -> Vec<Span> {
        let mut stretches: Vec<Span> = Vec::new();
        let mut add = |span: Span| match stretches.last_mut() {
            Some(last) if last.end == span.begin => last.end = span.end,
            _ => stretches.push(span),
        };
        for at in self.overlaps(chunk) {
            match &mut self.pieces[at.index] {
                piece @ Piece::Unknown => {
                    *piece = Piece::Filled;
                    add(at.span);
                }
                Piece::Exact(exact) => exact.fill(&mut add),
                Piece::Filled | Piece::Hashed(_) => {}
            }
        }
        stretches
    }

    /// For bytes that are not hashed.
    fn remembered(&self, span: Span) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(span.len() as usize);
        for at in self.overlaps(span) {
            if let Some(exact) = self.pieces[at.index].recall(at.span, &[]) {
                bytes.extend(exact.remembered(at.part));
            }
        }
        bytes
    }

    /// Whether one side's bytes are certainly as remembered.
    pub fn matches(&self, side: Bytes) -> bool {
        let mut overlaps = self.overlaps(side.span());
        overlaps.all(|at| self.pieces[at.index].matches(at.span, at.part, side.of(at.part)))
    }

    /// Shows `visit` each page of `span`, for which both sides must be [`Shadow::widened`]. The
    /// host's may be missing. False if a page was left out, because both sides had changed it.
    pub fn compare(
        &self,
        span: Span,
        host: Bytes,
        device: Bytes,
        visit: &mut dyn FnMut(View),
    ) -> bool {
        let mut is_whole = true;
        for at in self.overlaps(span) {
            let sides = [host.of(at.span), device.of(at.span)];
            match self.pieces[at.index].recall(at.span, &sides) {
                Some(exact) => visit(exact.view(at.part, host.of(at.part), device.of(at.part))),
                None => is_whole &= sides[0] == sides[1],
            }
        }
        is_whole
    }

    pub fn hashed_pages(&self, span: Span) -> impl Iterator<Item = Span> {
        let overlaps = self.overlaps(span);
        let hashed = overlaps.filter(|at| matches!(self.pieces[at.index], Piece::Hashed(_)));
        hashed.map(|at| at.span)
    }

    /// Leaves out the words of hashed pages.
    pub fn words(&self, span: Span) -> impl Iterator<Item = Word> {
        let of_piece = |at: Overlap| match &self.pieces[at.index] {
            Piece::Exact(exact) => Some(exact.words(at.part)),
            _ => None,
        };
        self.overlaps(span).filter_map(of_piece).flatten()
    }
}
