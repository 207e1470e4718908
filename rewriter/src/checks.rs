//! The instructions that are put in front of the original ones.
//!
//! They keep to two registers, and save those in the thread's own memory, so the stack pointer
//! moves only for a trap. What is rarely run comes after the function's end.

use crate::assembler::{Assembler, Label, Target, relative};
use crate::data::{self, Word};

use crate::plan::Scratch;
use crate::site::Operand;
use crate::trap::{self, Offsets};
use crate::width::Width;
use crate::{ARENA_BITS, MARK_SKEW};
use iced_x86::Register::{self, AL, FS, RAX, RSP};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand};
use omplens_core::device::marks::READ_SHIFT;
use omplens_core::trace::Operation;

pub const ADDRESS_SIZE: u32 = 8;
/// As the size of a displacement, this lets the encoder choose.
const SHORTEST_FORM: u32 = 1;
/// Adding this to the saved overflow flag, 0 or 1, overflows only for 1.
const RESTORES_OVERFLOW: i32 = i8::MAX as i32;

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
}

/// Where a check finds its marks.
#[derive(Clone, Copy)]
struct MarksAt<'a> {
    check: &'a AccessCheck,
    /// From the address register.
    offset: i64,
}

struct Saved {
    register: Register,
    place: MemoryOperand,
}

pub struct Emitter {
    pub code: Assembler,
    pub thread: Offsets,
}

impl Emitter {
    pub fn new() -> Self {
        Self {
            code: Assembler::new(),
            thread: Offsets::of_this_library(),
        }
    }

    pub fn trap(&mut self, site: usize) {
        let below_red_zone = MemoryOperand::with_base_displ(RSP, -trap::RED_ZONE);
        self.add(Instruction::with2(Code::Lea_r64_m, RSP, below_red_zone));
        let push = Instruction::with1(Code::Push_rm64, relative());
        self.code.add_relative(push, Word::Handler.into());
        self.add(Instruction::with1(Code::Pushq_imm32, site as i32));
        let call = Instruction::with1(Code::Call_rm64, relative());
        self.code.add_relative(call, Word::TrapEntry.into());
    }

