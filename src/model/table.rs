//! The runtime's table of mappings, and how it is searched.

use super::mapping::{Mapping, MappingId, Tenure};
use crate::map::{Entry, Flags};
use crate::span::Span;
use std::collections::{BTreeMap, BTreeSet, TryReserveError};
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    dynamic: u64,
    hold: u64,
}

impl Counts {
    pub fn total(self) -> u64 {
        self.dynamic + self.hold
    }

    /// The count that an entry changes.
    pub fn selected_by(&mut self, entry: &Entry) -> &mut u64 {
        if entry.has(Flags::HOLD) {
            &mut self.hold
        } else {
            &mut self.dynamic
        }
    }
}

/// A mapping, with what changes during its life.
#[derive(Debug)]
pub struct Row {
    pub mapping: Mapping,
    pub counts: Counts,
}

impl Row {
    pub fn count(&self) -> u64 {
        self.count_with(self.counts)
    }

    pub fn count_with(&self, counts: Counts) -> u64 {
        if self.mapping.is_permanent() {
            u64::MAX
        } else {
            counts.total()
        }
    }
}

#[derive(Clone, Copy)]
pub enum Lookup {
    Inside(MappingId),
    Partly(MappingId),
    Absent,
}

impl Lookup {
    /// The compiler's own maps make do with a smaller mapping.
    pub fn for_entry(self, entry: &Entry) -> Self {
        match self {
            Self::Partly(id) if entry.has(Flags::IMPLICIT) => Self::Inside(id),
            other => other,
        }
    }
}

/// The slots of one device's mappings, by their first addresses. Millions may be live at once.
type Starts = BTreeMap<u64, u32>;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Attachment {
    slot: usize,
    /// Its host address.
    pointer: u64,
}

#[derive(Debug)]
pub struct Table {
    finds_by_base: bool,
    rows: Vec<Option<Row>>,
    free_slots: Vec<usize>,
    by_device: BTreeMap<i64, Starts>,
    attachments: BTreeSet<Attachment>,
    next_serial: u64,
}

impl Index<MappingId> for Table {
    type Output = Row;

    fn index(&self, id: MappingId) -> &Row {
        self.get(id).expect("the mapping was just looked up")
    }
}

impl IndexMut<MappingId> for Table {
    fn index_mut(&mut self, id: MappingId) -> &mut Row {
        let row = self.rows[id.slot].as_mut();
        row.expect("the mapping was just looked up")
    }
}

impl Table {
    pub fn new(finds_by_base: bool) -> Self {
        Self {
            finds_by_base,
            rows: Vec::new(),
            free_slots: Vec::new(),
            by_device: BTreeMap::new(),
            attachments: BTreeSet::new(),
            next_serial: 0,
        }
    }

    pub fn try_reserve(&mut self, more: usize) -> Result<(), TryReserveError> {
        self.rows.try_reserve(more)?;
        let occupied = self.rows.len() - self.free_slots.len();
        self.free_slots.try_reserve(occupied + more)
    }

    pub fn get(&self, id: MappingId) -> Option<&Row> {
        let row = self.rows.get(id.slot)?.as_ref()?;
        (row.mapping.id == id).then_some(row)
    }

    pub fn live(&self) -> impl Iterator<Item = &Mapping> {
        let slots = self.by_device.values().flat_map(Starts::values);
        slots.map(|slot| self.mapping_in(*slot))
    }

    pub fn overlapping(&self, device: i64, span: Span) -> impl Iterator<Item = &Mapping> {
        let around = self.containing(device, span.begin);
        let first = around.map_or(span.begin, |mapping| mapping.span.begin);
        self.starting_from(device, first)
            .take_while(move |mapping| mapping.span.begin < span.end)
    }

