//! What a trapped instruction is about to do, given the thread's registers.

use crate::site::{self, Kind, Operand, Site};
use crate::trap::Trap;
use iced_x86::Register::{self, R8, R9, RCX, RDI, RDX, RSI};
use iced_x86::{Instruction, Mnemonic, OpKind};
use omplens_core::span::Span;
use omplens_core::trace::Operation;

const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];

pub enum Event {
    KernelEntry,
    /// An access whose site can pass others like it without a trap.
    Single(Access),
    Effects(Vec<Effect>),
    /// `slot` is a key of [`crate::Image::imports`].
    Import {
        slot: u64,
        arguments: [u64; 6],
    },
    Departure {
        to: u64,
        arguments: [u64; 6],
    },
}

#[derive(Clone, Copy)]
pub struct Access {
    pub operation: Operation,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Effect {
    Access(Access),
    Copy { from: Span, to: Span },
}

impl Effect {
    pub fn accesses(self) -> impl Iterator<Item = Access> {
        let access = |operation, span| Some(Access { operation, span });
        let accesses = match self {
            Self::Access(only) => [Some(only), None],
            Self::Copy { from, to } => {
                [access(Operation::Read, from), access(Operation::Write, to)]
            }
        };
        accesses.into_iter().flatten()
    }
}

impl Site {
    pub fn event(&self, trap: &Trap) -> Event {
        let arguments = ARGUMENTS.map(|register| trap.general(register));
        match self.kind {
            Kind::KernelEntry => Event::KernelEntry,
            Kind::Plain(operand) | Kind::Wide(operand) => Event::Single(Access {
                operation: operand.operation,
                span: Span::sized(address(&operand, 0, trap), operand.size()),
            }),
            Kind::Masked(operand) => Event::Effects(masked(&self.instruction, &operand, trap)),
            Kind::String => Event::Effects(string(&self.instruction, trap)),
            Kind::Import { slot } => Event::Import { slot, arguments },
            Kind::Computed => Event::Departure {
                to: trap.destination(),
                arguments,
            },
        }
    }
}

/// `element` counts only where the index is a vector.
fn address(operand: &Operand, element: usize, trap: &Trap) -> u64 {
    let value = |register: Register, element: usize, size: usize| {
        if !register.is_vector_register() {
            return Some(trap.general(register));
        }
        let mut bytes = [0; size_of::<u64>()];
        bytes[..size].copy_from_slice(&trap.vector(register)[element * size..][..size]);
        Some(u64::from_le_bytes(bytes))
    };
    operand.memory.virtual_address(element, value).unwrap_or(0)
}

fn masked(instruction: &Instruction, operand: &Operand, trap: &Trap) -> Vec<Effect> {
    let size = operand.memory.memory_size().element_size();
    let mut count = element_count(instruction, operand);
    let mut selected = selection(instruction, size, trap);
    if is_packing(instruction.mnemonic()) {
        count = (0..count).filter(|it| selected >> it & 1 != 0).count();
        selected = u64::MAX;
    } else if instruction.is_broadcast() {
        selected = selected.min(1);
    }

    let mut spans: Vec<Span> = Vec::new();
    for element in (0..count).filter(|it| selected >> it & 1 != 0) {
        let begin = if instruction.is_vsib() {
            address(operand, element, trap)
        } else {
            address(operand, 0, trap).wrapping_add((element * size) as u64)
        };
        let span = Span::sized(begin, size as u64);
        match spans.last_mut() {
            Some(last) if last.end == span.begin => last.end = span.end,
            _ => spans.push(span),
        }
    }
    let operation = operand.operation;
    let access = |span| Effect::Access(Access { operation, span });
    spans.into_iter().map(access).collect()
}

fn element_count(instruction: &Instruction, operand: &Operand) -> usize {
    let memory_size = operand.memory.memory_size();
    if instruction.is_broadcast() {
        return 1;
    }
    if !instruction.is_vsib() {
        return memory_size.element_count();
    }
    let data = match instruction.op0_kind() {
        OpKind::Register => instruction.op0_register(),
        _ => instruction.op1_register(),
    };
    let indices = operand.memory.index().size() / operand.memory.vsib_size() as usize;
    indices.min(data.size() / memory_size.element_size())
}

/// A bit for each element that takes part.
fn selection(instruction: &Instruction, element_size: usize, trap: &Trap) -> u64 {
    if instruction.has_op_mask() {
        return trap.mask(instruction.op_mask());
    }
    let register = if site::has_vector_mask(instruction) {
        instruction.op1_register()
    } else {
        instruction.op2_register()
    };
    let mut selected = 0;
    for (index, element) in trap.vector(register).chunks(element_size).enumerate() {
        if (element[element_size - 1] as i8).is_negative() {
            selected |= 1 << index;
        }
    }
    selected
}

/// The selected elements lie side by side in memory.
fn is_packing(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    let compresses = [
        Vcompresspd,
        Vcompressps,
        Vpcompressb,
        Vpcompressw,
        Vpcompressd,
        Vpcompressq,
    ];
    let expands = [
        Vexpandpd, Vexpandps, Vpexpandb, Vpexpandw, Vpexpandd, Vpexpandq,
    ];
    compresses.contains(&mnemonic) || expands.contains(&mnemonic)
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
