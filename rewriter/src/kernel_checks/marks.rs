//! The instructions that test and change the marks of one operand. What is rarely run comes after
//! the function's end.

use super::cache::CacheOffsets;
use super::controls::{self, Word};
use super::plan::Scratch;
use super::width::Width;
use super::{ARENA_BITS, MARK_SKEW};
use crate::access_log::{Entry, Pending};
use crate::image::operand::Operand;
use crate::moving::{Label, Output, Registers, Target, own};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand};
use omplens_core::device::marks::READ_SHIFT;
use omplens_core::trace::Operation;

/// The check of one operand.
pub struct AccessCheck {
    pub site: usize,
    operand: Operand,
    scratch: Scratch,
    /// The address is not in the arena.
    outside: Label,
    first_read: Label,
    /// The marks do not allow it, or are not the operand's because its anchor is outside the arena.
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
    pub cache: CacheOffsets,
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

        let address = check.scratch.registers.address;
        let anchor = own(self.out.thread.address_register);
        let trap = self.out.code.label();
        let passed = self.out.code.label();
        self.out.code.place(check.refused);
        if check.scratch.from_anchor.is_some() {
            self.out
                .add(Instruction::with2(Code::Mov_rm64_r64, anchor, address));
            self.compare_with_arena(check);
            self.out.code.jump_if(ConditionCode::e, trap);
        } else {
            self.out.trap(check.site);
            self.out.code.jump(check.done);
        }

        self.out.code.place(check.outside);
        self.consult_cache(check, passed, trap);
        self.out.code.place(passed);
        if check.scratch.from_anchor.is_some() {
            self.out
                .add(Instruction::with2(Code::Mov_r64_rm64, address, anchor));
        } else {
            self.out
                .with_word(Code::Lea_r64_m, address, controls::BLANK_MARKS);
        }
        self.out.code.jump(check.done);

        self.out.code.place(trap);
        self.out.trap(check.site);
        self.out.code.jump(passed);
    }

    /// Leaves the operand's address in the address register.
    fn compare_with_arena(&mut self, check: &AccessCheck) {
        let Registers { address, value, .. } = check.scratch.registers;
        self.out.load_address(address, &check.operand);
        self.out
            .add(Instruction::with2(Code::Mov_r64_rm64, value, address));
        self.out
            .add(Instruction::with2(Code::Shr_rm64_imm8, value, ARENA_BITS));
        self.out
            .with_word(Code::Cmp_r64_rm64, value, Word::Arena.into());
    }

    /// For an address outside the arena. `passed` must follow directly.
    fn consult_cache(&mut self, check: &AccessCheck, passed: Label, trap: Label) {
        let Registers { address, value, .. } = check.scratch.registers;
        let cached = self.cache.range(check.site);
        self.out
            .with_word(Code::Mov_r64_rm64, value, Word::Epoch.into());
        self.out.add(Instruction::with2(
            Code::Cmp_r64_rm64,
            value,
            own(self.cache.epoch),
        ));
        self.out.code.jump_if(ConditionCode::ne, trap);
        self.out.add(Instruction::with2(
            Code::Sub_r64_rm64,
            address,
            own(cached.begin),
        ));
        self.out.add(Instruction::with2(
            Code::Cmp_r64_rm64,
            address,
            own(cached.size),
        ));
        self.out.code.jump_if(ConditionCode::ae, trap);
        self.out.add(Instruction::with2(
            Code::Mov_r64_rm64,
            value,
            own(cached.marks),
        ));
        self.out
            .add(Instruction::with2(Code::Test_rm64_r64, value, value));
        self.out.code.jump_if(ConditionCode::e, passed);

        self.out
            .add(Instruction::with2(Code::Add_r64_rm64, address, value));
        let marks = MarksAt { check, offset: 0 };
        if check.operand.operation == Operation::Read {
            self.test_marks(marks, Word::NotRead.into());
            self.out.code.jump_if(ConditionCode::e, passed);
        }
        self.change_marks(marks, trap);
    }

    fn change_marks(&mut self, marks: MarksAt, refused: Label) {
        let check = marks.check;
        self.test_marks(marks, controls::not_required_by(check.site));
        self.out.code.jump_if(ConditionCode::ne, refused);
        let value = check.scratch.registers.value;
        let operation = check.operand.operation;
        let width = Width::of(check.operand.size(), value);
        for piece in marks.pieces(&width) {
            self.out
                .add(Instruction::with2(width.load, width.loaded, piece));
            if operation.reads() {
                self.out
                    .with_word(Code::And_r64_rm64, value, Word::ShiftedByRead.into());
                self.out
                    .add(Instruction::with2(Code::Shl_rm64_imm8, value, READ_SHIFT));
                self.out
                    .add(Instruction::with2(width.or, width.register, piece));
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
