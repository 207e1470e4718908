//! Tells a store of a constant, such as a flag's, from one of a computed value.

use crate::image::Image;
use crate::image::liveness::writes;
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpKind};

/// So far back a register's value is looked for.
const SEARCHED: usize = 256;

/// For the last of a function's first instructions, which only writes memory. It goes by their order
/// in the file, and follows no branch.
pub fn stores_a_constant(image: &Image, instructions: &[Instruction]) -> bool {
    let Some((store, earlier)) = instructions.split_last() else {
        return false;
    };
    if store.op_count() != 2 {
        return false;
    }
    if store.op1_kind() != OpKind::Register {
        return store.try_immediate(1).is_ok();
    }
    let register = store.op1_register().full_register();
    let mut factory = InstructionInfoFactory::new();
    let sets_it = |instruction: &&Instruction| {
        let mut used = factory.info(instruction).used_registers().iter();
        instruction.mnemonic() == Mnemonic::Call
            || used.any(|it| it.register().full_register() == register && writes(it.access()))
    };
    let source = earlier.iter().rev().take(SEARCHED).find(sets_it);
    source.is_some_and(|it| loads_a_constant(image, it))
}

fn loads_a_constant(image: &Image, instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Xor | Xorps | Xorpd | Pxor => instruction.op0_register() == instruction.op1_register(),
        Vxorps | Vxorpd | Vpxor => instruction.op1_register() == instruction.op2_register(),
        Mov | Movss | Movsd | Movaps | Movapd | Vmovss | Vmovsd | Vmovaps | Vmovapd => {
            instruction.try_immediate(1).is_ok()
                || (instruction.is_ip_rel_memory_operand()
                    && !image
                        .variables
                        .contains(instruction.ip_rel_memory_address()))
        }
        _ => false,
    }
}
