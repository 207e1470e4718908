//! Which memory an instruction touches.

use super::Image;
use super::liveness::{reads, writes};
use super::masks::is_masked;
use iced_x86::{
    CodeSize, Instruction, InstructionInfoFactory, MemorySize, OpAccess, Register, UsedMemory,
};
use omplens_core::library::FixedAccess;
use omplens_core::trace::Operation;

/// The most bytes that a check looks at by itself. So many marks may be read past a range's end.
pub const WIDEST_ACCESS: u64 = 64;

#[derive(Clone, Copy)]
pub enum Access {
    /// All bytes of one operand or element.
    Plain(Operand),
    /// The same, but too wide for a check that does without a trap.
    Wide(Operand),
    /// An instruction with a mask, each of whose elements gets a check of its own.
    Masked(Operand),
    String,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub memory: UsedMemory,
    pub operation: Operation,
    /// Which element of a masked instruction it is.
    pub position: usize,
}

impl Operand {
    /// What a library function touches through a pointer that it is about to get.
    pub fn behind_argument(access: &FixedAccess) -> Self {
        let size = match access.size {
            4 => MemorySize::UInt32,
            8 => MemorySize::UInt64,
            _ => MemorySize::UInt128,
        };
        let base = [Register::RDI, Register::RSI][access.argument];
        let (index, bits) = (Register::None, CodeSize::Code64);
        Self {
            memory: UsedMemory::new2(
                Register::DS,
                base,
                index,
                1,
                0,
                size,
                OpAccess::Write,
                bits,
                0,
            ),
            operation: access.operation,
            position: 0,
        }
    }

    pub fn size(&self) -> u64 {
        self.memory.memory_size().size() as u64
    }

    /// A vector's elements are taken to be words.
    pub fn natural_alignment(&self) -> u64 {
        1 << self.size().clamp(1, size_of::<u64>() as u64).ilog2()
    }
}

/// Tells which instructions of one function need a check.
pub struct Classifier<'a> {
    image: &'a Image,
    has_frame_pointer: bool,
    checks_locals: bool,
    factory: InstructionInfoFactory,
}

impl<'a> Classifier<'a> {
    pub fn new(image: &'a Image, has_frame_pointer: bool) -> Self {
        Self {
            image,
            has_frame_pointer,
            checks_locals: false,
            factory: InstructionInfoFactory::new(),
        }
    }

    /// One for which locals need a check too.
    pub fn with_locals(image: &'a Image) -> Self {
        Self {
            checks_locals: true,
            ..Self::new(image, true)
        }
    }

    pub fn access_by(&mut self, instruction: &Instruction) -> Option<Access> {
        if instruction.is_string_instruction() {
            return Some(Access::String);
        }
        let used = self.factory.info(instruction).used_memory().to_vec();
        let memory = used
            .into_iter()
            .find(|it| self.may_go_astray(instruction, it))?;
        let operand = Operand {
            memory,
            operation: operation(memory.access())?,
            position: 0,
        };
        if is_masked(instruction) {
            Some(Access::Masked(operand))
        } else if operand.size() > WIDEST_ACCESS {
            Some(Access::Wide(operand))
        } else {
            (operand.size() > 0).then_some(Access::Plain(operand))
        }
    }

    /// Locals, thread-local variables and constants are the kernel's own.
    fn may_go_astray(&self, instruction: &Instruction, memory: &UsedMemory) -> bool {
        let is_local = memory.base() == Register::RSP
            || (memory.base() == Register::RBP && self.has_frame_pointer);
        // What a push or a call stores is no variable.
        let is_skipped = !self.checks_locals || instruction.is_stack_instruction();
        if (is_local && is_skipped) || matches!(memory.segment(), Register::FS | Register::GS) {
            return false;
        }
        if instruction.is_ip_rel_memory_operand() {
            let address = instruction.ip_rel_memory_address();
            return self.image.variables.contains(address)
                && !self.image.imports.contains_key(&address);
        }
        memory.address_size() == CodeSize::Code64
            && i32::try_from(memory.displacement() as i64).is_ok()
            && (memory.index() == Register::None || memory.index().size() >= size_of::<u64>())
    }
}

pub fn operation(access: OpAccess) -> Option<Operation> {
    match (reads(access), writes(access)) {
        (true, true) => Some(Operation::Update),
        (true, false) => Some(Operation::Read),
        (false, true) => Some(Operation::Write),
        (false, false) => None,
    }
}
