//! Plays one construct on the model, and tells the checkers at each of its moments.

use crate::base::memory;
use crate::checks::{Construct, Moment, bytes, host};
use crate::observe::mappings::{self, Table};
use crate::observe::overlaps::Ticket;
use crate::process::{trace, unobserved};
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::model::{Action, Model, Outcome};
use omplens_core::span::Span;
use omplens_core::trace::{Blindness, Construct as Kind, Entered};

pub struct Watch {
    construct: Construct,
    ticket: Ticket,
    /// If not, the runtime may do anything, so nothing is compared and nothing is filled.
    is_understood: bool,
    /// The model has played its beginning.
    has_begun: bool,
    bytes: bytes::Watch,
}

impl Watch {
    /// `None` outside deep mode, and for a construct that stays on the host.
    pub fn begin(construct: Construct) -> Option<Self> {
        if !construct.target.offloads() {
            return None;
        }
        let ticket = mappings::with(construct.runtime, |table| {
            table.use_device(construct.device.into());
            table.overlaps.issue_ticket()
        })?;
        Some(Self {
            construct,
            ticket,
            is_understood: true,
            has_begun: false,
            bytes: bytes::Watch::new(construct.kind),
        })
    }

    /// For a list, or a mapper's components, before the runtime acts on it. `maps` is all that is
    /// known of the construct so far.
    pub fn announce(&mut self, list: &[Entry], foreign: Flags, maps: &[Map]) {
        self.is_understood &= foreign == Flags::NONE;
        host::list_announced(&self.construct, list);
        mappings::with(self.construct.runtime, |table| {
            let spans = spans_of(&table.model, self.device(), list);
            table.overlaps.add(self.ticket, self.device(), &spans);
            self.tell_bytes(table, maps, |watch, checker, moment| {
                watch.list_announced(checker, moment, list);
            });
        });
    }

    /// Everything is mapped, and the kernel has not started.
    pub fn before_kernel(&mut self, maps: &[Map]) {
        mappings::with(self.construct.runtime, |table| {
            self.play_beginning(table, maps);
            if self.construct.is_checked {
                table.place_variables(self.device());
            }
            let thread = trace::thread();
            trace::write(Entered { thread });
            self.tell_bytes(table, maps, bytes::Watch::kernel_starts);
        });
    }

    /// Only on the host plugin has the kernel really finished by now.
    pub fn after_kernel(&mut self, maps: &[Map]) {
        self.bytes.kernel_returned();
        mappings::with(self.construct.runtime, |table| {
            self.tell_bytes(table, maps, bytes::Watch::unmapping_is_next);
        });
    }

    /// `write_done` is called before any other construct can change the model, so that the trace
    /// has the constructs in the model's order.
    pub fn finish(mut self, maps: &[Map], write_done: impl FnOnce()) {
        mappings::with(self.construct.runtime, |table| {
            if !self.has_begun {
                self.play_beginning(table, maps);
            }
            let mut outcome = Outcome::default();
            let kind = self.construct.kind;
            table.model.end(kind, self.device(), maps, &mut outcome);
            self.name_unobserved(table, maps, &outcome);
            self.tell_bytes(table, maps, |watch, checker, moment| {
                watch.ended(checker, moment, &outcome);
            });
            table.overlaps.remove(self.ticket);
            write_done();
        });
        if self.construct.is_checked {
            host::construct_ended();
        }
    }

    fn device(&self) -> i64 {
        self.construct.device.into()
    }

    fn play_beginning(&mut self, table: &mut Table, maps: &[Map]) {
        let mut pieces: u64 = 0;
        for map in maps {
            pieces += map.entry.piece_count().min(Entry::MOST_PIECES);
        }
        memory::require_for_entries(pieces as usize);
        // An entry that attaches a pointer can make two mappings.
        memory::require_reserved(table.model.try_reserve(2 * maps.len()));

        let mut outcome = Outcome::default();
        let kind = self.construct.kind;
        table.model.begin(kind, self.device(), maps, &mut outcome);
        self.has_begun = true;
        if self.construct.is_checked {
            for created in outcome.with(Action::Created) {
                table.place(&created.mapping);
                if kind == Kind::Enter {
                    host::mapped(&created.mapping);
                }
            }
        }
        self.name_unobserved(table, maps, &outcome);
        self.tell_bytes(table, maps, |watch, checker, moment| {
            watch.began(checker, moment, &outcome);
        });
    }

    fn tell_bytes(
        &mut self,
        table: &mut Table,
        maps: &[Map],
        tell: impl FnOnce(&mut bytes::Watch, &mut bytes::Checker, &Moment),
    ) {
        let moment = Moment {
            construct: &self.construct,
            blindness: self.blindness(table),
            is_alone: table.overlaps.is_alone(self.ticket),
            model: &table.model,
            maps,
        };
        tell(&mut self.bytes, &mut table.bytes, &moment);
    }

    fn blindness(&self, table: &Table) -> Option<Blindness> {
        if !self.is_understood {
            Some(Blindness::UnknownMapBits)
        } else if table.overlaps.is_contested(self.ticket) {
            Some(Blindness::Concurrent)
        } else if self.construct.nowait && !self.construct.target.is_host_plugin() {
            Some(Blindness::Deferred)
        } else {
            None
        }
    }

    fn name_unobserved(&self, table: &Table, maps: &[Map], outcome: &Outcome) {
        let blindness = self.blindness(table);
        let is_on_a_gpu =
            self.construct.kind == Kind::Launch && !self.construct.target.is_host_plugin();
        for effect in &outcome.effects {
            let is_left_behind = effect.action == Action::Removed
                && !maps[effect.map].entry.has(Flags::FROM)
                && !maps[effect.map].combined;
            let is_used = !matches!(effect.action, Action::Released | Action::Attached);
            match blindness {
                Some(cause) if is_used => unobserved::mapping(&effect.mapping, cause),
                None if is_on_a_gpu && is_left_behind => {
                    unobserved::mapping(&effect.mapping, Blindness::EndOfLaunch);
                }
                _ => {}
            }
        }
    }
}

/// The host memory that a list names. A bare pointer stands for all of its mapping.
fn spans_of(model: &Model, device: i64, list: &[Entry]) -> Vec<Span> {
    let mut spans = Vec::new();
    for entry in list.iter().filter(|entry| entry.names_a_range()) {
        let pointee = match entry.size {
            0 => model.find(device, entry.begin),
            _ => None,
        };
        spans.push(match pointee {
            Some(mapping) => mapping.span,
            None => Span::sized(entry.begin, entry.span().len().max(1)),
        });
    }
    spans
}
