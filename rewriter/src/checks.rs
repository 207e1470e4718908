//! The instructions that are put in front of the original ones.
//!
//! They keep to two registers, and save those in the thread's own memory, so the stack pointer
//! moves only for a trap. What is rarely run comes after the function's end.

use crate::assembler::{Assembler, Label, Target, relative};
use crate::data::{self, Word};
use crate::liveness::Live;
use crate::site::Operand;
use crate::trap::{self, Offsets};
use crate::{ARENA_BITS, MARK_SKEW};
use iced_x86::Register::{self, *};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand};
use omplens_core::marks::READ_SHIFT;
use omplens_core::trace::Operation;

/// `rax` is missing, because saving the flags needs it.
const CANDIDATES: [Register; 13] = [
    R11, R10, R9, R8, RDI, RSI, RDX, RCX, RBX, R12, R13, R14, R15,
];
const ADDRESS_SIZE: u32 = 8;
/// Adding this to the saved overflow flag, 0 or 1, overflows only for 1.
const RESTORES_OVERFLOW: i32 = i8::MAX as i32;

/// The two registers of a check.
#[derive(Clone, Copy)]
struct Scratch {
    address: Register,
    value: Register,
    live: Live,
}

impl Scratch {
    fn beside(operand: &Operand, live: Live) -> Self {
        let mut free = CANDIDATES.to_vec();
        free.retain(|it| *it != operand.memory.base() && *it != operand.memory.index());
        free.sort_by_key(|it| live.has(*it));
        Self {
            address: free[0],
            value: free[1],
            live,
        }
    }
}

/// The forms of each instruction for the widest pieces that an operand divides into.
struct Width {
    bytes: u64,
    register: Register,
    load: Code,
    loaded: Register,
    and: Code,
    test: Code,
    store: Code,
    or_into: Code,
}

impl Width {
    fn of(size: u64, full: Register) -> Self {
        let number = full.number() as u32;
        // The high bytes of the first four registers come between the low ones.
        let low_byte = if number < 4 {
            AL + number
        } else {
            SPL + (number - 4)
        };
        match size.trailing_zeros() {
            0 => Self {
                bytes: 1,
                register: low_byte,
                load: Code::Movzx_r32_rm8,
                loaded: EAX + number,
                and: Code::And_r8_rm8,
                test: Code::Test_rm8_r8,
                store: Code::Mov_rm8_r8,
                or_into: Code::Or_rm8_r8,
            },
            1 => Self {
                bytes: 2,
                register: AX + number,
                load: Code::Movzx_r32_rm16,
                loaded: EAX + number,
                and: Code::And_r16_rm16,
                test: Code::Test_rm16_r16,
                store: Code::Mov_rm16_r16,
                or_into: Code::Or_rm16_r16,
            },
            2 => Self {
                bytes: 4,
                register: EAX + number,
                load: Code::Mov_r32_rm32,
                loaded: EAX + number,
                and: Code::And_r32_rm32,
                test: Code::Test_rm32_r32,
                store: Code::Mov_rm32_r32,
                or_into: Code::Or_rm32_r32,
            },
            _ => Self {
                bytes: 8,
                register: full,
                load: Code::Mov_r64_rm64,
                loaded: full,
                and: Code::And_r64_rm64,
                test: Code::Test_rm64_r64,
                store: Code::Mov_rm64_r64,
                or_into: Code::Or_rm64_r64,
            },
        }
    }
}

/// The check of one operand.
pub struct AccessCheck {
    site: usize,
    operand: Operand,
    scratch: Scratch,
    /// The address is not in the arena.
    outside: Label,
    /// The address register leads to the marks.
    marks_found: Label,
    first_read: Label,
    trap: Label,
    done: Label,
}

/// The check of a computed call or jump.
pub struct BranchCheck {
    site: usize,
    leaves: Label,
    done: Label,
}

pub struct Emitter {
    pub code: Assembler,
    thread: Offsets,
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

