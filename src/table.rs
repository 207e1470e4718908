//! A model of the runtime's table of mappings: what each construct creates, copies and removes.

use crate::llvm::Llvm;
use crate::map::{Entry, Flags, Map};
use crate::span::Span;
use std::collections::{BTreeMap, BTreeSet};

/// Identifies a mapping. A later construct may reuse the slot of a removed one.
pub type Slot = usize;

#[derive(Clone, Debug, Default)]
pub struct Mapping {
    pub device: i64,
    /// The host bytes that the runtime books as mapped.
    pub span: Span,
    /// The host address that corresponds to the start of the device block.
    pub block_origin: u64,
    /// The base of the mapped object; a pointer between it and `span` finds the mapping too.
    pub base: u64,
    pub dynamic_count: u64,
    pub hold_count: u64,
    /// A global or an associated pointer, which no construct removes.
    pub permanent: bool,
    /// The number of the entering construct that made it.
    made_by: u64,
    /// The host addresses of its attached pointers.
    attached: BTreeSet<u64>,
}

impl Mapping {
    pub fn count(&self) -> u64 {
        if self.permanent {
            u64::MAX
        } else {
            self.dynamic_count + self.hold_count
        }
    }

    /// How far into the device block the copy of a host address lies.
    pub fn device_offset(&self, host: u64) -> i64 {
        host.wrapping_sub(self.block_origin) as i64
    }

    fn count_for(&mut self, entry: &Entry) -> &mut u64 {
        if entry.has(Flags::HOLD) {
            &mut self.hold_count
        } else {
            &mut self.dynamic_count
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Action {
    Created,
    /// The entry found an existing mapping.
    Found,
    CopiedIn,
    CopiedOut,
    /// The device copy of the pointer in `span` now points to device memory.
    Attached,
    /// An exit found the mapping, and may have lowered its count.
    Released,
    Removed,
    /// The entry partly overlaps this mapping. On entry, the runtime aborts.
    Overlapped,
}

#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub action: Action,
    /// The index of the entry that caused it.
    pub map: usize,
    pub slot: Slot,
    pub span: Span,
    /// The mapping's count afterwards.
    pub count: u64,
}

/// What one pass over a map list did.
#[derive(Debug, Default)]
pub struct Outcome {
    pub effects: Vec<Effect>,
    /// The entries that found no mapping and made none.
    pub missed: Vec<usize>,
    /// The entry at which the runtime aborts.
    pub fatal: Option<usize>,
    releases: Vec<Release>,
}

impl Outcome {
    fn clear(&mut self) {
        self.effects.clear();
        self.missed.clear();
        self.fatal = None;
    }

    fn miss(&mut self, map: usize, entry: &Entry) {
        self.missed.push(map);
        if entry.has(Flags::PRESENT) {
            self.fatal.get_or_insert(map);
        }
    }

    pub fn with(&self, action: Action) -> impl Iterator<Item = &Effect> {
        self.effects
            .iter()
            .filter(move |effect| effect.action == action)
    }
}

/// An exit's entry that found its mapping.
#[derive(Debug)]
struct Release {
    map: usize,
    slot: Slot,
    begin: u64,
    was_last: bool,
    may_free: bool,
}

enum Lookup {
    Inside(Slot),
    Partly(Slot),
    Absent,
}

/// A range that an entry asks for: its own, or that of the pointer that it attaches.
struct Request<'a> {
    index: usize,
    entry: &'a Entry,
    span: Span,
    base: u64,
    padding: u64,
    counted: bool,
}

#[derive(Debug)]
pub struct Table {
    llvm: Llvm,
    /// Under `requires unified_shared_memory`, only `close` maps allocate.
    pub shares_memory: bool,
    /// The entering constructs so far.
    entries: u64,
    mappings: Vec<Mapping>,
    free: Vec<Slot>,
    by_begin: BTreeMap<(i64, u64), Slot>,
}

impl std::ops::Index<Slot> for Table {
    type Output = Mapping;

    fn index(&self, slot: Slot) -> &Mapping {
        &self.mappings[slot]
    }
}

impl Table {
    pub fn new(llvm: Llvm) -> Self {
        Self {
            llvm,
            shares_memory: false,
            entries: 0,
            mappings: Vec::new(),
            free: Vec::new(),
            by_begin: BTreeMap::new(),
        }
    }

