//! Tells whether the host has changed a mapping that was made without a copy.
//!
//! An edit that adds a copy is right only if it has not, and a shadow knows the host's bytes only
//! from a copy.

use crate::base::memory;
use crate::base::peek;
use omplens_core::model::{Mapping, PerMapping};
use omplens_core::shadow::{self, Mark, Shadow};
use omplens_core::span::Span;
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Default)]
pub struct HostHashes(PerMapping<u64>);

impl HostHashes {
    pub fn start(&mut self, mapping: &Mapping, shadow: &Shadow) {
        if shadow.has(mapping.span, Mark::Filled)
            && self.0.try_reserve(mapping.id).is_ok()
            && let Some(hash) = hash_of(mapping.span)
        {
            self.0.insert(mapping.id, hash);
        }
    }

    pub fn is_unchanged(&self, mapping: &Mapping) -> bool {
        let first = self.0.get(mapping.id);
        first.is_some_and(|hash| hash_of(mapping.span) == Some(*hash))
    }

    pub fn has_changed(&self, mapping: &Mapping) -> bool {
        let first = self.0.get(mapping.id);
        first.is_some_and(|hash| hash_of(mapping.span).is_some_and(|now| now != *hash))
    }

    pub fn end(&mut self, mapping: &Mapping) {
        self.0.remove(mapping.id);
    }
}

fn hash_of(span: Span) -> Option<u64> {
    let mut hash = 0;
    let mut bytes = Vec::new();
    for chunk in shadow::chunks(span) {
        if !memory::resize(&mut bytes, chunk.len()) || !peek::into(chunk.begin, &mut bytes) {
            return None;
        }
        hash = xxh3_64_with_seed(&bytes, hash);
    }
    Some(hash)
}
