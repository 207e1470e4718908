//! Notices constructs that overlap in both time and memory. They yield no evidence, because the
//! bytes may change under our eyes.

use crate::memory;
use omplens_core::span::Span;
use std::collections::BTreeSet;

/// Stands for one construct in flight.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Ticket(u64);

struct Claim {
    ticket: Ticket,
    device: i64,
    span: Span,
}

#[derive(Default)]
pub struct Claims {
    claims: Vec<Claim>,
    contested: BTreeSet<Ticket>,
    issued: u64,
}

impl Claims {
    pub fn issue_ticket(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    pub fn claim(&mut self, ticket: Ticket, device: i64, spans: &[Span]) {
        for rival in &self.claims {
            let is_rival = rival.ticket != ticket && rival.device == device;
            if is_rival && spans.iter().any(|span| span.overlaps(rival.span)) {
                self.contested.extend([rival.ticket, ticket]);
            }
        }
        memory::require_reserved(self.claims.try_reserve(spans.len()));
        for &span in spans {
            self.claims.push(Claim {
                ticket,
                device,
                span,
            });
        }
    }

    pub fn release(&mut self, ticket: Ticket) {
        self.claims.retain(|claim| claim.ticket != ticket);
        self.contested.remove(&ticket);
    }

    pub fn is_contested(&self, ticket: Ticket) -> bool {
        self.contested.contains(&ticket)
    }

    /// Whether no other construct is using any memory.
    pub fn is_alone(&self, ticket: Ticket) -> bool {
        self.claims.iter().all(|claim| claim.ticket == ticket)
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub fn clear(&mut self) {
        self.claims.clear();
    }
}
