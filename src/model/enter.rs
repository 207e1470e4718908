//! The start of a `target` or `target data` region, and `target enter data`.

use super::Model;
use super::mapping::{Mapping, MappingId, Tenure};
use super::outcome::{Action, Outcome};
use super::table::Lookup;
use crate::POINTER_SIZE;
use crate::map::{Entry, Flags, Map};
use crate::span::Span;

/// A range that an entry asks for: its own, or that of the pointer that it attaches.
struct Request<'a> {
    index: usize,
    entry: &'a Entry,
    span: Span,
    base: u64,
    block_origin: u64,
    adds_reference: bool,
}

struct Acquired {
    id: MappingId,
    /// If so, a `to` copies.
    counts_as_new: bool,
}

/// One pass over a list.
struct Entering<'a> {
    model: &'a mut Model,
    device: i64,
    outcome: &'a mut Outcome,
    /// The mappings that this pass makes are numbered from here.
    first_serial: u64,
}

impl Model {
    pub(super) fn enter(&mut self, device: i64, maps: &[Map], outcome: &mut Outcome) {
        let mut pass = Entering {
            first_serial: self.table.next_serial(),
            model: self,
            device,
            outcome,
        };
        for (index, map) in maps.iter().enumerate() {
            if map.entry.is_mapped() {
                pass.map(index, map);
            }
        }
        for (index, map) in maps.iter().enumerate() {
            if map.entry.has(Flags::ATTACH) && !map.entry.has(Flags::PRIVATE) {
                pass.attach_if_new(index, &map.entry);
            }
        }
    }
}

impl Entering<'_> {
    fn map(&mut self, index: usize, map: &Map) {
        let entry = &map.entry;
        let holder = self.acquire_pointer(index, map);
        let block = self.model.behaviour.block_for(map);
        let target = self.acquire(&Request {
            index,
            entry,
            span: block.booked,
            base: entry.object_base(),
            block_origin: block.origin,
            adds_reference: !entry.is_inline_member() && !self.model.behaviour.spares(map),
        });
        if let Some(target) = &target
            && self.copies_in(entry, target, block.booked)
        {
            self.add(Action::CopiedIn, index, target.id, block.booked);
        }
        if let Some(holder) = holder
            && (target.is_some() || !self.model.shares_memory())
        {
            self.attach(index, holder.id, entry.base());
        }
    }

    /// A `PTR_AND_OBJ` entry maps its pointer too.
    fn acquire_pointer(&mut self, index: usize, map: &Map) -> Option<Acquired> {
        let entry = &map.entry;
        if !entry.has(Flags::PTR_AND_OBJ) {
            return None;
        }
        self.acquire(&Request {
            index,
            entry,
            span: entry.pointer_span(),
            base: entry.base(),
            block_origin: entry.base(),
            adds_reference: entry.member_of == 0 && !self.model.behaviour.spares(map),
        })
    }

    fn copies_in(&self, entry: &Entry, target: &Acquired, span: Span) -> bool {
        entry.has(Flags::TO)
            && (target.counts_as_new || entry.has(Flags::ALWAYS))
            && !span.is_empty()
            && !self.model.refuses_copy(target.id, span)
    }

    /// Finds or makes the mapping for a request.
    fn acquire(&mut self, request: &Request) -> Option<Acquired> {
        let lookup = self.model.table.lookup(self.device, request.span);
        match lookup.for_entry(request.entry) {
            Lookup::Inside(id) => Some(self.join(id, request)),
            Lookup::Partly(id) => {
                self.add(Action::Overlapped, request.index, id, request.span);
                self.outcome.abort_at(request.index);
                None
            }
            Lookup::Absent => self.create(request),
        }
    }

    fn join(&mut self, id: MappingId, request: &Request) -> Acquired {
        let row = &mut self.model.table[id];
        if request.adds_reference {
            *row.counts.selected_by(request.entry) += 1;
        }
        let counts_as_new = (!request.adds_reference && row.count() == 1)
            || (self.model.behaviour.copies_by_construct && self.is_new(id));
        self.add(Action::Found, request.index, id, request.span);
        Acquired { id, counts_as_new }
    }

    fn create(&mut self, request: &Request) -> Option<Acquired> {
        let entry = request.entry;
        // With shared memory the host's address stands in, but only for a range that has bytes.
        let is_refused = request.span.is_empty() && entry.has(Flags::PRESENT);
        if !self.model.requirements.lets_allocate(entry) && !is_refused {
            return None;
        }
        if request.span.is_empty() || entry.has(Flags::PRESENT) {
            self.outcome.miss(request.index, entry);
            return None;
        }
        let row = self.model.table.add(|id| Mapping {
            id,
            device: self.device,
            span: request.span,
            block_origin: request.block_origin,
            base: request.base,
            tenure: Tenure::Counted,
        });
        *row.counts.selected_by(entry) = 1;
        self.outcome
            .add(Action::Created, request.index, row, request.span);
        Some(Acquired {
            id: row.mapping.id,
            counts_as_new: true,
        })
    }

    /// An `ATTACH` entry acts only if its pointer or its pointee is new in this pass.
    fn attach_if_new(&mut self, index: usize, entry: &Entry) {
        let lookup = self.model.table.lookup(self.device, entry.pointer_span());
        let Lookup::Inside(holder) = lookup else {
            return;
        };
        let Some(target) = self.model.find(self.device, entry.begin) else {
            return;
        };
        if entry.has(Flags::ALWAYS) || self.is_new(holder) || self.is_new(target.id) {
            self.attach(index, holder, entry.base());
        }
    }

    fn is_new(&self, id: MappingId) -> bool {
        id.serial >= self.first_serial
    }

    fn attach(&mut self, index: usize, holder: MappingId, pointer: u64) {
        self.model.table.attach(holder, pointer);
        let span = Span::sized(pointer, POINTER_SIZE);
        self.add(Action::Attached, index, holder, span);
    }

    fn add(&mut self, action: Action, index: usize, id: MappingId, span: Span) {
        self.outcome.add(action, index, &self.model.table[id], span);
    }
}
