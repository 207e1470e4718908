//! Works out what a thread's next instructions will compute, so that its real path can be followed.
//!
//! It knows the common integer instructions and the comparisons of real numbers. Any other result is
//! unknown. Once the path itself is in doubt, only the stack and frame pointers are kept.

use super::flags::Flags;
use crate::image::liveness::writes;
use iced_x86::Register::{self, R12, R13, R14, R15, RBP, RBX, RSP};
use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpKind, UsedMemory};
use omplens_core::POINTER_SIZE;
use omplens_core::library::Memory;
use omplens_core::span::Span;
use std::collections::BTreeMap;

pub const PRESERVED_BY_CALLS: [Register; 7] = [RSP, RBX, RBP, R12, R13, R14, R15];

#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Machine {
    /// The known ones, by their widest names. Of a vector, only the first element.
    registers: BTreeMap<Register, u64>,
    flags: Option<Flags>,
    /// The bytes that the path has stored so far.
    stored: BTreeMap<u64, Option<u8>>,
    /// The frame pointers that it has pushed, by their addresses.
    saved_frames: BTreeMap<u64, Option<u64>>,
    /// It is on the one path that the thread will take.
    is_exact: bool,
}

/// One instruction, with the process's memory.
struct Execution<'a> {
    machine: &'a Machine,
    instruction: &'a Instruction,
    memory: Option<&'a dyn Memory>,
}

/// What an instruction gives its first operand and the flags.
#[derive(Default)]
struct Outcome {
    value: Option<u64>,
    flags: Option<Flags>,
}

pub fn low_bytes(value: u64, size: usize) -> u64 {
    value & u64::MAX >> (u64::BITS as usize - 8 * size.clamp(1, 8))
}

pub fn signed(value: u64, size: usize) -> i64 {
    let unused = u64::BITS as usize - 8 * size.clamp(1, 8);
    (value << unused) as i64 >> unused
}

fn is_high_byte(register: Register) -> bool {
    (Register::AH..=Register::BH).contains(&register)
}

impl Machine {
    pub fn exact(registers: impl Iterator<Item = (Register, u64)>) -> Self {
        Self {
            registers: registers.collect(),
            flags: None,
            stored: BTreeMap::new(),
            saved_frames: BTreeMap::new(),
            is_exact: true,
        }
    }

    /// For any thread. Its stack and its frame are imagined far apart.
    pub fn vague() -> Self {
        let mut machine = Self::exact([(RSP, 1 << 60), (RBP, 1 << 61)].into_iter());
        machine.lose_track();
        machine
    }

    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    pub fn lose_track(&mut self) {
        self.is_exact = false;
        self.registers.retain(|it, _| [RSP, RBP].contains(it));
        self.flags = None;
        self.stored.clear();
    }

    pub fn stack_pointer(&self) -> Option<u64> {
        self.register(RSP)
    }

    pub fn span_of(&self, memory: &UsedMemory) -> Option<Span> {
        let begin = memory.virtual_address(0, |register, _, _| self.for_address(register))?;
        Some(Span::sized(begin, memory.memory_size().size() as u64))
    }

    /// Whether a conditional jump or move takes effect.
    pub fn condition(&self, instruction: &Instruction) -> Option<bool> {
        self.flags?.meet(instruction.condition_code())
    }

    /// A function that was not followed has returned.
    pub fn skip_call(&mut self) {
        self.registers
            .retain(|it, _| PRESERVED_BY_CALLS.contains(it));
        self.flags = None;
        self.move_stack(POINTER_SIZE as i64);
    }

    /// The same for one that was about to be called, and that has filled a range.
    pub fn stored_by_call(&mut self, span: Span) {
        self.registers
            .retain(|it, _| PRESERVED_BY_CALLS.contains(it));
        self.store(Some(span), None);
    }

