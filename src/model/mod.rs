//! The model of the runtime: what each construct creates, copies and removes.
//!
//! Deep mode drives one while the program runs, and the inspector drives one from the trace. Both
//! make the same calls in the same order, so both see the same mappings.

mod enter;
mod exit;
mod mapping;
mod outcome;
mod table;
#[cfg(test)]
mod tests;

pub use mapping::{Mapping, MappingId, PerMapping, Tenure};
pub use outcome::{Action, Effect, Outcome};

use crate::llvm::Behaviour;
use crate::map::{Entry, Flags, Map};
use crate::requires::Requirements;
use crate::span::Span;
use crate::trace::Construct;
use std::collections::TryReserveError;
use table::{Lookup, Table};

/// A `declare target` variable.
#[derive(Clone, Copy, Debug)]
pub struct Global {
    /// The trace's id of the module that registered it.
    pub module: u32,
    pub span: Span,
}

#[derive(Debug)]
pub struct Model {
    behaviour: Behaviour,
    requirements: Requirements,
    table: Table,
    /// The devices that have been used, and so hold the globals.
    devices: Vec<i64>,
    globals: Vec<Global>,
    /// Kept from one exit to the next, to save an allocation.
    releases: Vec<exit::Release>,
}

impl Model {
    pub fn new(behaviour: Behaviour) -> Self {
        Self {
            behaviour,
            requirements: Requirements::UNSTATED,
            table: Table::new(behaviour.finds_by_base),
            devices: Vec::new(),
            globals: Vec::new(),
            releases: Vec::new(),
        }
    }

    pub fn behaviour(&self) -> &Behaviour {
        &self.behaviour
    }

    pub fn require(&mut self, flags: Requirements) {
        self.requirements.merge(flags);
    }

    /// If so, kernels use the host's own memory, and at most `close` maps allocate.
    pub fn shares_memory(&self) -> bool {
        self.requirements.shares_memory()
    }

    pub fn devices(&self) -> &[i64] {
        &self.devices
    }

    /// Maps the globals on a device, if this is its first use.
    pub fn use_device(&mut self, device: i64) -> Vec<Mapping> {
        let mut made = Vec::new();
        if !self.devices.contains(&device) {
            self.devices.push(device);
            for global in &self.globals {
                made.extend(
                    self.table
                        .add_permanent(device, global.span, Tenure::Global),
                );
            }
        }
        made
    }

    /// Maps a global on each device in use, and later on any other.
    pub fn add_global(&mut self, global: Global) -> Vec<Mapping> {
        self.globals.push(global);
        let mut made = Vec::new();
        for device in &self.devices {
            made.extend(
                self.table
                    .add_permanent(*device, global.span, Tenure::Global),
            );
        }
        made
    }

    /// Unmaps a module's globals.
    pub fn unload(&mut self, module: u32) -> Vec<Mapping> {
        let mut removed = Vec::new();
        for global in self.globals.extract_if(.., |it| it.module == module) {
            for device in &self.devices {
                removed.extend(self.table.remove_permanent(*device, global.span.begin));
            }
        }
        removed
    }

    /// `omp_target_associate_ptr`.
    pub fn associate(&mut self, device: i64, span: Span, device_address: u64) -> Option<Mapping> {
        let tenure = Tenure::Associated { device_address };
        self.table.add_permanent(device, span, tenure)
    }

    /// `omp_target_disassociate_ptr`.
    pub fn disassociate(&mut self, device: i64, begin: u64) -> Option<Mapping> {
        self.table.remove_permanent(device, begin)
    }

    /// Plays all of a data directive, or a launch up to its kernel.
    pub fn begin(&mut self, kind: Construct, device: i64, maps: &[Map], outcome: &mut Outcome) {
        outcome.clear();
        match kind {
            Construct::Launch | Construct::Enter => self.enter(device, maps, outcome),
            Construct::Exit => self.exit(device, maps, outcome),
            Construct::Update => self.update(device, maps, outcome),
        }
    }

    /// Plays what is left of a construct, which only a launch has.
    pub fn end(&mut self, kind: Construct, device: i64, maps: &[Map], outcome: &mut Outcome) {
        outcome.clear();
        if kind == Construct::Launch {
            self.exit(device, maps, outcome);
        }
    }

    /// Makes room for this many more mappings, for a caller that must not abort.
    pub fn try_reserve(&mut self, mappings: usize) -> Result<(), TryReserveError> {
        self.table.try_reserve(mappings)
    }

    /// By device and address.
    pub fn live(&self) -> impl Iterator<Item = &Mapping> {
        self.table.live()
    }

    /// The mappings of a device that share a byte with `span`, lowest first.
    pub fn overlapping(&self, device: i64, span: Span) -> impl Iterator<Item = &Mapping> {
        self.table.overlapping(device, span)
    }

    /// The mapping that a pointer's value finds.
    pub fn find(&self, device: i64, address: u64) -> Option<&Mapping> {
        match self.table.lookup(device, Span::sized(address, 0)) {
            Lookup::Inside(id) => Some(&self.table[id].mapping),
            Lookup::Partly(_) | Lookup::Absent => None,
        }
    }

    /// The mapping that a list item finds: the first that it overlaps, or the one that it points
    /// into.
    pub fn reached_by(&self, device: i64, span: Span) -> Option<&Mapping> {
        if span.is_empty() {
            self.find(device, span.begin)
        } else {
            self.overlapping(device, span).next()
        }
    }

    /// A mapping's references: 0 once it has been removed.
    pub fn count(&self, id: MappingId) -> u64 {
        self.table.get(id).map_or(0, |row| row.count())
    }

    /// Whether the runtime skips a map's copy to protect an attached pointer inside it.
    pub fn refuses_copy(&self, id: MappingId, span: Span) -> bool {
        self.behaviour.protects_attachments && self.table.attaches_in(id, span)
    }

    fn update(&self, device: i64, maps: &[Map], outcome: &mut Outcome) {
        let mut pieces_left = Entry::MOST_PIECES;
        for (index, map) in maps.iter().enumerate() {
            if !map.entry.is_mapped() {
                continue;
            }
            let mut count = map.entry.piece_count();
            if !map.entry.dimensions.is_empty() {
                if count > pieces_left {
                    count = pieces_left;
                    outcome.cut_short.push(index);
                }
                pieces_left -= count;
            }
            let pieces = map.entry.pieces(self.behaviour.striding);
            for span in pieces.take(count as usize) {
                self.update_piece(device, index, map, span, outcome);
            }
        }
    }

    fn update_piece(
        &self,
        device: i64,
        index: usize,
        map: &Map,
        span: Span,
        outcome: &mut Outcome,
    ) {
        let lookup = self.table.lookup(device, span);
        let Lookup::Inside(id) = lookup else {
            self.skip(lookup, index, map, span, outcome);
            return;
        };
        if span.is_empty() {
            return;
        }
        if map.entry.has(Flags::TO) {
            outcome.add(Action::CopiedIn, index, &self.table[id], span);
        }
        if map.entry.has(Flags::FROM) {
            outcome.add(Action::CopiedOut, index, &self.table[id], span);
        }
    }

    /// An exit or update that finds no mapping around its range does nothing.
    fn skip(&self, lookup: Lookup, index: usize, map: &Map, span: Span, outcome: &mut Outcome) {
        if let Lookup::Partly(id) = lookup {
            outcome.add(Action::Overlapped, index, &self.table[id], span);
        }
        if !self.shares_memory() {
            outcome.miss(index, &map.entry);
        }
    }
}
