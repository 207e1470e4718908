//! The instructions that test and change the marks of one operand. What is rarely run comes after
//! the function's end.

use super::controls::{self, SiteWord, Word};
use super::passes::{Kind, Pass};
use super::plan::Scratch;
use super::width::Width;
use super::{ARENA_BITS, MARK_SKEW, OWN_GRANULE_BITS, USER_ADDRESS_BITS};
use crate::access_log::{Entry, Pending};
use crate::image::operand::Operand;
use crate::moving::{Label, Output, Registers, Target, own, relative};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand, Register};
use omplens_core::device::marks::READ_SHIFT;
use omplens_core::trace::Operation;
use std::mem::offset_of;

/// The check of one operand.
pub struct AccessCheck {
    pub site: usize,
    operand: Operand,
    scratch: Scratch,
    /// The address is not in the arena, or is misaligned.
    outside: Label,
    first_read: Label,
    /// It is misaligned, or the marks do not allow it, or are not the operand's because its anchor is outside the arena.
    refused: Label,
    done: Label,
    logging: Pending,
}

/// Where a check finds its marks.
#[derive(Clone, Copy)]
struct MarksAt<'a> {
    check: &'a AccessCheck,
    /// From the address register.
    offset: i64,
}

pub struct Emitter<'a> {
    pub out: &'a mut Output,
    /// For the instruction that is being checked.
    pub entry: Entry,
}