    pub fn access(
        &mut self,
        site: usize,
        instruction: &Instruction,
        operand: Operand,
        live: Live,
    ) -> AccessCheck {
        let check = AccessCheck {
            site,
            operand,
            scratch: Scratch::beside(&operand, live),
            outside: self.code.label(),
            marks_found: self.code.label(),
            first_read: self.code.label(),
            trap: self.code.label(),
            done: self.code.label(),
        };
        let Scratch { address, value, .. } = check.scratch;
        self.save(check.scratch);
        self.with_operand(Code::Lea_r64_m, address, instruction);
        self.add(Instruction::with2(Code::Mov_r64_rm64, value, address));
        self.add(Instruction::with2(Code::Shr_rm64_imm8, value, ARENA_BITS));
        self.with_word(Code::Cmp_r64_rm64, value, Word::Arena.into());
        self.code.jump_if(ConditionCode::ne, check.outside);
        self.add(Instruction::with2(Code::Bts_rm64_imm8, address, ARENA_BITS));

        self.code.place(check.marks_found);
        if operand.operation == Operation::Read {
            // Threads that read the same bytes must not all write their marks.
            self.require(&check, Word::Read.into(), check.first_read);
        } else {
            self.change_marks(&check);
        }
        self.code.place(check.done);
        self.restore(check.scratch);
        check
    }

    pub fn rest_of_access(&mut self, check: &AccessCheck) {
        if check.operand.operation == Operation::Read {
            self.code.place(check.first_read);
            self.change_marks(check);
            self.code.jump(check.done);
        }

        let Scratch { address, value, .. } = check.scratch;
        let cached = self.thread.cached_range(check.site);
        self.code.place(check.outside);
        self.with_word(Code::Mov_r64_rm64, value, Word::Epoch.into());
        self.add(Instruction::with2(
            Code::Cmp_r64_rm64,
            value,
            own(self.thread.epoch),
        ));
        self.code.jump_if(ConditionCode::ne, check.trap);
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
        self.code.jump_if(ConditionCode::ae, check.trap);
        self.add(Instruction::with2(
            Code::Mov_r64_rm64,
            value,
            own(cached.marks),
        ));
        self.add(Instruction::with2(Code::Test_rm64_r64, value, value));
        self.code.jump_if(ConditionCode::e, check.done);
        self.add(Instruction::with2(Code::Add_r64_rm64, address, value));
        self.code.jump(check.marks_found);

        self.code.place(check.trap);
        self.trap(check.site);
        self.code.jump(check.done);
    }

    /// Replaces a computed call or jump with one that leads into the copy.
    pub fn computed_branch(
        &mut self,
        site: usize,
        branch: &Instruction,
        code_size: usize,
    ) -> BranchCheck {
        let check = BranchCheck {
            site,
            leaves: self.code.label(),
            done: self.code.label(),
        };
        // These two carry no arguments, which a trap may want to see.
        let scratch = Scratch {
            address: R11,
            value: R10,
            live: Live::ALL,
        };
        let destination = own(self.thread.destination);
        self.save(scratch);
        if branch.op0_register() == Register::None {
            self.with_operand(Code::Mov_r64_rm64, R11, branch);
        } else {
            self.add(Instruction::with2(
                Code::Mov_r64_rm64,
                R11,
                branch.op0_register(),
            ));
        }
        self.add(Instruction::with2(Code::Mov_rm64_r64, destination, R11));
        self.with_word(Code::Sub_r64_rm64, R11, Word::CodeAddress.into());
        self.add(Instruction::with2(
            Code::Cmp_rm64_imm32,
            R11,
            code_size as i32,
        ));
        self.code.jump_if(ConditionCode::ae, check.leaves);
        self.with_word(Code::Lea_r64_m, R10, Target::Distances);
        let distance = MemoryOperand::with_base_index_scale(R10, R11, size_of::<i32>() as u32);
        self.add(Instruction::with2(Code::Movsxd_r64_rm32, R10, distance));
        self.add(Instruction::with2(Code::Add_rm64_r64, destination, R10));
        self.code.place(check.done);
        self.restore(scratch);
        self.add(Instruction::with1(branch.code(), destination));
        check
    }

    pub fn rest_of_branch(&mut self, check: &BranchCheck) {
        self.code.place(check.leaves);
        self.trap(check.site);
        self.code.jump(check.done);
    }

