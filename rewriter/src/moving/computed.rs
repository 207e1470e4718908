//! Calls and jumps whose destination is known only at run time, as with a jump table.

use super::assembler::{Label, Target};
use super::output::{ADDRESS_SIZE, Output, Word, own};
use super::spill::Registers;
use crate::image::liveness::Live;
use iced_x86::Register::{self, FS, GS, R10, R11};
use iced_x86::{Code, ConditionCode, Instruction, MemoryOperand};

/// The check of a computed call or jump.
pub struct BranchCheck {
    pub site: usize,
    leaves: Label,
    done: Label,
}

impl Output {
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
        let scratch = Registers {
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
        self.add(Instruction::with2(Code::Test_rm64_r64, R10, R10));
        self.code.jump_if(ConditionCode::e, check.leaves);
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
}
