//! The places at which the copy can trap.

use crate::image::masks::is_masked;
use crate::image::operand::Access;
use iced_x86::Instruction;

pub struct Site {
    /// Its position among its image's sites.
    pub number: usize,
    pub(crate) instruction: Instruction,
    pub(crate) kind: Kind,
}

impl Site {
    /// The original instruction's address.
    pub fn address(&self) -> u64 {
        self.instruction.ip()
    }

    pub fn is_string_instruction(&self) -> bool {
        matches!(self.kind, Kind::Access(Access::String))
    }

    pub fn is_masked(&self) -> bool {
        is_masked(&self.instruction)
    }

    /// Whether the compiler chose the address, and not the program.
    pub fn has_fixed_address(&self) -> bool {
        self.instruction.is_ip_rel_memory_operand()
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    KernelEntry,
    Access(Access),
    Import {
        slot: u64,
    },
    /// A computed call or jump, which traps unless it leads to code that has a copy.
    Computed,
    /// An instruction that calls code which runs without checks, or takes its address.
    Unchecked(u64),
}
