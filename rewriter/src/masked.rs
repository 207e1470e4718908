//! Instructions that touch only the elements which a mask selects, side by side or gathered.
//!
//! The mask and the indices are put in the thread's own memory. Each element then gets an ordinary
//! check, behind a test of its part of the mask.

use crate::checks::{AccessCheck, Emitter, own};
use crate::plan::Scratch;
use crate::site::Operand;
use iced_x86::{Code, ConditionCode, Instruction, Mnemonic, OpKind, Register, UsedMemory};

const BITS_A_BYTE: usize = u8::BITS as usize;
const TOP_BIT: u32 = 0x80;
/// Wider masks need instructions that only the processors with such masks have.
const WIDEST_BASIC_MASK: usize = 16;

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
fn has_vector_mask(instruction: &Instruction) -> bool {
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

impl Emitter {
    /// The sites of `elements` are numbered from `first_site`.
    pub fn masked_access(
        &mut self,
        first_site: usize,
        instruction: &Instruction,
        elements: &[Operand],
        scratch: Scratch,
    ) -> Vec<AccessCheck> {
        self.save(scratch);
        self.save_mask(instruction, elements.len());
        if instruction.is_vsib() {
            self.save_vector(instruction.memory_index(), self.thread.indices);
        }
        let mut checks = Vec::new();
        for (site, element) in (first_site..).zip(elements) {
            let skipped = self.code.label();
            self.test_mask(instruction, element);
            self.code.jump_if(ConditionCode::e, skipped);
            checks.push(self.unsaved_access(site, *element, scratch));
            self.code.place(skipped);
        }
        self.restore(scratch);
        checks
    }

    fn save_mask(&mut self, instruction: &Instruction, count: usize) {
        if instruction.has_op_mask() {
            let code = match count {
                ..=WIDEST_BASIC_MASK => Code::VEX_Kmovw_m16_kr,
                _ => Code::VEX_Kmovq_m64_kr,
            };
            let save = Instruction::with2(code, own(self.thread.mask), instruction.op_mask());
            self.code.add(save);
        } else if has_vector_mask(instruction) {
            self.save_vector(instruction.op1_register(), self.thread.mask);
        } else {
            self.save_vector(instruction.op2_register(), self.thread.mask);
        }
    }

    fn save_vector(&mut self, register: Register, place: i64) {
        const LOW_REGISTERS: usize = 16;
        let save = if register.is_zmm() || register.number() >= LOW_REGISTERS {
            Instruction::with2(
                Code::EVEX_Vmovups_zmmm512_k1z_zmm,
                own(place),
                register.full_register(),
            )
        } else if register.is_ymm() {
            Instruction::with2(Code::VEX_Vmovups_ymmm256_ymm, own(place), register)
        } else {
            Instruction::with2(Code::VEX_Vmovups_xmmm128_xmm, own(place), register)
        };
        self.code.add(save);
    }

    /// Sets the zero flag unless the element is selected.
    fn test_mask(&mut self, instruction: &Instruction, element: &Operand) {
        let position = element.position;
        let mut byte = (position + 1) * element.size() as usize - 1;
        let mut bit = TOP_BIT;
        if instruction.has_op_mask() {
            byte = position / BITS_A_BYTE;
            bit = 1 << (position % BITS_A_BYTE);
        }
        let place = own(self.thread.mask + byte as i64);
        self.code
            .add(Instruction::with2(Code::Test_rm8_imm8, place, bit));
    }
}
