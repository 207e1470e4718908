//! The data that a kernel's code names.

use super::program::{Decoded, reach};
use crate::image::Image;
use iced_x86::{InstructionInfoFactory, OpAccess, OpKind};

/// An address outside the code.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Reference {
    pub address: u64,
    /// The instruction reads it or takes it, and does not only store to it.
    pub may_read: bool,
}

impl Image {
    /// Those of a kernel, and of the functions that it can reach.
    pub fn references_of(&self, kernel: &str) -> Vec<Reference> {
        let named = self.functions.iter().filter(|it| it.name == kernel);
        let starts = named.map(|function| function.span.begin).collect();
        let mut factory = InstructionInfoFactory::new();
        let mut references = Vec::new();
        for Decoded { instructions, .. } in reach(self, starts) {
            for instruction in &instructions {
                let is_store = instruction.op0_kind() == OpKind::Memory
                    && factory.info(instruction).op0_access() == OpAccess::Write;
                for address in self.addresses_in(instruction) {
                    if !self.code_span().contains(address) {
                        references.push(Reference {
                            address,
                            may_read: !is_store,
                        });
                    }
                }
            }
        }
        references.sort_unstable();
        references.dedup();
        references
    }
}
