//! Instructions that touch only the elements which a mask selects, side by side or gathered.

use super::operand::Operand;
use iced_x86::{Instruction, Mnemonic, OpKind, UsedMemory};

pub fn is_masked(instruction: &Instruction) -> bool {
    instruction.has_op_mask() || instruction.is_vsib() || has_vector_mask(instruction)
}

/// Where its elements lie depends on the whole mask, which no check follows.
pub fn is_packing(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let compresses = [
        Vcompresspd,
        Vcompressps,
        Vpcompressb,
        Vpcompressw,
        Vpcompressd,
        Vpcompressq,
    ];
    let expands = [
        Vexpandpd, Vexpandps, Vpexpandb, Vpexpandw, Vpexpandd, Vpexpandq,
    ];
    let mnemonic = instruction.mnemonic();
    (compresses.contains(&mnemonic) || expands.contains(&mnemonic))
        && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Its second operand selects elements by their top bits.
pub fn has_vector_mask(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq
    )
}

/// An operand for each element.
pub fn elements(instruction: &Instruction, whole: &Operand) -> Vec<Operand> {
    let memory = &whole.memory;
    let size = memory.memory_size().element_size() as u64;
    let stride = if instruction.is_vsib() { 0 } else { size };
    let element = |position: usize| Operand {
        memory: UsedMemory::new2(
            memory.segment(),
            memory.base(),
            memory.index(),
            memory.scale(),
            memory.displacement().wrapping_add(position as u64 * stride),
            memory.memory_size().element_type(),
            memory.access(),
            memory.address_size(),
            memory.vsib_size(),
        ),
        operation: whole.operation,
        position,
    };
    (0..element_count(instruction, memory))
        .map(element)
        .collect()
}

fn element_count(instruction: &Instruction, memory: &UsedMemory) -> usize {
    if !instruction.is_vsib() {
        return memory.memory_size().element_count();
    }
    let data = match instruction.op0_kind() {
        OpKind::Register => instruction.op0_register(),
        _ => instruction.op1_register(),
    };
    let indices = memory.index().size() / memory.vsib_size() as usize;
    indices.min(data.size() / memory.memory_size().element_size())
}
