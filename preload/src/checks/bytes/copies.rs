//! Follows a construct's copies: keeps each shadow in step, and hashes the bytes for the waste
//! rules.

use super::checker::Checker;
use super::compare::{Comparison, shortened};
use crate::base::memory;
use crate::base::peek;
use crate::process::{trace, unobserved};
use omplens_core::model::{Action, Effect};
use omplens_core::shadow::{self, Attachments, Bytes, Descent, Found, Mark, Shadow};
use omplens_core::span::Span;
use omplens_core::trace::{Blindness, Construct, DifferenceKind, HashedCopy, Hashes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Copies {
    kind: Construct,
    hashes: Hashes,
}

impl Copies {
    pub fn new(kind: Construct) -> Self {
        let hashes = Hashes {
            thread: trace::thread(),
            ..Hashes::default()
        };
        Self { kind, hashes }
    }

    pub fn follow(&mut self, checker: &mut Checker, copy: &Effect) {
        let Some(hash) = self.read(checker.shadows.get_mut(copy.mapping.id), copy) else {
            // Without a shadow, nothing is filled either.
            checker
                .shadows
                .abandon(&copy.mapping, Blindness::Unreadable);
            return;
        };
        let hashes = match copy.action {
            Action::CopiedIn => &mut self.hashes.to,
            _ => &mut self.hashes.from,
        };
        if hashes.len() < Hashes::MOST {
            let span = copy.span;
            hashes.push(HashedCopy { span, hash });
        }
    }

    /// Gives the hash of the host's bytes, or `None` if they cannot be read.
    fn read(&self, mut shadow: Option<&mut Shadow>, copy: &Effect) -> Option<u64> {
        let is_fetch = copy.action == Action::CopiedOut;
        let attachments = if is_fetch || self.kind == Construct::Update {
            Attachments::Kept
        } else {
            Attachments::InDoubt
        };
        let mut remains = Remains::new();
        let mut hash = 0;
        let mut bytes = Vec::new();
        for chunk in shadow::chunks(copy.span) {
            if !memory::resize(&mut bytes, chunk.len()) || !peek::into(chunk.begin, &mut bytes) {
                return None;
            }
            hash = xxh3_64_with_seed(&bytes, hash);
            if let Some(shadow) = &mut shadow {
                let host = Bytes::new(chunk.begin, &bytes);
                if is_fetch {
                    remains.add(shadow, chunk, host);
                }
                shadow.copied(host, attachments);
            }
        }
        remains.write(Comparison::new(&copy.mapping, copy.span));
        Some(shortened(hash))
    }

    pub fn write_hashes(&mut self, device: i64) {
        if self.hashes.to.len().max(self.hashes.from.len()) == Hashes::MOST {
            unobserved::construct(device, Blindness::ManyCopies);
        }
        if !self.hashes.to.is_empty() || !self.hashes.from.is_empty() {
            trace::write(std::mem::take(&mut self.hashes));
        }
    }
}

/// What is left of the pattern in the bytes that a copy has just brought to the host.
struct Remains {
    unwritten: Found,
    as_32_bits: Descent,
    as_64_bits: Descent,
}

impl Remains {
    fn new() -> Self {
        Self {
            unwritten: Found::default(),
            as_32_bits: Descent::Unchanged,
            as_64_bits: Descent::Unchanged,
        }
    }

    fn add(&mut self, shadow: &Shadow, chunk: Span, fetched: Bytes) {
        for page in shadow::aligned_parts(chunk, shadow::PAGE) {
            if !shadow.has(page, Mark::Filled) {
                self.as_32_bits = Descent::Unrelated;
                self.as_64_bits = Descent::Unrelated;
                continue;
            }
            shadow.compare(page, fetched, fetched, &mut |view| {
                view.unwritten(&mut |run| self.unwritten.add(run));
                self.as_32_bits = self.as_32_bits.max(view.descent(size_of::<u32>()));
                self.as_64_bits = self.as_64_bits.max(view.descent(size_of::<u64>()));
            });
        }
    }

    fn write(self, comparison: Comparison) {
        comparison.report(DifferenceKind::UnwrittenCopied, self.unwritten);
        for (descent, kind) in [
            (self.as_32_bits, DifferenceKind::Derived32Copied),
            (self.as_64_bits, DifferenceKind::Derived64Copied),
        ] {
            if descent == Descent::Derived {
                comparison.report(kind, Found::whole(comparison.span));
            }
        }
    }
}