    pub fn llvm(&self) -> Llvm {
        self.llvm
    }

    pub fn live(&self) -> impl Iterator<Item = Slot> {
        self.by_begin.values().copied()
    }

    /// The mappings of a device that share a byte with `span`, highest first.
    pub fn overlapping(&self, device: i64, span: Span) -> impl Iterator<Item = Slot> {
        let below_end = self
            .by_begin
            .range((device, 0)..(device, span.end))
            .rev()
            .map(|(_, slot)| *slot);
        below_end.take_while(move |slot| self[*slot].span.end > span.begin)
    }

    /// The mapping that a pointer's value finds.
    pub fn find(&self, device: i64, address: u64) -> Option<Slot> {
        match self.lookup(device, Span::sized(address, 0)) {
            Lookup::Inside(slot) => Some(slot),
            _ => None,
        }
    }

    /// Adds a global or an associated pointer, unless something starts at its address already.
    pub fn add_permanent(&mut self, device: i64, span: Span) -> Option<Slot> {
        let mapping = Mapping {
            device,
            span,
            block_origin: span.begin,
            base: span.begin,
            permanent: true,
            ..Mapping::default()
        };
        (!self.by_begin.contains_key(&(device, span.begin))).then(|| self.add(mapping))
    }

    pub fn remove_permanent(&mut self, device: i64, begin: u64) {
        if let Some(&slot) = self
            .by_begin
            .get(&(device, begin))
            .filter(|slot| self[**slot].permanent)
        {
            self.remove(slot);
        }
    }

    /// The start of a `target` or `target data` region, or `target enter data`.
    pub fn enter(&mut self, device: i64, maps: &[Map], outcome: &mut Outcome) {
        outcome.clear();
        self.entries += 1;
        for (index, map) in maps
            .iter()
            .enumerate()
            .filter(|(_, map)| map.entry.is_mapped())
        {
            self.enter_one(device, index, map, outcome);
        }
        for (index, map) in maps.iter().enumerate() {
            if map.entry.has(Flags::ATTACH) && !map.entry.has(Flags::PRIVATE) {
                self.attach(device, index, &map.entry, outcome);
            }
        }
    }

    fn enter_one(&mut self, device: i64, index: usize, map: &Map, outcome: &mut Outcome) {
        let entry = &map.entry;
        let mut counted = entry.member_of == 0 && map.component != Some(0);
        let mut pointer = None;
        if entry.has(Flags::PTR_AND_OBJ) {
            let span = Span::sized(entry.base(), 8);
            let request = Request {
                index,
                entry,
                span,
                base: span.begin,
                padding: 0,
                counted,
            };
            pointer = self
                .acquire(device, &request, outcome)
                .map(|(slot, _)| (slot, span));
            counted = map.component != Some(0);
        }
        let (span, padding) = self.padded(map);
        let request = Request {
            index,
            entry,
            span,
            base: entry.object_base(),
            padding,
            counted,
        };
        let found = self.acquire(device, &request, outcome);
        match found {
            Some((slot, new))
                if entry.has(Flags::TO)
                    && (new || entry.has(Flags::ALWAYS))
                    && !span.is_empty()
                    && !self.refuses_copy(slot, span) =>
            {
                self.note(outcome, Action::CopiedIn, index, slot, span);
            }
            _ => {}
        }
        if let Some((slot, span)) = pointer.filter(|_| found.is_some() || !self.shares_memory) {
            self.note_attached(outcome, index, slot, span.begin);
        }
    }

    /// Whether the runtime skips a map's copy to protect an attached pointer inside it.
    pub fn refuses_copy(&self, slot: Slot, span: Span) -> bool {
        self.llvm.protects_attachments()
            && self[slot]
                .attached
                .range(span.begin..span.end)
                .next()
                .is_some()
    }

    fn note_attached(&mut self, outcome: &mut Outcome, index: usize, slot: Slot, pointer: u64) {
        self.mappings[slot].attached.insert(pointer);
        self.note(
            outcome,
            Action::Attached,
            index,
            slot,
            Span::sized(pointer, 8),
        );
    }