impl Emitter<'_> {
    pub fn access(&mut self, site: usize, operand: Operand, scratch: Scratch) -> AccessCheck {
        self.out.save(scratch.registers);
        let check = self.unsaved_access(site, operand, scratch);
        self.out.restore(scratch.registers);
        check
    }

    pub fn unsaved_access(
        &mut self,
        site: usize,
        operand: Operand,
        scratch: Scratch,
    ) -> AccessCheck {
        self.out.note_scratch(site, scratch.registers);
        let check = AccessCheck {
            site,
            operand,
            scratch,
            outside: self.out.code.label(),
            first_read: self.out.code.label(),
            refused: self.out.code.label(),
            done: self.out.code.label(),
            logging: self
                .entry
                .pending(self.out, operand, scratch.registers.value),
        };
        if scratch.from_anchor.is_none() {
            self.compare_with_arena(&check);
            self.out.code.jump_if(ConditionCode::ne, check.outside);
            self.out.add(Instruction::with2(
                Code::Bts_rm64_imm8,
                scratch.registers.address,
                ARENA_BITS,
            ));
        } else if !scratch.is_aligned_by_anchor {
            self.test_alignment(check.marks(), check.refused);
        }
        if operand.operation == Operation::Read {
            // Threads that read the same bytes must not all write their marks.
            self.test_marks(check.marks(), Word::NotRead.into());
            self.out.code.jump_if(ConditionCode::ne, check.first_read);
        } else {
            self.change_marks(check.marks(), check.refused);
        }
        self.out.code.place(check.done);
        check.logging.write(self.out);
        check
    }

    pub fn rest_of_access(&mut self, check: &AccessCheck) {
        check.logging.write_rest(self.out);
        if check.operand.operation == Operation::Read {
            self.out.code.place(check.first_read);
            self.change_marks(check.marks(), check.refused);
            self.out.code.jump(check.done);
        }

        let Registers { address, value, .. } = check.scratch.registers;
        let anchor = own(self.out.thread.anchor);
        let [listed, passed, trap] = [(); 3].map(|()| self.out.code.label());
        let at_address = MarksAt { check, offset: 0 };
        if check.scratch.from_anchor.is_none() {
            let foreign = self.out.code.label();
            self.out.code.place(check.outside);
            self.test_alignment(at_address, foreign);
            self.test_own_memory(check);
            self.out.code.jump_if(ConditionCode::e, foreign);
            self.out
                .with_word(Code::Lea_r64_m, address, controls::OWN_MARKS);
            self.out.code.jump(check.done);

            self.out.code.place(check.refused);
            self.out
                .add(Instruction::with2(Code::Mov_rm64_r64, anchor, address));
            self.out.load_address(address, &check.operand);
            self.out.code.jump(listed);

            self.out.code.place(foreign);
            self.out
                .with_word(Code::Lea_r64_m, value, controls::BLANK_MARKS);
            self.out
                .add(Instruction::with2(Code::Mov_rm64_r64, anchor, value));
            self.test_alignment(at_address, trap);
            self.out.code.jump(listed);
        } else {
            self.out.code.place(check.refused);
            self.out
                .add(Instruction::with2(Code::Mov_rm64_r64, anchor, address));
            self.out.load_address(address, &check.operand);
            self.test_alignment(at_address, trap);
            self.test_own_memory(check);
            self.out.code.jump_if(ConditionCode::e, listed);
        }
        self.out.code.place(passed);
        self.out
            .add(Instruction::with2(Code::Mov_r64_rm64, address, anchor));
        self.out.code.jump(check.done);

        self.out.code.place(listed);
        self.find_pass(check, trap);
        self.use_pass(check, passed, trap);
        self.out.code.place(trap);
        self.out.trap(check.site);
        self.out.code.jump(passed);
    }

    /// An operand's marks have the low bits of its address.
    fn test_alignment(&mut self, marks: MarksAt, misaligned: Label) {
        const _: () = assert!(MARK_SKEW.is_multiple_of(64));
        let check = marks.check;
        let Registers { address, value, .. } = check.scratch.registers;
        let alignment = check.operand.natural_alignment();
        if alignment == 1 {
            return;
        }
        let mut tested = address;
        if !(marks.offset as u64).is_multiple_of(alignment) {
            let sum = MemoryOperand::with_base_displ(address, marks.offset);
            self.out
                .add(Instruction::with2(Code::Lea_r64_m, value, sum));
            tested = value;
        }
        let test = Instruction::with2(Code::Test_rm8_r8, relative(), Width::of(1, tested).register);
        self.out
            .code
            .add_relative(test, SiteWord::Compared.of(check.site));
        self.out.code.jump_if(ConditionCode::ne, misaligned);
    }

    /// Sets the zero flag if the operand lies in the arena and is aligned. Leaves its address in the
    /// address register.
    fn compare_with_arena(&mut self, check: &AccessCheck) {
        let Registers { address, value, .. } = check.scratch.registers;
        self.out.load_address(address, &check.operand);
        self.out
            .with_word(Code::Mov_r64_rm64, value, SiteWord::Compared.of(check.site));
        self.out
            .add(Instruction::with2(Code::And_r64_rm64, value, address));
        self.out
            .with_word(Code::Cmp_r64_rm64, value, Word::Arena.into());
    }

    /// Sets the zero flag unless the address register leads to the kernels' own memory.
    fn test_own_memory(&mut self, check: &AccessCheck) {
        const UNUSED_BITS: u32 = u64::BITS - USER_ADDRESS_BITS;
        let Registers { address, value, .. } = check.scratch.registers;
        self.out
            .add(Instruction::with2(Code::Mov_r64_rm64, value, address));
        self.out
            .add(Instruction::with2(Code::Shl_rm64_imm8, value, UNUSED_BITS));
        let shift = UNUSED_BITS + OWN_GRANULE_BITS;
        self.out
            .add(Instruction::with2(Code::Shr_rm64_imm8, value, shift));
        self.out
            .with_word(Code::Add_r64_rm64, value, Word::OwnMemory.into());
        self.out
            .add(Instruction::with2(Code::Cmp_rm8_imm8, field(value, 0), 0));
    }

    /// Leaves the site's pass for the address in the value register.
    fn find_pass(&mut self, check: &AccessCheck, missing: Label) {
        let Registers { address, value, .. } = check.scratch.registers;
        let [next, consider] = [(); 2].map(|()| self.out.code.label());
        self.out
            .with_word(Code::Mov_r64_rm64, value, SiteWord::Passes.of(check.site));
        self.out.code.jump(consider);
        self.out.code.place(next);
        let link = field(value, offset_of!(Pass, next));
        self.out
            .add(Instruction::with2(Code::Mov_r64_rm64, value, link));
        self.out.code.place(consider);
        self.out
            .add(Instruction::with2(Code::Test_rm64_r64, value, value));
        self.out.code.jump_if(ConditionCode::e, missing);
        for (offset, outside) in [
            (offset_of!(Pass, begin), ConditionCode::b),
            (offset_of!(Pass, end), ConditionCode::ae),
        ] {
            let bound = field(value, offset);
            self.out
                .add(Instruction::with2(Code::Cmp_r64_rm64, address, bound));
            self.out.code.jump_if(outside, next);
        }
    }

    fn use_pass(&mut self, check: &AccessCheck, passed: Label, trap: Label) {
        let Registers { address, value, .. } = check.scratch.registers;
        let forgiven = self.out.code.label();
        let to_marks = field(value, offset_of!(Pass, to_marks));
        self.out
            .add(Instruction::with2(Code::Add_r64_rm64, address, to_marks));
        let kind = field(value, offset_of!(Pass, kind));
        self.out.add(Instruction::with2(
            Code::Cmp_rm8_imm8,
            kind,
            Kind::Marked as i32,
        ));
        self.out.code.jump_if(ConditionCode::b, passed);
        self.out.code.jump_if(ConditionCode::a, forgiven);

        let marks = MarksAt { check, offset: 0 };
        if check.operand.operation == Operation::Read {
            self.test_marks(marks, Word::NotRead.into());
            self.out.code.jump_if(ConditionCode::e, passed);
            self.change_marks(marks, trap);
            self.out.code.jump(passed);
            self.out.code.place(forgiven);
            self.add_read_atomically(marks);
        } else {
            self.test_marks(marks, SiteWord::NotRequired.of(check.site));
            self.out.code.jump_if(ConditionCode::ne, trap);
            self.out.code.place(forgiven);
            self.apply(marks);
        }
        self.out.code.jump(passed);
    }

    /// A load of unset bytes may be a widened one, beside which another thread is setting its own.
    fn add_read_atomically(&mut self, marks: MarksAt) {
        let value = marks.check.scratch.registers.value;
        let width = Width::of(marks.check.operand.size(), value);
        for piece in marks.pieces(&width) {
            let unchanged = self.out.code.label();
            self.load_bits_of_read(&width, piece);
            self.out
                .add(Instruction::with2(width.or, width.register, piece));
            self.out
                .add(Instruction::with2(width.compare, width.register, piece));
            self.out.code.jump_if(ConditionCode::e, unchanged);
            self.load_bits_of_read(&width, piece);
            let mut add = Instruction::with2(width.or_into, piece, width.register);
            if let Ok(add) = &mut add {
                add.set_has_lock_prefix(true);
            }
            self.out.add(add);
            self.out.code.place(unchanged);
        }
    }

    fn load_bits_of_read(&mut self, width: &Width, piece: MemoryOperand) {
        let value = width.loaded.full_register();
        self.out
            .add(Instruction::with2(width.load, width.loaded, piece));
        self.out
            .with_word(Code::And_r64_rm64, value, Word::ShiftedByRead.into());
        self.out
            .add(Instruction::with2(Code::Shl_rm64_imm8, value, READ_SHIFT));
    }

    fn change_marks(&mut self, marks: MarksAt, refused: Label) {
        self.test_marks(marks, SiteWord::NotRequired.of(marks.check.site));
        self.out.code.jump_if(ConditionCode::ne, refused);
        self.apply(marks);
    }

    fn apply(&mut self, marks: MarksAt) {
        let check = marks.check;
        let value = check.scratch.registers.value;
        let operation = check.operand.operation;
        let width = Width::of(check.operand.size(), value);
        for piece in marks.pieces(&width) {
            if operation.reads() {
                self.load_bits_of_read(&width, piece);
                self.out
                    .add(Instruction::with2(width.or, width.register, piece));
            } else {
                self.out
                    .add(Instruction::with2(width.load, width.loaded, piece));
            }
            if operation.writes() {
                self.out
                    .with_word(Code::And_r64_rm64, value, Word::KeptByWrite.into());
                self.out
                    .with_word(Code::Or_r64_rm64, value, Word::SetByWrite.into());
            }
            self.out
                .add(Instruction::with2(width.store, piece, width.register));
        }
    }

    /// Sets the zero flag if every mark has all the bits that a word lacks.
    fn test_marks(&mut self, marks: MarksAt, others: Target) {
        let value = marks.check.scratch.registers.value;
        let width = Width::of(marks.check.operand.size(), value);
        let pieces = marks.pieces(&width);
        self.out
            .add(Instruction::with2(width.load, width.loaded, pieces[0]));
        for piece in &pieces[1..] {
            self.out
                .add(Instruction::with2(width.and, width.register, *piece));
        }
        self.out.with_word(Code::Or_r64_rm64, value, others);
        self.out
            .add(Instruction::with1(width.increment, width.register));
    }
}

fn field(base: Register, offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, offset as i64)
}

impl AccessCheck {
    fn marks(&self) -> MarksAt<'_> {
        MarksAt {
            check: self,
            offset: self.scratch.from_anchor.unwrap_or(0),
        }
    }
}

impl MarksAt<'_> {
    fn pieces(self, width: &Width) -> Vec<MemoryOperand> {
        let start = MARK_SKEW as i64 + self.offset;
        let offsets = (0..self.check.operand.size() as i64).step_by(width.bytes as usize);
        let piece = |offset| {
            MemoryOperand::with_base_displ(self.check.scratch.registers.address, start + offset)
        };
        offsets.map(piece).collect()
    }
}
