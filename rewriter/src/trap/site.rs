//! The places at which the copy can trap.

use crate::image::masks::is_masked;
use crate::image::operand::{Access, Operand};
use iced_x86::{Instruction, Mnemonic, Register};

pub struct Site {
    /// Its position among its image's sites.
    pub number: usize,
    pub(crate) instruction: Instruction,
    pub(crate) kind: Kind,
    /// The registers that do not hold the program's values in a trap.
    pub(crate) scratch: [Register; 2],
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

    pub fn is_call(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Call
    }

    pub fn is_vector(&self) -> bool {
        self.instruction.memory_size().is_packed()
    }

    /// The import whose call it checks.
    pub fn import_slot(&self) -> Option<u64> {
        match self.kind {
            Kind::Import { slot } | Kind::Argument { slot, .. } => Some(slot),
            _ => None,
        }
    }

    /// What its address is a multiple of, unless the access is odd or the compiler has merged several.
    pub fn natural_alignment(&self) -> u64 {
        match self.kind {
            Kind::Access(Access::Plain(operand)) => operand.natural_alignment(),
            _ => 1,
        }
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
    /// What a library function does through one of its arguments.
    Argument {
        slot: u64,
        operand: Operand,
    },
    /// An index leaves the local array at this position among the image's.
    LocalOverrun {
        operand: Operand,
        array: usize,
    },
    /// A computed call or jump, which traps unless it leads to code that has a copy.
    Computed,
    /// An instruction that calls code which runs without checks, or takes its address.
    Unchecked(u64),
}
