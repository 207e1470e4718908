//! The instructions that test the marks of one operand. What is rarely run comes after the
//! function's end.

use super::CHUNK_BITS;
use crate::image::liveness::Live;
use crate::image::operand::Operand;
use crate::lazy::{Site, Writer};
use crate::moving::{Label, address_of};
use crate::trap::RED_ZONE;
use iced_x86::Register::{self, *};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand};
use omplens_core::host::marks::{TRAPS_READ, TRAPS_WRITE};

const WORD: u64 = size_of::<u64>() as u64;
/// `rax` is kept for the flags. An unwinder needs `rbp` even where the function no longer does.
const SCRATCH: [Register; 13] = [
    R11, R10, R9, R8, RCX, RDX, RSI, RDI, RBX, R12, R13, R14, R15,
];

pub struct Check {
    operand: Operand,
    instruction: Instruction,
    /// It gets the address of the marks.
    marks: Register,
    /// It gets the marks themselves, all in one word.
    value: Register,
    /// Those that are on the stack meanwhile, in order.
    saved: Vec<Register>,
    saves_flags: bool,
    marked: Label,
    cleared: Label,
    done: Label,
}

/// x87's ten bytes are checked as eight.
pub fn has_inline_form(operand: &Operand) -> bool {
    operand.size() >= WORD || operand.size().is_power_of_two()
}

impl Check {
    pub fn write(
        out: &mut Writer,
        table: u32,
        instruction: &Instruction,
        operand: Operand,
        live: Live,
    ) -> Self {
        let mut registers = SCRATCH;
        registers.sort_by_key(|it| live.has(*it));
        let [marks, value, ..] = registers;
        let mut saved = vec![marks, value];
        if live.has_flags() {
            saved.push(RAX);
        }
        saved.retain(|it| live.has(*it));
        let check = Self {
            operand,
            instruction: *instruction,
            marks,
            value,
            saved,
            saves_flags: live.has_flags(),
            marked: out.code.label(),
            cleared: out.code.label(),
            done: out.code.label(),
        };
        check.find_marks(out, table);
        check.load_marks(out);
        out.code
            .add(Instruction::with2(Code::Test_rm64_r64, value, value));
        out.code.jump_if(ConditionCode::ne, check.marked);
        out.code.place(check.cleared);
        check.restore(out);
        out.code.place(check.done);
        check
    }

    pub fn write_rest(&self, out: &mut Writer) {
        let operation = self.operand.operation;
        let trap = out.code.label();
        out.code.place(self.marked);
        out.stand_for(self.instruction.ip());
        let mut traps = 0;
        if operation.reads() {
            traps |= TRAPS_READ;
        }
        if operation.writes() {
            traps |= TRAPS_WRITE;
        }

        let low_half = EAX + self.value.number() as u32;
        for half in 0..self.operand.size().min(WORD).div_ceil(WORD / 2) {
            if half > 0 {
                out.code.add(Instruction::with2(
                    Code::Shr_rm64_imm8,
                    self.value,
                    u32::BITS,
                ));
            }
            out.code.add(Instruction::with2(
                Code::Test_rm32_imm32,
                low_half,
                traps as i32,
            ));
            out.code.jump_if(ConditionCode::ne, trap);
        }
        if operation.writes() {
            self.clear_marks(out);
        }
        out.code.jump(self.cleared);

        out.code.place(trap);
        self.restore(out);
        out.trap(Site::Access(out.offset_of(&self.instruction)));
        out.code.jump(self.done);
    }

    fn find_marks(&self, out: &mut Writer, table: u32) {
        let mut depth = 0;
        if !self.saved.is_empty() {
            out.move_stack(-RED_ZONE);
            depth = RED_ZONE + self.saved.len() as i64 * WORD as i64;
        }
        for register in &self.saved {
            out.push(*register);
        }
        let memory = &self.operand.memory;
        let shift = if memory.base() == RSP { depth } else { 0 };
        out.code
            .add(address_of(self.marks, memory, memory.index(), shift));
        if self.saves_flags {
            out.save_flags();
        }
        out.code.add(Instruction::with2(
            Code::Mov_r64_rm64,
            self.value,
            self.marks,
        ));
        out.code.add(Instruction::with2(
            Code::Shr_rm64_imm8,
            self.value,
            CHUNK_BITS,
        ));
        let entry = MemoryOperand::with_index_scale_displ_size(
            self.value,
            WORD as u32,
            table.into(),
            WORD as u32,
        );
        out.code
            .add(Instruction::with2(Code::Add_r64_rm64, self.marks, entry));
    }

    fn load_marks(&self, out: &mut Writer) {
        let low_half = EAX + self.value.number() as u32;
        for (index, marks) in self.pieces().enumerate() {
            let (code, register) = match self.operand.size() {
                1 => (Code::Movzx_r32_rm8, low_half),
                2 => (Code::Movzx_r32_rm16, low_half),
                4 => (Code::Mov_r32_rm32, low_half),
                _ if index == 0 => (Code::Mov_r64_rm64, self.value),
                _ => (Code::Or_r64_rm64, self.value),
            };
            out.code.add(Instruction::with2(code, register, marks));
        }
    }

    fn clear_marks(&self, out: &mut Writer) {
        let code = match self.operand.size() {
            1 => Code::Mov_rm8_imm8,
            2 => Code::Mov_rm16_imm16,
            4 => Code::Mov_rm32_imm32,
            _ => Code::Mov_rm64_imm32,
        };
        for marks in self.pieces() {
            out.code.add(Instruction::with2(code, marks, 0));
        }
    }

    fn pieces(&self) -> impl Iterator<Item = MemoryOperand> {
        let count = (self.operand.size() / WORD).max(1);
        (0..count).map(|index| MemoryOperand::with_base_displ(self.marks, (index * WORD) as i64))
    }

    fn restore(&self, out: &mut Writer) {
        if self.saves_flags {
            out.restore_flags();
        }
        for register in self.saved.iter().rev() {
            out.pop(*register);
        }
        if !self.saved.is_empty() {
            out.move_stack(RED_ZONE);
        }
    }
}