    fn change_marks(&mut self, check: &AccessCheck) {
        self.require(check, data::required_by(check.site), check.trap);
        let value = check.scratch.value;
        let width = Width::of(check.operand.size(), value);
        for piece in pieces(check, &width) {
            if check.operand.operation.reads() {
                self.add(Instruction::with2(width.load, width.loaded, piece));
                self.with_word(Code::And_r64_rm64, value, Word::ShiftedByRead.into());
                self.add(Instruction::with2(Code::Shl_rm64_imm8, value, READ_SHIFT));
                self.add(Instruction::with2(width.or_into, piece, width.register));
            }
            if check.operand.operation.writes() {
                self.add(Instruction::with2(width.load, width.loaded, piece));
                self.with_word(Code::And_r64_rm64, value, Word::KeptByWrite.into());
                self.with_word(Code::Or_r64_rm64, value, Word::SetByWrite.into());
                self.add(Instruction::with2(width.store, piece, width.register));
            }
        }
    }

    /// Jumps unless every mark has all the bits of a word.
    fn require(&mut self, check: &AccessCheck, bits: Target, otherwise: Label) {
        let value = check.scratch.value;
        let width = Width::of(check.operand.size(), value);
        let pieces = pieces(check, &width);
        self.add(Instruction::with2(width.load, width.loaded, pieces[0]));
        for piece in &pieces[1..] {
            self.add(Instruction::with2(width.and, width.register, *piece));
        }
        self.add(Instruction::with1(Code::Not_rm64, value));
        let test = Instruction::with2(width.test, relative(), width.register);
        self.code.add_relative(test, bits);
        self.code.jump_if(ConditionCode::ne, otherwise);
    }

    fn save(&mut self, scratch: Scratch) {
        for (register, place) in self.saved_registers(scratch) {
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

    fn restore(&mut self, scratch: Scratch) {
        if scratch.live.has_flags() {
            self.borrowing_rax(|emitter, flags| {
                emitter.add(Instruction::with2(Code::Mov_r64_rm64, RAX, flags));
                emitter.add(Instruction::with2(Code::Add_AL_imm8, AL, RESTORES_OVERFLOW));
                emitter.add(Ok(Instruction::with(Code::Sahf)));
            });
        }
        for (register, place) in self.saved_registers(scratch) {
            self.add(Instruction::with2(Code::Mov_r64_rm64, register, place));
        }
    }

    fn saved_registers(&self, scratch: Scratch) -> Vec<(Register, MemoryOperand)> {
        let mut saved = vec![
            (scratch.address, own(self.thread.address_register)),
            (scratch.value, own(self.thread.value_register)),
        ];
        saved.retain(|(register, _)| scratch.live.has(*register));
        saved
    }

    /// `work` also gets the place for the flags.
    fn borrowing_rax(&mut self, work: impl FnOnce(&mut Self, MemoryOperand)) {
        let place = own(self.thread.rax);
        self.add(Instruction::with2(Code::Mov_rm64_r64, place, RAX));
        work(self, own(self.thread.flags));
        self.add(Instruction::with2(Code::Mov_r64_rm64, RAX, place));
    }

    /// An instruction with the memory operand of an original one.
    fn with_operand(&mut self, code: Code, register: Register, original: &Instruction) {
        if original.is_ip_rel_memory_operand() {
            let target = Target::Address(original.ip_rel_memory_address());
            self.with_word(code, register, target);
            return;
        }
        let mut operand = MemoryOperand::with_base_index_scale_displ_size(
            original.memory_base(),
            original.memory_index(),
            original.memory_index_scale(),
            original.memory_displacement64() as i64,
            ADDRESS_SIZE,
        );
        if matches!(original.segment_prefix(), FS | GS) {
            operand.segment_prefix = original.segment_prefix();
        }
        self.add(Instruction::with2(code, register, operand));
    }

    fn with_word(&mut self, code: Code, register: Register, word: Target) {
        let instruction = Instruction::with2(code, register, relative());
        self.code.add_relative(instruction, word);
    }

    fn add(&mut self, instruction: Result<Instruction, iced_x86::IcedError>) {
        self.code.add(instruction);
    }
}

/// A word of the thread's own memory.
fn own(offset: i64) -> MemoryOperand {
    let mut operand = MemoryOperand::with_displ(offset as u64, ADDRESS_SIZE);
    operand.segment_prefix = FS;
    operand
}

fn pieces(check: &AccessCheck, width: &Width) -> Vec<MemoryOperand> {
    let offsets = (0..check.operand.size()).step_by(width.bytes as usize);
    let piece =
        |offset| MemoryOperand::with_base_displ(check.scratch.address, (MARK_SKEW + offset) as i64);
    offsets.map(piece).collect()
}