    pub fn access(&mut self, site: usize, operand: Operand, scratch: Scratch) -> AccessCheck {
        self.save(scratch);
        let check = self.unsaved_access(site, operand, scratch);
        self.restore(scratch);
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
            outside: self.code.label(),
            first_read: self.code.label(),
            refused: self.code.label(),
            done: self.code.label(),
        };
        if scratch.from_anchor.is_none() {
            self.compare_with_arena(&check);
            self.code.jump_if(ConditionCode::ne, check.outside);
            self.add(Instruction::with2(
                Code::Bts_rm64_imm8,
                scratch.address,
                ARENA_BITS,
            ));
        }
        if operand.operation == Operation::Read {
            // Threads that read the same bytes must not all write their marks.
            self.test_marks(check.marks(), Word::NotRead.into());
            self.code.jump_if(ConditionCode::ne, check.first_read);
        } else {
            self.change_marks(check.marks(), check.refused);
        }
        self.code.place(check.done);
        check
    }

    pub fn rest_of_access(&mut self, check: &AccessCheck) {
        if check.operand.operation == Operation::Read {
            self.code.place(check.first_read);
            self.change_marks(check.marks(), check.refused);
            self.code.jump(check.done);
        }

        let address = check.scratch.address;
        let anchor = own(self.thread.address_register);
        let trap = self.code.label();
        let passed = self.code.label();
        self.code.place(check.refused);
        if check.scratch.from_anchor.is_some() {
            self.add(Instruction::with2(Code::Mov_rm64_r64, anchor, address));
            self.compare_with_arena(check);
            self.code.jump_if(ConditionCode::e, trap);
        } else {
            self.trap(check.site);
            self.code.jump(check.done);
        }

        self.code.place(check.outside);
        self.consult_cache(check, passed, trap);
        self.code.place(passed);
        if check.scratch.from_anchor.is_some() {
            self.add(Instruction::with2(Code::Mov_r64_rm64, address, anchor));
        } else {
            self.with_word(Code::Lea_r64_m, address, data::BLANK_MARKS);
        }
        self.code.jump(check.done);

        self.code.place(trap);
        self.trap(check.site);
        self.code.jump(passed);
    }

    /// Leaves the operand's address in the address register.
    fn compare_with_arena(&mut self, check: &AccessCheck) {
        let Scratch { address, value, .. } = check.scratch;
        self.load_address(address, &check.operand);
        self.add(Instruction::with2(Code::Mov_r64_rm64, value, address));
        self.add(Instruction::with2(Code::Shr_rm64_imm8, value, ARENA_BITS));
        self.with_word(Code::Cmp_r64_rm64, value, Word::Arena.into());
    }

    /// For an address outside the arena. `passed` must follow directly.
    fn consult_cache(&mut self, check: &AccessCheck, passed: Label, trap: Label) {
        let Scratch { address, value, .. } = check.scratch;
        let cached = self.thread.cached_range(check.site);
        self.with_word(Code::Mov_r64_rm64, value, Word::Epoch.into());
        self.add(Instruction::with2(
            Code::Cmp_r64_rm64,
            value,
            own(self.thread.epoch),
        ));
        self.code.jump_if(ConditionCode::ne, trap);
        self.add(Instruction::with2(
            Code::Sub_r64_rm64,
            address,
            own(cached.begin),
        ));
        self.add(Instruction::with2(
            Code::Cmp_r64_rm64,
            address,
            own(cached.size),
        ));
        self.code.jump_if(ConditionCode::ae, trap);
        self.add(Instruction::with2(
            Code::Mov_r64_rm64,
            value,
            own(cached.marks),
        ));
        self.add(Instruction::with2(Code::Test_rm64_r64, value, value));
        self.code.jump_if(ConditionCode::e, passed);

        self.add(Instruction::with2(Code::Add_r64_rm64, address, value));
        let marks = MarksAt { check, offset: 0 };
        if check.operand.operation == Operation::Read {
            self.test_marks(marks, Word::NotRead.into());
            self.code.jump_if(ConditionCode::e, passed);
        }
        self.change_marks(marks, trap);
    }

    fn change_marks(&mut self, marks: MarksAt, refused: Label) {
        let check = marks.check;
        self.test_marks(marks, data::not_required_by(check.site));
        self.code.jump_if(ConditionCode::ne, refused);
        let value = check.scratch.value;
        let operation = check.operand.operation;
        let width = Width::of(check.operand.size(), value);
        for piece in marks.pieces(&width) {
            self.add(Instruction::with2(width.load, width.loaded, piece));
            if operation.reads() {
                self.with_word(Code::And_r64_rm64, value, Word::ShiftedByRead.into());
                self.add(Instruction::with2(Code::Shl_rm64_imm8, value, READ_SHIFT));
                self.add(Instruction::with2(width.or, width.register, piece));
            }
            if operation.writes() {
                self.with_word(Code::And_r64_rm64, value, Word::KeptByWrite.into());
                self.with_word(Code::Or_r64_rm64, value, Word::SetByWrite.into());
            }
            self.add(Instruction::with2(width.store, piece, width.register));
        }
    }

    /// Sets the zero flag if every mark has all the bits that a word lacks.
    fn test_marks(&mut self, marks: MarksAt, others: Target) {
        let value = marks.check.scratch.value;
        let width = Width::of(marks.check.operand.size(), value);
        let pieces = marks.pieces(&width);
        self.add(Instruction::with2(width.load, width.loaded, pieces[0]));
        for piece in &pieces[1..] {
            self.add(Instruction::with2(width.and, width.register, *piece));
        }
        self.with_word(Code::Or_r64_rm64, value, others);
        self.add(Instruction::with1(width.increment, width.register));
    }

    pub fn save(&mut self, scratch: Scratch) {
        for Saved { register, place } in self.saved_registers(scratch) {
            self.add(Instruction::with2(Code::Mov_rm64_r64, place, register));
        }
        if scratch.live.has_flags() {
            self.borrowing_rax(|emitter, flags| {
                emitter.add(Ok(Instruction::with(Code::Lahf)));
                emitter.add(Instruction::with1(Code::Seto_rm8, AL));
                emitter.add(Instruction::with2(Code::Mov_rm64_r64, flags, RAX));
            });
        }
    }

    pub fn restore(&mut self, scratch: Scratch) {
        if scratch.live.has_flags() {
            self.borrowing_rax(|emitter, flags| {
                emitter.add(Instruction::with2(Code::Mov_r64_rm64, RAX, flags));
                emitter.add(Instruction::with2(Code::Add_AL_imm8, AL, RESTORES_OVERFLOW));
                emitter.add(Ok(Instruction::with(Code::Sahf)));
            });
        }
        for Saved { register, place } in self.saved_registers(scratch) {
            self.add(Instruction::with2(Code::Mov_r64_rm64, register, place));
        }
    }

    fn saved_registers(&self, scratch: Scratch) -> Vec<Saved> {
        let mut saved = vec![
            Saved {
                register: scratch.address,
                place: own(self.thread.address_register),
            },
            Saved {
                register: scratch.value,
                place: own(self.thread.value_register),
            },
        ];
        saved.retain(|it| scratch.live.has(it.register));
        saved
    }

    /// `work` also gets the place for the flags.
    fn borrowing_rax(&mut self, work: impl FnOnce(&mut Self, MemoryOperand)) {
        let place = own(self.thread.rax);
        self.add(Instruction::with2(Code::Mov_rm64_r64, place, RAX));
        work(self, own(self.thread.flags));
        self.add(Instruction::with2(Code::Mov_r64_rm64, RAX, place));
    }

    fn load_address(&mut self, register: Register, operand: &Operand) {
        let memory = &operand.memory;
        let mut index = memory.index();
        if index.is_vector_register() {
            let size = memory.vsib_size() as usize;
            let place = own(self.thread.indices + (operand.position * size) as i64);
            let code = if size == size_of::<u64>() {
                Code::Mov_r64_rm64
            } else {
                Code::Movsxd_r64_rm32
            };
            self.add(Instruction::with2(code, register, place));
            index = register;
        }
        let displacement = memory.displacement();
        if memory.base() == Register::None && index == Register::None {
            self.add(Instruction::with2(
                Code::Mov_r64_imm64,
                register,
                displacement,
            ));
        } else {
            let sum = MemoryOperand::with_base_index_scale_displ_size(
                memory.base(),
                index,
                memory.scale(),
                displacement as i64,
                SHORTEST_FORM,
            );
            self.add(Instruction::with2(Code::Lea_r64_m, register, sum));
        }
    }

    pub fn with_word(&mut self, code: Code, register: Register, word: Target) {
        let instruction = Instruction::with2(code, register, relative());
        self.code.add_relative(instruction, word);
    }

    pub fn add(&mut self, instruction: Result<Instruction, iced_x86::IcedError>) {
        self.code.add(instruction);
    }
}

/// A word of the thread's own memory.
pub fn own(offset: i64) -> MemoryOperand {
    let mut operand = MemoryOperand::with_displ(offset as u64, ADDRESS_SIZE);
    operand.segment_prefix = FS;
    operand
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
        let piece =
            |offset| MemoryOperand::with_base_displ(self.check.scratch.address, start + offset);
        offsets.map(piece).collect()
    }
}