    pub fn lookup(&self, device: i64, span: Span) -> Lookup {
        if let Some(around) = self.containing(device, span.begin) {
            if around.span.covers(span) {
                return Lookup::Inside(around.id);
            }
            return Lookup::Partly(around.id);
        }
        let Some(next) = self.starting_from(device, span.begin).next() else {
            return Lookup::Absent;
        };
        if span.is_empty() && self.finds_by_base && next.base <= span.begin {
            Lookup::Inside(next.id)
        } else if next.span.overlaps(span) {
            Lookup::Partly(next.id)
        } else {
            Lookup::Absent
        }
    }

    fn containing(&self, device: i64, address: u64) -> Option<&Mapping> {
        let (_, slot) = self.by_device.get(&device)?.range(..=address).next_back()?;
        let mapping = self.mapping_in(*slot);
        mapping.span.contains(address).then_some(mapping)
    }

    fn starting_from(&self, device: i64, address: u64) -> impl Iterator<Item = &Mapping> {
        let starts = self.by_device.get(&device);
        let later = starts.map(|it| it.range(address..)).unwrap_or_default();
        later.map(|(_, slot)| self.mapping_in(*slot))
    }

    fn starting_at(&self, device: i64, begin: u64) -> Option<&Mapping> {
        Some(self.mapping_in(*self.by_device.get(&device)?.get(&begin)?))
    }

    fn mapping_in(&self, slot: u32) -> &Mapping {
        let row = self.rows[slot as usize].as_ref();
        &row.expect("only live mappings are listed").mapping
    }

    pub fn attach(&mut self, holder: MappingId, pointer: u64) {
        let slot = holder.slot;
        self.attachments.insert(Attachment { slot, pointer });
    }

    /// Whether a live mapping holds an attached pointer among these bytes.
    pub fn attaches_in(&self, holder: MappingId, span: Span) -> bool {
        self.get(holder).is_some() && self.first_attachment(holder.slot, span).is_some()
    }

    fn first_attachment(&self, slot: usize, span: Span) -> Option<Attachment> {
        let at = |pointer| Attachment { slot, pointer };
        let mut within = self.attachments.range(at(span.begin)..at(span.end));
        within.next().copied()
    }

    /// Every mapping from now on has this serial number or a higher one.
    pub fn next_serial(&self) -> u64 {
        self.next_serial
    }

    /// Adds the mapping that `make` builds around a new id, with no references yet.
    pub fn add(&mut self, make: impl FnOnce(MappingId) -> Mapping) -> &mut Row {
        let slot = self.free_slots.pop().unwrap_or(self.rows.len());
        if slot == self.rows.len() {
            self.rows.push(None);
        }
        let serial = self.next_serial;
        self.next_serial += 1;
        let mapping = make(MappingId { slot, serial });
        let starts = self.by_device.entry(mapping.device).or_default();
        starts.insert(mapping.span.begin, slot as u32);
        self.rows[slot].insert(Row {
            mapping,
            counts: Counts::default(),
        })
    }

    pub fn remove(&mut self, id: MappingId) -> Mapping {
        let mapping = self[id].mapping;
        if let Some(starts) = self.by_device.get_mut(&mapping.device) {
            starts.remove(&mapping.span.begin);
        }
        while let Some(attachment) = self.first_attachment(id.slot, Span::between(0, u64::MAX)) {
            self.attachments.remove(&attachment);
        }
        self.rows[id.slot] = None;
        self.free_slots.push(id.slot);
        mapping
    }

    /// Does nothing if something starts at its address already.
    pub fn add_permanent(&mut self, device: i64, span: Span, tenure: Tenure) -> Option<Mapping> {
        if self.starting_at(device, span.begin).is_some() {
            return None;
        }
        let row = self.add(|id| Mapping {
            id,
            device,
            span,
            block_origin: span.begin,
            base: span.begin,
            tenure,
        });
        Some(row.mapping)
    }

    pub fn remove_permanent(&mut self, device: i64, begin: u64) -> Option<Mapping> {
        let mapping = *self.starting_at(device, begin)?;
        mapping.is_permanent().then(|| self.remove(mapping.id))
    }
}
