//! The alignment that compiled code may assume of a mapped item.

use crate::replay::{Clause, Process};
use omplens_core::padding::{GPU_BLOCK_ALIGNMENT, HOST_BLOCK_ALIGNMENT};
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
    /// `None` without a type, or if the host breaks the alignment too: that is not the mapping's fault.
    pub fn of(clause: &Clause) -> Option<Self> {
        let (object, entry) = (clause.object()?, clause.entry());
        let own = Self {
            address: entry.begin,
            alignment: object.alignment.get(),
            of_array: false,
        };
        if !own.address.is_multiple_of(own.alignment) {
            return None;
        }
        // A section is only as aligned as the widest aligned access that fits inside it.
        let declared = object
            .array
            .as_ref()
            .map_or(1, |array| array.alignment.get());
        let widths = std::iter::successors(Some(declared), |width| Some(width / 2))
            .take_while(|width| *width > own.alignment);
        let widest = widths.filter_map(|alignment| {
            let address = entry.begin.checked_next_multiple_of(alignment)?;
            entry
                .span()
                .covers(Span::sized(address, alignment))
                .then_some(Self {
                    address,
                    alignment,
                    of_array: true,
                })
        });
        widest.chain([own]).next()
    }
}

/// What a device's allocator guarantees of a block's start.
pub fn allocator_alignment(process: &Process, device: i64) -> u64 {
    if process.is_host_plugin(device) {
        HOST_BLOCK_ALIGNMENT
    } else {
        GPU_BLOCK_ALIGNMENT
    }
}
