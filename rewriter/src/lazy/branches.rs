//! The copies of calls and of computed jumps.

use super::copy::{Word, Writer};
use super::site::{CALLED, Callee, Site};
use crate::moving::{Target, own, relative};
use crate::trap::{self, RED_ZONE};
use iced_x86::Register::{AL, RAX, RCX, RSP};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand, OpKind, Register};

const WORD: i64 = size_of::<u64>() as i64;
const UNDEFINED: [u8; 2] = [0x0f, 0x0b];

fn on_stack(offset: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ(RSP, offset)
}

impl Writer<'_> {
    /// Does what a call does, with the original's return address. The processor is told of a call,
    /// so it mispredicts only the return from this one.
    pub(super) fn imitate_call(&mut self, call: &Instruction, target: Option<Target>) {
        let (constant, rest) = (self.code.label(), self.code.label());
        self.code.call(rest);
        self.code.place(constant);
        self.code.add_bytes(&call.next_ip().to_le_bytes());
        self.code.place(rest);
        let push = Instruction::with1(Code::Push_rm64, relative());
        self.code.add_relative(push, constant.into());
        self.code
            .add(Instruction::with1(Code::Pop_rm64, on_stack(0)));
        match target {
            Some(target) => self.code.jump(target),
            None => self.with_operand_of(call, Code::Jmp_rm64, None, WORD),
        }
    }

    /// Before a call through a pointer, where the flags and the red zone are dead.
    pub fn glance_if_it_leaves(&mut self, call: &Instruction, prepared: u8) {
        // A call for the address of a thread-local variable has this form, and must keep more
        // registers than a glance does.
        if call.memory_base() == RAX && call.memory_displacement64() == 0 {
            return;
        }
        let stays = self.code.label();
        let called = own(CALLED.with(trap::thread_offset));
        self.push(RAX);
        self.with_operand_of(call, Code::Mov_r64_rm64, Some(RAX), WORD);
        self.code
            .add(Instruction::with2(Code::Mov_rm64_r64, called, RAX));
        self.compare_with_code(RAX);
        self.pop(RAX);
        self.code.jump_if(ConditionCode::b, stays);
        let callee = Callee::Address(0);
        self.glance(Site::Call { callee, prepared });
        self.code.place(stays);
    }

    /// Turns an address into its offset in the module's code, and compares that with the length.
    fn compare_with_code(&mut self, address: Register) {
        self.with_word(Code::Sub_r64_rm64, address, Word::CodeAddress);
        let length = self.image.code.len() as i32;
        self.code
            .add(Instruction::with2(Code::Cmp_rm64_imm32, address, length));
    }

    /// It leaves by a return, which takes the target off the stack and restores the stack pointer in
    /// one step. So a signal can come at any time.
    pub(super) fn computed_jump(&mut self, jump: &Instruction) {
        const SAVED: i64 = 2 * WORD;
        let [again, rest, leave, unknown] = [(); 4].map(|()| self.code.label());
        self.code.place(again);
        self.move_stack(-RED_ZONE);
        self.code.call(rest);
        self.code.add_bytes(&UNDEFINED);
        self.code.place(rest);
        self.push(RCX);
        self.push(RAX);
        self.with_operand_of(jump, Code::Mov_r64_rm64, Some(RCX), RED_ZONE + WORD + SAVED);
        self.code
            .add(Instruction::with2(Code::Mov_rm64_r64, on_stack(SAVED), RCX));
        self.save_flags();

        self.compare_with_code(RCX);
        self.code.jump_if(ConditionCode::ae, leave);
        self.code.add(Instruction::with2(
            Code::Shl_rm64_imm8,
            RCX,
            size_of::<i32>().ilog2(),
        ));
        self.with_word(Code::Add_r64_rm64, RCX, Word::Distances);
        let entry = MemoryOperand::with_base(RCX);
        self.code
            .add(Instruction::with2(Code::Movsxd_r64_rm32, RCX, entry));
        self.code
            .add(Instruction::with2(Code::Test_rm64_r64, RCX, RCX));
        self.code.jump_if(ConditionCode::e, unknown);
        self.code.add(Instruction::with1(Code::Dec_rm64, RCX));
        self.code
            .add(Instruction::with2(Code::Add_rm64_r64, on_stack(SAVED), RCX));

        self.code.place(leave);
        self.restore_flags();
        self.pop(RAX);
        self.pop(RCX);
        self.code
            .add(Instruction::with1(Code::Retnq_imm16, RED_ZONE as u32));

        self.code.place(unknown);
        self.restore_flags();
        self.pop(RAX);
        self.pop(RCX);
        self.move_stack(RED_ZONE + WORD);
        self.trap(Site::Jump(self.offset_of(jump)));
        self.code.jump(again);
    }

    /// Adds an instruction whose last operand is that of an indirect branch, when the stack pointer
    /// is lower by `depth`.
    fn with_operand_of(
        &mut self,
        branch: &Instruction,
        code: Code,
        first: Option<Register>,
        depth: i64,
    ) {
        if branch.op0_kind() == OpKind::Register {
            self.code.add(match first {
                Some(first) => Instruction::with2(code, first, branch.op0_register()),
                None => Instruction::with1(code, branch.op0_register()),
            });
            return;
        }
        let with = |memory: MemoryOperand| match first {
            Some(first) => Instruction::with2(code, first, memory),
            None => Instruction::with1(code, memory),
        };
        if branch.is_ip_rel_memory_operand() {
            let target = Target::Address(branch.ip_rel_memory_address());
            self.code.add_relative(with(relative()), target);
            return;
        }
        let shift = if branch.memory_base() == RSP {
            depth
        } else {
            0
        };
        self.code.add(with(MemoryOperand::new(
            branch.memory_base(),
            branch.memory_index(),
            branch.memory_index_scale(),
            branch.memory_displacement64() as i64 + shift,
            u64::BITS / u8::BITS,
            false,
            branch.segment_prefix(),
        )));
    }

    /// Into `rax`, which is far quicker than `pushf`.
    pub fn save_flags(&mut self) {
        self.code.add(Ok(Instruction::with(Code::Lahf)));
        self.code.add(Instruction::with1(Code::Seto_rm8, AL));
    }

    pub fn restore_flags(&mut self) {
        // This overflows exactly if the overflow flag was set.
        self.code.add(Instruction::with2(
            Code::Add_AL_imm8,
            AL,
            i32::from(i8::MAX),
        ));
        self.code.add(Ok(Instruction::with(Code::Sahf)));
    }

    pub fn move_stack(&mut self, distance: i64) {
        self.code
            .add(Instruction::with2(Code::Lea_r64_m, RSP, on_stack(distance)));
    }

    pub fn push(&mut self, register: Register) {
        self.code.add(Instruction::with1(Code::Push_r64, register));
    }

    pub fn pop(&mut self, register: Register) {
        self.code.add(Instruction::with1(Code::Pop_r64, register));
    }
}
