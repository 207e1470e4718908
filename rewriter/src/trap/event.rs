//! What a trapped instruction is about to do, given the thread's registers.

use super::Trap;
use super::site::{Kind, Site};
use crate::image::operand::{Access as Form, Operand};
use iced_x86::Register::{self, R8, R9, RCX, RDI, RDX, RSI};
use iced_x86::{Instruction, OpKind};
use omplens_core::POINTER_SIZE;
use omplens_core::effect::{Access, Effect};
use omplens_core::library::Arguments;
use omplens_core::span::Span;
use omplens_core::trace::Operation;

pub const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];

pub enum Event {
    KernelEntry,
    /// An access whose site can pass others like it without a trap.
    Single(Access),
    Effects(Vec<Effect>),
    /// An index leaves the one of [`crate::Image::local_arrays`] at `array`, which begins at `begin`.
    LocalOverrun {
        access: Access,
        array: usize,
        begin: u64,
    },
    /// `slot` is a key of [`crate::Image::imports`].
    Import {
        slot: u64,
        arguments: Arguments,
    },
    /// A computed call or jump leads to code that has no checked copy, in the image or outside it.
    Departure {
        to: u64,
        arguments: Arguments,
    },
    /// The code at this address may run without checks: it is called, or its address is taken.
    Unchecked(u64),
}

impl Site {
    /// The registers that hold the program's values.
    pub fn registers(&self, trap: &Trap) -> Vec<(Register, u64)> {
        let general = Register::values().filter(|it| it.is_gpr64() && !self.scratch.contains(it));
        general.map(|it| (it, trap.general(it))).collect()
    }

    pub fn event(&self, trap: &Trap) -> Event {
        // A tail call finds its caller's return address on the stack.
        let mut arguments = trap.arguments_of_call();
        if !self.is_call() {
            arguments.stack += POINTER_SIZE;
        }
        match self.kind {
            Kind::KernelEntry => Event::KernelEntry,
            Kind::Access(Form::Plain(operand) | Form::Wide(operand) | Form::Masked(operand)) => {
                Event::Single(trap.access(&operand))
            }
            Kind::Argument { operand, .. } => Event::Single(trap.access(&operand)),
            Kind::LocalOverrun { operand, array } => Event::LocalOverrun {
                access: trap.access(&operand),
                array,
                begin: trap
                    .general(Register::RBP)
                    .wrapping_add(operand.memory.displacement()),
            },
            Kind::Access(Form::String) => Event::Effects(trap.string_effects(&self.instruction)),
            Kind::Import { slot } => Event::Import { slot, arguments },
            Kind::Unchecked(address) => Event::Unchecked(address),
            Kind::Computed => Event::Departure {
                to: trap.destination(),
                arguments,
            },
        }
    }
}

impl Trap<'_> {
    /// Those on the stack lie a word higher for a tail call.
    pub fn arguments_of_call(&self) -> Arguments {
        Arguments {
            registers: ARGUMENTS.map(|register| self.general(register)),
            stack: self.general(Register::RSP),
        }
    }

    pub(crate) fn access(&self, operand: &Operand) -> Access {
        Access {
            operation: operand.operation,
            span: Span::sized(address(operand, self), operand.size()),
        }
    }

    pub(crate) fn string_effects(&self, instruction: &Instruction) -> Vec<Effect> {
        string(instruction, self)
    }
}

fn address(operand: &Operand, trap: &Trap) -> u64 {
    let value = |register: Register, position: usize, size: usize| {
        if register.is_vector_register() {
            Some(trap.index(position, size))
        } else {
            Some(trap.general(register))
        }
    };
    operand
        .memory
        .virtual_address(operand.position, value)
        .unwrap_or(0)
}

fn string(instruction: &Instruction, trap: &Trap) -> Vec<Effect> {
    let element = instruction.memory_size().size() as u64;
    let compares = instruction.rflags_modified() != 0;
    let count = match instruction.has_repe_prefix() || instruction.has_repne_prefix() {
        // Where a comparison will stop is not known.
        true if compares => trap.general(RCX).min(1),
        true => trap.general(RCX),
        false => 1,
    };
    let size = count.saturating_mul(element);
    let span_at = |register| {
        let mut begin = trap.general(register);
        if trap.goes_backwards() {
            begin = begin.wrapping_add(element).wrapping_sub(size);
        }
        Span::sized(begin, size)
    };
    let access = |operation, register| {
        Effect::Access(Access {
            operation,
            span: span_at(register),
        })
    };
    match (instruction.op0_kind(), instruction.op1_kind()) {
        (OpKind::MemoryESRDI, OpKind::MemorySegRSI) => vec![Effect::Copy {
            from: span_at(RSI),
            to: span_at(RDI),
        }],
        (OpKind::MemoryESRDI, _) => vec![access(Operation::Write, RDI)],
        (OpKind::MemorySegRSI, _) => {
            vec![access(Operation::Read, RSI), access(Operation::Read, RDI)]
        }
        (_, OpKind::MemorySegRSI) => vec![access(Operation::Read, RSI)],
        (_, OpKind::MemoryESRDI) => vec![access(Operation::Read, RDI)],
        _ => Vec::new(),
    }
}