    /// The host range that the runtime uses for an entry, and the padding that is not part of it.
    fn padded(&self, map: &Map) -> (Span, u64) {
        let (rule, span) = (self.llvm.padding_rule(), map.entry.span());
        let padding = if map.combined {
            rule.padding(map.entry.base(), span.begin)
        } else {
            0
        };
        if rule.widens_host_range() {
            (
                Span {
                    begin: span.begin - padding,
                    ..span
                },
                0,
            )
        } else {
            (span, padding)
        }
    }

    /// Finds or makes the mapping for a request, and says whether it counts as new.
    fn acquire(
        &mut self,
        device: i64,
        request: &Request,
        outcome: &mut Outcome,
    ) -> Option<(Slot, bool)> {
        let &Request {
            index,
            entry,
            span,
            base,
            padding,
            counted,
        } = request;
        let slot = match self.lookup(device, span) {
            Lookup::Inside(slot) => slot,
            Lookup::Partly(slot) if entry.has(Flags::IMPLICIT) => slot,
            Lookup::Partly(slot) => {
                self.note(outcome, Action::Overlapped, index, slot, span);
                outcome.fatal.get_or_insert(index);
                return None;
            }
            Lookup::Absent if self.shares_memory && !entry.has(Flags::CLOSE) => return None,
            Lookup::Absent if span.is_empty() || entry.has(Flags::PRESENT) => {
                outcome.miss(index, entry);
                return None;
            }
            Lookup::Absent => {
                let block_origin = span.begin.wrapping_sub(padding);
                let mut mapping = Mapping {
                    device,
                    span,
                    block_origin,
                    base,
                    made_by: self.entries,
                    ..Mapping::default()
                };
                *mapping.count_for(entry) = 1;
                let slot = self.add(mapping);
                self.note(outcome, Action::Created, index, slot, span);
                return Some((slot, true));
            }
        };
        *self.mappings[slot].count_for(entry) += u64::from(counted);
        self.note(outcome, Action::Found, index, slot, span);
        Some((slot, !counted && self[slot].count() == 1))
    }

    fn attach(&mut self, device: i64, index: usize, entry: &Entry, outcome: &mut Outcome) {
        let pointer = Span::sized(entry.base(), entry.span().len());
        let (Lookup::Inside(holder), Some(target)) =
            (self.lookup(device, pointer), self.find(device, entry.begin))
        else {
            return;
        };
        let is_new = |slot| self[slot].made_by == self.entries;
        if entry.has(Flags::ALWAYS) || is_new(holder) || is_new(target) {
            self.note_attached(outcome, index, holder, pointer.begin);
        }
    }

