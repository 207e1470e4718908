//! Instructions that touch only the elements which a mask selects, side by side or gathered.

use super::operand::{Operand, WIDEST_ACCESS};
use iced_x86::{Instruction, Mnemonic, OpKind, Register, UsedMemory};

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

/// The bits of its mask register that make an instruction touch one of its elements. A broadcast
/// repeats them over all lanes.
pub fn selecting_bits(instruction: &Instruction, position: usize, elements: usize) -> u64 {
    let selecting = (position..lanes(instruction, elements)).step_by(elements);
    selecting.fold(0, |bits, lane| bits | 1 << lane)
}

/// How many bits of its mask register an instruction uses.
pub fn lanes(instruction: &Instruction, elements: usize) -> usize {
    if !is_broadcast(instruction) {
        return elements;
    }
    let registers = (0..instruction.op_count()).map(|it| instruction.op_register(it));
    let vectors = registers.filter(|it| it.is_vector_register());
    let widest = vectors
        .map(Register::size)
        .max()
        .unwrap_or(WIDEST_ACCESS as usize);
    widest / instruction.memory_size().element_size()
}

#[rustfmt::skip]
fn is_broadcast(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.is_broadcast() || matches!(instruction.mnemonic(),
        Vbroadcastss | Vbroadcastsd | Vbroadcastf32x2 | Vbroadcastf32x4 | Vbroadcastf32x8
        | Vbroadcastf64x2 | Vbroadcastf64x4 | Vbroadcasti32x2 | Vbroadcasti32x4 | Vbroadcasti32x8
        | Vbroadcasti64x2 | Vbroadcasti64x4 | Vpbroadcastb | Vpbroadcastw | Vpbroadcastd
        | Vpbroadcastq)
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
