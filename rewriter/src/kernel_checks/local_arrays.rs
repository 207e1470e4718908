//! The check of an index into a local array, such as the copy of a firstprivate one.
//!
//! Unoptimised code names such an array by its exact place in the frame, and the index apart from it.

use super::controls::SiteWord;
use crate::image::liveness::Live;
use crate::image::operand::{Operand, operation};
use crate::image::{Image, LocalArray};
use crate::moving::{ADDRESS_SIZE, Output, Registers, relative};
use crate::trap::Kind;
use iced_x86::Register::{R10, R11, RBP};
use iced_x86::{Code, ConditionCode, Instruction, InstructionInfoFactory, MemoryOperand};

/// The local array that an instruction indexes, by its position among the image's.
fn indexed(image: &Image, instruction: &Instruction) -> Option<usize> {
    if instruction.memory_base() != RBP || !instruction.memory_index().is_gpr64() {
        return None;
    }
    let function = image.function_at(instruction.ip())?.span.begin;
    let offset = instruction.memory_displacement64() as i64;
    let place = |it: &LocalArray| (it.function, it.offset);
    let position = image
        .local_arrays
        .binary_search_by_key(&(function, offset), place);
    position.ok().filter(|_| image.is_unoptimised(function))
}

pub fn check(out: &mut Output, image: &Image, instruction: &Instruction) -> Option<()> {
    let array = indexed(image, instruction)?;
    let mut factory = InstructionInfoFactory::new();
    let memory = *factory.info(instruction).used_memory().first()?;
    let operand = Operand {
        memory,
        operation: operation(memory.access())?,
        position: 0,
    };
    let last = image.local_arrays[array].size.checked_sub(operand.size())?;
    let last = i32::try_from(last).ok()?;

    let scratch = Registers {
        address: R10,
        value: R11,
        live: Live::ALL,
    };
    let inside = out.code.label();
    let site = out.site(instruction, Kind::LocalOverrun { operand, array });
    let into =
        MemoryOperand::with_index_scale_displ_size(memory.index(), memory.scale(), 0, ADDRESS_SIZE);
    out.save(scratch);
    out.add(Instruction::with2(Code::Lea_r64_m, R11, into));
    out.add(Instruction::with2(Code::Cmp_rm64_imm32, R11, last));
    out.code.jump_if(ConditionCode::be, inside);
    // It is one bug, however often it happens.
    let has_no_pass = Instruction::with2(Code::Cmp_rm64_imm8, relative(), 0);
    out.code
        .add_relative(has_no_pass, SiteWord::Passes.of(site));
    out.code.jump_if(ConditionCode::ne, inside);
    out.restore(scratch);
    out.trap(site);
    out.save(scratch);
    out.code.place(inside);
    out.restore(scratch);
    Some(())
}
