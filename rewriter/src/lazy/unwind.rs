//! One unwind entry for all of a module's copies, however many are added. As for kernels, a frame in
//! a copy is a signal handler on top of the original instruction, which a table gives for each byte.
//! Only a signal or a trap ever stops a thread there.

use crate::moving::of_signal_frames;
use gimli::write::CallFrameInstruction::ValExpression;
use gimli::write::{Address, Expression, FrameDescriptionEntry};
use gimli::{X86_64, constants};
use omplens_core::span::Span;

/// `origins` is the address of a 32-bit distance from `original` for each byte of `copies`.
pub fn table(copies: Span, origins: u64, original: u64) -> Vec<u8> {
    const ENTRY_SIZE: u64 = size_of::<u32>() as u64;
    let mut origin = Expression::new();
    origin.op_breg(X86_64::RA, 0);
    origin.op_constu(copies.begin);
    origin.op(constants::DW_OP_minus);
    origin.op_constu(ENTRY_SIZE);
    origin.op(constants::DW_OP_mul);
    origin.op_plus_uconst(origins);
    origin.op_deref_size(ENTRY_SIZE as u8);
    origin.op_plus_uconst(original);
    let mut entry =
        FrameDescriptionEntry::new(Address::Constant(copies.begin), copies.len() as u32);
    entry.add_instruction(0, ValExpression(X86_64::RA, origin));
    of_signal_frames(vec![entry])
}
