//! Notices constructs that overlap in both time and memory. They yield no evidence, because the
//! bytes may change under our eyes.

use crate::base::memory;
use omplens_core::span::Span;
use std::collections::BTreeSet;

/// Stands for one construct in flight.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Ticket(u64);

struct Use {
    ticket: Ticket,
    device: i64,
    span: Span,
}

#[derive(Default)]
pub struct Overlaps {
    uses: Vec<Use>,
    contested: BTreeSet<Ticket>,
    issued: u64,
}

impl Overlaps {
    pub fn issue_ticket(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    pub fn add(&mut self, ticket: Ticket, device: i64, spans: &[Span]) {
        for rival in &self.uses {
            let is_rival = rival.ticket != ticket && rival.device == device;
            if is_rival && spans.iter().any(|span| span.overlaps(rival.span)) {
                self.contested.extend([rival.ticket, ticket]);
            }
        }
        memory::require_reserved(self.uses.try_reserve(spans.len()));
        for &span in spans {
            self.uses.push(Use {
                ticket,
                device,
                span,
            });
        }
    }

    pub fn remove(&mut self, ticket: Ticket) {
        self.uses.retain(|it| it.ticket != ticket);
        self.contested.remove(&ticket);
    }

    pub fn is_contested(&self, ticket: Ticket) -> bool {
        self.contested.contains(&ticket)
    }

    /// Whether no other construct is using any memory.
    pub fn is_alone(&self, ticket: Ticket) -> bool {
        self.uses.iter().all(|it| it.ticket == ticket)
    }

    pub fn is_empty(&self) -> bool {
        self.uses.is_empty()
    }

    pub fn clear(&mut self) {
        self.uses.clear();
    }
}
