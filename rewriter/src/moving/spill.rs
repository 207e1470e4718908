//! Saves the registers and flags that added code needs, in the thread's own memory. So the stack
//! pointer moves only for a trap.

use super::output::{Output, own};
use crate::image::liveness::Live;
use iced_x86::Register::{self, AL, RAX};
use iced_x86::{Code, Instruction, MemoryOperand};

/// Adding this to the saved overflow flag, 0 or 1, overflows only for 1.
pub const RESTORES_OVERFLOW: i32 = i8::MAX as i32;

/// The two that a piece of added code may use.
#[derive(Clone, Copy)]
pub struct Registers {
    pub address: Register,
    pub value: Register,
    /// What the original code still needs there.
    pub live: Live,
}

struct Saved {
    register: Register,
    place: MemoryOperand,
}

impl Output {
    pub fn save(&mut self, scratch: Registers) {
        for Saved { register, place } in self.saved_registers(scratch) {
            self.add(Instruction::with2(Code::Mov_rm64_r64, place, register));
        }
        if scratch.live.has_flags() {
            self.borrowing_rax(|out, flags| {
                out.add(Ok(Instruction::with(Code::Lahf)));
                out.add(Instruction::with1(Code::Seto_rm8, AL));
                out.add(Instruction::with2(Code::Mov_rm64_r64, flags, RAX));
            });
        }
    }

    pub fn restore(&mut self, scratch: Registers) {
        if scratch.live.has_flags() {
            self.borrowing_rax(|out, flags| {
                out.add(Instruction::with2(Code::Mov_r64_rm64, RAX, flags));
                out.add(Instruction::with2(Code::Add_AL_imm8, AL, RESTORES_OVERFLOW));
                out.add(Ok(Instruction::with(Code::Sahf)));
            });
        }
        for Saved { register, place } in self.saved_registers(scratch) {
            self.add(Instruction::with2(Code::Mov_r64_rm64, register, place));
        }
    }

    fn saved_registers(&self, scratch: Registers) -> Vec<Saved> {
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
}