    pub fn execute(
        &mut self,
        instruction: &Instruction,
        info: &InstructionInfo,
        memory: Option<&dyn Memory>,
    ) {
        let execution = Execution {
            machine: self,
            instruction,
            memory,
        };
        let outcome = execution.outcome().unwrap_or_default();
        let before = self.register(instruction.op0_register().full_register());
        let (stack, frame) = (self.register(RSP), self.register(RBP));
        for place in info.used_memory().iter().filter(|it| writes(it.access())) {
            self.store(self.span_of(place), outcome.value);
        }
        let extended = self.register(Register::EAX).map(|it| signed(it, 4) as u64);
        for used in info.used_registers() {
            if writes(used.access()) {
                self.registers.remove(&used.register().full_register());
            }
        }
        if instruction.mnemonic() == Mnemonic::Cdqe {
            self.registers
                .extend(extended.map(|it| (Register::RAX, it)));
        }
        if instruction.rflags_modified() != 0 {
            self.flags = outcome.flags.filter(|_| self.is_exact);
        }
        if instruction.is_stack_instruction() || instruction.mnemonic() == Mnemonic::Leave {
            self.use_stack(instruction, stack, frame, memory);
        }
        if instruction.op_count() > 0 && writes(info.op0_access()) {
            self.assign(instruction, outcome.value, before);
        }
    }

    /// `stack` and `frame` are those from before the instruction.
    fn use_stack(
        &mut self,
        instruction: &Instruction,
        stack: Option<u64>,
        frame: Option<u64>,
        memory: Option<&dyn Memory>,
    ) {
        let is_leave = instruction.mnemonic() == Mnemonic::Leave;
        let Some(top) = (if is_leave { frame } else { stack }) else {
            return;
        };
        self.registers.insert(RSP, top);
        let names_frame = instruction.op_count() > 0 && instruction.op0_register() == RBP;
        if is_leave || (names_frame && instruction.mnemonic() == Mnemonic::Pop) {
            let saved = self.saved_frames.remove(&top);
            if let Some(value) = saved.unwrap_or_else(|| word_at(memory?, top)) {
                self.registers.insert(RBP, value);
            }
            self.move_stack(POINTER_SIZE as i64);
            return;
        }
        self.move_stack(instruction.stack_pointer_increment().into());
        if names_frame {
            self.saved_frames
                .insert(top.wrapping_sub(POINTER_SIZE), frame);
        }
    }

    fn move_stack(&mut self, distance: i64) {
        if let Some(pointer) = self.registers.get_mut(&RSP) {
            *pointer = pointer.wrapping_add_signed(distance);
        }
    }

    fn assign(&mut self, instruction: &Instruction, value: Option<u64>, before: Option<u64>) {
        let register = instruction.op0_register();
        // Anything else would keep the states of a loop from repeating.
        let makes_frame = register == RBP && instruction.op1_register() == RSP;
        let is_kept = self.is_exact || register == RSP || makes_frame;
        if let Some(value) = value
            && is_kept
            && instruction.op0_kind() == OpKind::Register
            && !is_high_byte(register)
        {
            // Compilers rely on the rest of a register only where they have set it.
            let size = register.size();
            let rest = before.filter(|_| size < size_of::<u32>()).unwrap_or(0);
            let value = rest - low_bytes(rest, size) + low_bytes(value, size);
            self.registers.insert(register.full_register(), value);
        }
    }

    fn store(&mut self, span: Option<Span>, value: Option<u64>) {
        let Some(span) = span.filter(|it| self.is_exact && !it.is_empty()) else {
            return self.lose_track();
        };
        let bytes = value.map(u64::to_le_bytes);
        for (position, address) in (span.begin..span.end).enumerate() {
            let byte = bytes.and_then(|it| it.get(position).copied());
            self.stored.insert(address, byte);
        }
    }

    fn register(&self, register: Register) -> Option<u64> {
        let value = self.registers.get(&register.full_register())?;
        (!is_high_byte(register)).then(|| low_bytes(*value, register.size()))
    }

    fn for_address(&self, register: Register) -> Option<u64> {
        match register {
            Register::FS | Register::GS => None,
            _ if register.is_segment_register() => Some(0),
            _ if register.is_gpr() => self.register(register),
            _ => None,
        }
    }
}

pub fn word_at(memory: &dyn Memory, address: u64) -> Option<u64> {
    let bytes = memory.read(Span::sized(address, POINTER_SIZE))?;
    Some(u64::from_le_bytes(bytes.try_into().ok()?))
}

