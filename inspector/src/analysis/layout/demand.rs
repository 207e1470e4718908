//! The alignment that compiled code may assume of a mapped item.

use crate::analysis::replay::Clause;
use crate::analysis::severity::Severity;
use omplens_core::padding::GPU_BLOCK_ALIGNMENT;
use omplens_core::span::Span;

/// An address that is aligned on the host, as the item's declaration promises.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub address: u64,
    pub alignment: u64,
    /// It is not the element type that asks, but the array's declaration.
    pub of_array: bool,
}

impl Demand {
    /// `None` without a type, or if the host breaks the alignment too: that is not the mapping's
    /// fault.
    pub fn of(clause: &Clause) -> Option<Self> {
        let object = clause.object()?;
        let span = clause.entry().span();
        let own = Self {
            address: span.begin,
            alignment: object.alignment.get(),
            of_array: false,
        };
        if !own.is_met_by(own.address) {
            return None;
        }
        // A section is only as aligned as the widest aligned access that fits inside it.
        let mut alignment = object.array.as_ref().map_or(1, |it| it.alignment.get());
        while alignment > own.alignment {
            if let Some(address) = span.begin.checked_next_multiple_of(alignment)
                && span.covers(Span::sized(address, alignment))
            {
                return Some(Self {
                    address,
                    alignment,
                    of_array: true,
                });
            }
            alignment /= 2;
        }
        Some(own)
    }

    /// Also tells whether a block that starts at the copy of this host address meets it.
    pub fn is_met_by(self, address: u64) -> bool {
        address.is_multiple_of(self.alignment)
    }

    /// For an offset in a block: an error if a GPU's blocks would break the alignment, a warning if
    /// only a weaker allocator can.
    pub fn severity_at(self, offset: i64, allocator: u64) -> Option<Severity> {
        if !(offset as u64).is_multiple_of(self.alignment.min(GPU_BLOCK_ALIGNMENT)) {
            Some(Severity::Error)
        } else if self.alignment > allocator {
            Some(Severity::Warning)
        } else {
            None
        }
    }
}
