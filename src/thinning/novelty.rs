//! Tells the records that show something new from those that repeat earlier ones.

use super::hash_of;
use crate::trace::{Code, Record};
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::{Discriminant, discriminant};

/// So many variants of one kind of record at one place count as new.
const MOST_VARIANTS: usize = 32;

#[derive(Default)]
pub struct Novelty(FxHashMap<Kind, Tally>);

#[derive(Eq, Hash, PartialEq)]
struct Kind {
    record: Discriminant<Record>,
    site: Option<u32>,
    code: Option<Code>,
    /// For a record that has kinds of its own.
    subkind: u8,
}

#[derive(Default)]
struct Tally {
    count: u64,
    variants: FxHashSet<u64>,
}

impl Novelty {
    /// `site` is that of the construct which the record belongs to. Each doubling of a kind's
    /// repeats counts as new too.
    pub fn is_new(&mut self, site: Option<u32>, record: &Record) -> bool {
        let mut kind = Kind {
            record: discriminant(record),
            site,
            code: None,
            subkind: 0,
        };
        let mut variant = 0;
        match record {
            Record::Block(_) | Record::Freed(_) | Record::Release(_) | Record::Padding(_) => {
                return false;
            }
            Record::Memcpy(copy) => kind.code = copy.code,
            Record::Memset(set) => kind.code = set.code,
            Record::Lookup(lookup) => kind.code = lookup.code,
            Record::Region(region) => kind.code = region.stack.first().copied(),
            Record::List(list) => {
                let shapes = list.entries.iter().map(|it| (it.size, it.offset));
                variant = hash_of(Vec::from_iter(shapes));
            }
            Record::Difference(difference) if site.is_some() => {
                kind.subkind = difference.kind as u8;
                variant = difference.span.begin;
            }
            Record::Unobserved(unobserved) => {
                kind.subkind = unobserved.cause as u8;
                variant = unobserved.address.unwrap_or(0);
            }
            Record::RaceCheck(check) => kind.subkind = check.reach as u8,
            Record::Unchecked(unchecked) => kind.subkind = unchecked.cause as u8,
            Record::Pointer(pointer) => variant = pointer.value,
            Record::Argument(argument) => variant = argument.entry.into(),
            // The library has left out the repeats of these.
            Record::Access(_)
            | Record::DeviceFault(_)
            | Record::HostAccess(_)
            | Record::Resent(_)
            | Record::Race(_)
            | Record::Conflict(_)
            | Record::Asked(_)
            | Record::Touched(_)
            | Record::HostUnchecked(_) => return true,
            _ => return site.is_none(),
        }

        let tally = self.0.entry(kind).or_default();
        tally.count += 1;
        let is_new_variant = tally.variants.len() < MOST_VARIANTS && tally.variants.insert(variant);
        is_new_variant || tally.count.is_power_of_two()
    }
}
