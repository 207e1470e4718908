//! The data that a kernel's code names.

use crate::Image;
use crate::program::{Decoded, reach};
use iced_x86::{InstructionInfoFactory, OpAccess, OpKind};

impl Image {
    /// The addresses outside the code that a kernel, or a function that it can reach, reads or
    /// takes. One that it only stores to is left out.
    pub fn data_used_by(&self, kernel: &str) -> Vec<u64> {
        let named = self.functions.iter().filter(|it| it.name == kernel);
        let starts = named.map(|function| function.span.begin).collect();
        let mut factory = InstructionInfoFactory::new();
        let mut addresses = Vec::new();
        for Decoded { instructions, .. } in reach(self, starts) {
            for instruction in instructions
                .iter()
                .filter(|it| it.is_ip_rel_memory_operand())
            {
                let address = instruction.ip_rel_memory_address();
                let is_store = instruction.op0_kind() == OpKind::Memory
                    && factory.info(instruction).op0_access() == OpAccess::Write;
                if !is_store && !self.code_span().contains(address) {
                    addresses.push(address);
                }
            }
        }
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }
}
