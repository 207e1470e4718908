//! The instructions that append to the log, and that divert a kernel.

use super::constants::stores_a_constant;
use super::{ENTRY_SIZE, FULL, ThreadWords, WORDS};
use crate::image::Image;
use crate::image::operand::Operand;
use crate::moving::{Label, Output, Target, own};
use crate::trap::thread_offset;
use iced_x86::Register::{self, EAX, RAX};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand, Mnemonic};
use omplens_core::races::{Logged, Shape};
use omplens_core::trace::Operation;
use std::mem::offset_of;

fn word(offset: usize) -> MemoryOperand {
    own(WORDS.with(thread_offset) + offset as i64)
}

fn cursor() -> MemoryOperand {
    word(offset_of!(ThreadWords, cursor))
}

/// At a kernel's entry, where `rax` and the flags are free.
pub fn divert_kernel(out: &mut Output, kernel: u64) {
    let body = out.code.label();
    let diversion = word(offset_of!(ThreadWords, diversion));
    out.add(Instruction::with2(Code::Cmp_rm64_imm8, diversion, 0));
    out.code.jump_if(ConditionCode::e, body);
    out.with_word(Code::Lea_r64_m, RAX, Target::Label(body));
    out.add(Instruction::with2(
        Code::Mov_rm64_r64,
        word(offset_of!(ThreadWords, body)),
        RAX,
    ));
    out.add(Instruction::with2(Code::Mov_r64_imm64, RAX, kernel));
    out.add(Instruction::with1(Code::Jmp_rm64, diversion));
    out.code.place(body);
}

/// What the log gets for one instruction.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// From the start of the image's code.
    offset: u32,
    flags: u8,
}

/// The part of an entry's code that is still to be written.
pub struct Pending {
    entry: Entry,
    operand: Operand,
    scratch: Register,
    start: Label,
    back: Label,
}

impl Entry {
    /// For the last of a function's first instructions.
    pub fn new(image: &Image, instructions: &[Instruction], operation: Operation) -> Self {
        let instruction = &instructions[instructions.len() - 1];
        let offset = (instruction.ip() - image.code_address) as u32;
        let stores_a_constant =
            operation == Operation::Write && stores_a_constant(image, instructions);
        use Mnemonic::{Btc, Btr, Bts, Cmpxchg, Cmpxchg8b, Cmpxchg16b, Xadd, Xchg};
        let mnemonic = instruction.mnemonic();
        let is_atomic = instruction.has_lock_prefix() || mnemonic == Xchg;
        let gives_old_value =
            [Xchg, Xadd, Cmpxchg, Cmpxchg8b, Cmpxchg16b, Bts, Btr, Btc].contains(&mnemonic);
        let shape = Shape::default()
            .with(Shape::ATOMIC, is_atomic)
            .with(Shape::ACQUIRES, is_atomic && gives_old_value)
            .with(Shape::CONSTANT, stores_a_constant);
        Self {
            offset,
            flags: shape.flags(),
        }
    }

    /// It overwrites the flags and `scratch`, which must be neither `rax` nor part of the operand.
    pub fn pending(self, out: &mut Output, operand: Operand, scratch: Register) -> Pending {
        let (start, back) = (out.code.label(), out.code.label());
        Pending {
            entry: self,
            operand,
            scratch,
            start,
            back,
        }
    }
}

impl Pending {
    pub fn write(&self, out: &mut Output) {
        out.add(Instruction::with2(Code::Cmp_rm64_imm8, cursor(), 0));
        out.code.jump_if(ConditionCode::ne, self.start);
        out.code.place(self.back);
    }

    pub fn write_rest(&self, out: &mut Output) {
        let Self {
            operand, scratch, ..
        } = *self;
        let saved_rax = own(out.thread.rax);
        let store = |out: &mut Output, offset: usize| {
            let field = MemoryOperand::with_base_displ(RAX, offset as i64);
            out.add(Instruction::with2(Code::Mov_rm64_r64, field, scratch));
        };
        out.code.place(self.start);
        out.load_address(scratch, &operand);
        out.add(Instruction::with2(Code::Mov_rm64_r64, saved_rax, RAX));
        out.add(Instruction::with2(Code::Mov_r64_rm64, RAX, cursor()));
        store(out, offset_of!(Logged, address));

        let low_half = EAX + scratch.number() as u32;
        let (code, register) = match operand.size() {
            1 => (Code::Movzx_r32_rm8, low_half),
            2..4 => (Code::Movzx_r32_rm16, low_half),
            4..8 => (Code::Mov_r32_rm32, low_half),
            _ => (Code::Mov_r64_rm64, scratch),
        };
        out.add(Instruction::with2(
            code,
            register,
            MemoryOperand::with_base(scratch),
        ));
        store(out, offset_of!(Logged, previous));

        const _: () = assert!(offset_of!(Logged, shape) == offset_of!(Logged, instruction) + 4);
        let shape = Shape::new(operand.operation, operand.size()).with(self.entry.flags, true);
        let both = u64::from(shape.0) << u32::BITS | u64::from(self.entry.offset);
        out.add(Instruction::with2(Code::Mov_r64_imm64, scratch, both));
        store(out, offset_of!(Logged, instruction));

        out.add(Instruction::with2(
            Code::Add_rm64_imm8,
            RAX,
            ENTRY_SIZE as i32,
        ));
        out.add(Instruction::with2(Code::Mov_rm64_r64, cursor(), RAX));
        out.add(Instruction::with2(
            Code::Cmp_r64_rm64,
            RAX,
            word(offset_of!(ThreadWords, limit)),
        ));
        out.add(Instruction::with2(Code::Mov_r64_rm64, RAX, saved_rax));
        out.code.jump_if(ConditionCode::b, self.back);
        out.trap_into(&FULL, scratch);
        out.code.jump(self.back);
    }
}