    /// The end of a region, or `target exit data`. Removed mappings stay readable until the next entry.
    pub fn exit(&mut self, device: i64, maps: &[Map], outcome: &mut Outcome) {
        outcome.clear();
        let mut releases = std::mem::take(&mut outcome.releases);
        for (index, map) in maps
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, map)| map.entry.is_mapped())
        {
            let Some(release) = self.exit_one(device, index, map, outcome) else {
                continue;
            };
            if map.component == Some(0) && release.was_last && self.llvm.frees_after_each_mapper() {
                let of_this_mapper = releases
                    .iter_mut()
                    .rev()
                    .take_while(|other| maps[other.map].listed_at == map.listed_at);
                of_this_mapper
                    .filter(|other| other.begin == release.begin)
                    .for_each(|other| other.may_free = false);
            }
            releases.push(release);
        }
        // Blocks are freed after the copies: for mappers' components first, then for the list itself.
        releases.sort_by_key(|release| (release.slot, maps[release.map].component.is_none()));
        for of_mapping in releases.chunk_by(|a, b| a.slot == b.slot) {
            let deciding = if self.llvm.frees_after_each_mapper() {
                of_mapping
            } else {
                &of_mapping[of_mapping.len() - 1..]
            };
            let Some(&Release { map, slot, .. }) = deciding.iter().find(|release| release.may_free)
            else {
                continue;
            };
            if self.llvm.defers_last_release() {
                (
                    self.mappings[slot].dynamic_count,
                    self.mappings[slot].hold_count,
                ) = (0, 0);
            }
            if self[slot].count() == 0 {
                self.remove(slot);
                self.note(outcome, Action::Removed, map, slot, self[slot].span);
            }
        }
        releases.clear();
        outcome.releases = releases;
    }

    fn exit_one(
        &mut self,
        device: i64,
        index: usize,
        map: &Map,
        outcome: &mut Outcome,
    ) -> Option<Release> {
        let (entry, (span, _)) = (&map.entry, self.padded(map));
        let slot = match self.lookup(device, span) {
            Lookup::Inside(slot) => slot,
            Lookup::Partly(slot) if entry.has(Flags::IMPLICIT) => slot,
            other => {
                self.skip(other, index, entry, span, outcome);
                return None;
            }
        };
        let (counted, defers) = (
            !entry.is_inline_member() && map.component != Some(0),
            self.llvm.defers_last_release(),
        );
        let mapping = &mut self.mappings[slot];
        let (total, permanent) = (mapping.count(), mapping.permanent);
        let count = mapping.count_for(entry);
        let was_last = !permanent && total == *count && (*count == 1 || entry.has(Flags::DELETE));
        if entry.has(Flags::DELETE) && (counted || !defers) {
            *count = 1;
        }
        if counted && !(was_last && defers) {
            *count = count.saturating_sub(1);
        }
        self.note(outcome, Action::Released, index, slot, span);
        if entry.has(Flags::FROM) && (was_last || entry.has(Flags::ALWAYS)) && !span.is_empty() {
            self.note(outcome, Action::CopiedOut, index, slot, span);
        }
        let may_free = if self.llvm.frees_after_each_mapper() {
            counted && was_last
        } else {
            !entry.is_inline_member()
        };
        Some(Release {
            map: index,
            slot,
            begin: span.begin,
            was_last,
            may_free,
        })
    }

    /// `target update`.
    pub fn update(&mut self, device: i64, maps: &[Map], outcome: &mut Outcome) {
        outcome.clear();
        for (index, Map { entry, .. }) in maps
            .iter()
            .enumerate()
            .filter(|(_, map)| map.entry.is_mapped())
        {
            for span in entry.pieces() {
                let slot = match self.lookup(device, span) {
                    Lookup::Inside(slot) => slot,
                    other => {
                        self.skip(other, index, entry, span, outcome);
                        continue;
                    }
                };
                for (flag, action) in [
                    (Flags::TO, Action::CopiedIn),
                    (Flags::FROM, Action::CopiedOut),
                ] {
                    if entry.has(flag) && !span.is_empty() {
                        self.note(outcome, action, index, slot, span);
                    }
                }
            }
        }
    }

    /// An exit or update that finds no mapping around its range does nothing.
    fn skip(&self, lookup: Lookup, index: usize, entry: &Entry, span: Span, outcome: &mut Outcome) {
        if let Lookup::Partly(slot) = lookup {
            self.note(outcome, Action::Overlapped, index, slot, span);
        }
        if !self.shares_memory {
            outcome.miss(index, entry);
        }
    }

    fn note(&self, outcome: &mut Outcome, action: Action, map: usize, slot: Slot, span: Span) {
        outcome.effects.push(Effect {
            action,
            map,
            slot,
            span,
            count: self[slot].count(),
        });
    }

    fn lookup(&self, device: i64, span: Span) -> Lookup {
        let key = (device, span.begin);
        let below = self
            .by_begin
            .range(..=key)
            .next_back()
            .map(|(_, slot)| *slot);
        if let Some(slot) = below
            .filter(|slot| self[*slot].device == device && self[*slot].span.contains(span.begin))
        {
            return if self[slot].span.covers(span) {
                Lookup::Inside(slot)
            } else {
                Lookup::Partly(slot)
            };
        }
        match self
            .by_begin
            .range(key..=(device, u64::MAX))
            .next()
            .map(|(_, slot)| *slot)
        {
            Some(slot)
                if span.is_empty()
                    && self[slot].base <= span.begin
                    && self.llvm.finds_by_base() =>
            {
                Lookup::Inside(slot)
            }
            Some(slot) if self[slot].span.overlaps(span) => Lookup::Partly(slot),
            _ => Lookup::Absent,
        }
    }

    fn add(&mut self, mapping: Mapping) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.mappings.push(Mapping::default());
            self.mappings.len() - 1
        });
        self.by_begin
            .insert((mapping.device, mapping.span.begin), slot);
        self.mappings[slot] = mapping;
        slot
    }

    fn remove(&mut self, slot: Slot) {
        self.by_begin
            .remove(&(self[slot].device, self[slot].span.begin));
        self.free.push(slot);
    }
}
