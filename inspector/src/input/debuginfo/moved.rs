//! An optimiser takes the line from a load that it moves. The code that uses the value keeps its own.

use crate::input::elf::Elf;
use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, OpAccess, Register};

const SEARCHED: usize = 32;

/// The first instruction that reads what the load at an address has put in a register. Code that is
/// only run under a condition is passed over.
pub fn user_of_load(elf: &Elf, address: u64) -> Option<u64> {
    let at = |address| {
        Some(Decoder::with_ip(u64::BITS, elf.at(address)?, address, DecoderOptions::NONE).decode())
    };
    let load = at(address)?;
    let value = Some(load.op0_register().full_register()).filter(|it| *it != Register::None)?;
    let mut factory = InstructionInfoFactory::new();
    let mut next = load.next_ip();
    for _ in 0..SEARCHED {
        let instruction = at(next)?;
        let mut used = factory.info(&instruction).used_registers().iter();
        if let Some(first) = used.find(|it| it.register().full_register() == value) {
            return (first.access() != OpAccess::Write).then_some(next);
        }
        next = match instruction.flow_control() {
            FlowControl::Next => instruction.next_ip(),
            FlowControl::ConditionalBranch => {
                instruction.near_branch_target().max(instruction.next_ip())
            }
            _ => return None,
        };
    }
    None
}