impl Execution<'_> {
    fn outcome(&self) -> Option<Outcome> {
        use Mnemonic::*;
        let instruction = self.instruction;
        let last = instruction.op_count().checked_sub(1)?;
        let value = match instruction.mnemonic() {
            _ if instruction.is_string_instruction() || instruction.has_op_mask() => None,
            Mov | Movzx | Movd | Movq | Movss | Movsd | Movaps | Movapd | Vmovss | Vmovsd
            | Vmovaps | Vmovapd | Push => self.operand(last),
            Movsx | Movsxd => Some(signed(self.operand(1)?, self.size(1)) as u64),
            Pop if instruction.op0_register() != RBP => {
                self.read(Span::sized(self.machine.stack_pointer()?, POINTER_SIZE))
            }
            Lea => self.address(1),
            Xor | Xorps | Xorpd | Pxor | Vxorps | Vxorpd | Vpxor if self.has_one_source() => {
                return Some(logical(0, self.size(0)));
            }
            Ucomisd | Comisd | Vucomisd | Vcomisd => return self.compare(f64::from_bits),
            Ucomiss | Comiss | Vucomiss | Vcomiss => {
                return self.compare(|bits| f32::from_bits(bits as u32).into());
            }
            _ if instruction.rflags_read() != 0 => self.conditional(),
            _ => return self.arithmetic(),
        };
        Some(Outcome { value, flags: None })
    }

    /// For `setcc` and `cmovcc`.
    fn conditional(&self) -> Option<u64> {
        let holds = self.machine.condition(self.instruction)?;
        match self.instruction.op_count() {
            1 => Some(holds.into()),
            _ => self.operand(holds.into()),
        }
    }

    fn arithmetic(&self) -> Option<Outcome> {
        use Mnemonic::*;
        let size = self.size(0);
        let count = self.instruction.op_count();
        let left = self.operand(count.saturating_sub(2))?;
        let right = || self.operand(count - 1).filter(|_| count > 1);
        let shift = || Some(right()? as u32 % (8 * size.max(4) as u32));
        let sum = |right, subtracts| {
            let (value, flags) = Flags::of_sum(left, right, subtracts, size);
            Outcome {
                value: Some(value),
                flags: Some(flags),
            }
        };
        let only = |value| Outcome {
            value: Some(value),
            flags: None,
        };
        Some(match self.instruction.mnemonic() {
            Add => sum(right()?, false),
            Sub | Cmp => sum(right()?, true),
            Inc => sum(1, false),
            Dec => sum(1, true),
            And | Test => logical(left & right()?, size),
            Or => logical(left | right()?, size),
            Xor => logical(left ^ right()?, size),
            Not => only(!left),
            Neg => only(left.wrapping_neg()),
            Imul => only(left.wrapping_mul(right()?)),
            Shl => only(left << shift()?),
            Shr => only(left >> shift()?),
            Sar => only((signed(left, size) >> shift()?) as u64),
            _ => return None,
        })
    }

    fn compare(&self, as_number: fn(u64) -> f64) -> Option<Outcome> {
        let order = as_number(self.operand(0)?).partial_cmp(&as_number(self.operand(1)?));
        Some(Outcome {
            value: None,
            flags: Some(Flags::of_comparison(order)),
        })
    }

    fn has_one_source(&self) -> bool {
        let last = self.instruction.op_count() - 1;
        self.instruction.op_kind(last) == OpKind::Register
            && self.instruction.op_register(last) == self.instruction.op_register(last - 1)
    }

    fn size(&self, operand: u32) -> usize {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size(),
            _ => self.instruction.memory_size().size(),
        }
    }

    fn address(&self, operand: u32) -> Option<u64> {
        let value = |register, _, _| self.machine.for_address(register);
        self.instruction.virtual_address(operand, 0, value)
    }

    fn operand(&self, operand: u32) -> Option<u64> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.machine.register(self.instruction.op_register(operand)),
            OpKind::Memory => self.read(Span::sized(
                self.address(operand)?,
                self.size(operand) as u64,
            )),
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }

    /// At most its first word.
    fn read(&self, span: Span) -> Option<u64> {
        let memory = self.memory.filter(|_| self.machine.is_exact)?;
        let span = span.first(POINTER_SIZE);
        let stored = |address| self.machine.stored.get(&address);
        let mut bytes = [0; POINTER_SIZE as usize];
        if (span.begin..span.end).any(|it| stored(it).is_none()) {
            bytes[..span.len() as usize].copy_from_slice(&memory.read(span)?);
        }
        for (byte, address) in bytes.iter_mut().zip(span.begin..span.end) {
            if let Some(own) = stored(address) {
                *byte = (*own)?;
            }
        }
        Some(u64::from_le_bytes(bytes))
    }
}

fn logical(value: u64, size: usize) -> Outcome {
    Outcome {
        value: Some(value),
        flags: Some(Flags::of_value(value, size)),
    }
}
