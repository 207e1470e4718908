//! Tells a call's arguments from what earlier code has left in their registers.

use crate::image::liveness::{reads, writes};
use crate::trap::ARGUMENTS;
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory};

/// Compilers set a call's arguments right before it.
const SEARCHED: usize = 24;

/// A bit for each argument register that the code before a call sets, and then leaves unused.
pub fn prepared(before: &[Instruction]) -> u8 {
    let mut factory = InstructionInfoFactory::new();
    let mut prepared = 0;
    let mut decided = 0;
    let straight = before
        .iter()
        .rev()
        .take_while(|it| it.flow_control() == FlowControl::Next);
    for instruction in straight.take(SEARCHED) {
        let (mut read, mut written) = (0, 0);
        for used in factory.info(instruction).used_registers() {
            let register = used.register().full_register();
            if let Some(position) = ARGUMENTS.iter().position(|it| *it == register) {
                read |= u8::from(reads(used.access())) << position;
                written |= u8::from(writes(used.access())) << position;
            }
        }
        prepared |= written & !decided;
        decided |= read | written;
    }
    prepared
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::code_asm::*;

    #[test]
    fn a_pointer_that_was_only_followed_is_no_argument() {
        let mut code = CodeAssembler::new(u64::BITS).unwrap();
        code.mov(rcx, rbx).unwrap();
        code.mov(rsi, ptr(rcx)).unwrap();
        code.lea(rdi, ptr(rbx + 8)).unwrap();
        assert_eq!(prepared(code.instructions()), 0b11);
    }
}
