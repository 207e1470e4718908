//! The checks of an instruction with a mask.
//!
//! The mask and the indices are put in the thread's own memory. Each element then gets an ordinary
//! check, behind a test of its part of the mask.

use super::marks::{AccessCheck, Emitter};
use super::plan::Scratch;
use crate::image::masks::{self, has_vector_mask};
use crate::image::operand::Operand;
use crate::moving::own;
use iced_x86::{Code, ConditionCode, Instruction, Register};

const TOP_BIT: u32 = 0x80;
/// Wider masks need instructions that only the processors with such masks have.
const WIDEST_BASIC_MASK: usize = 16;

impl Emitter<'_> {
    /// The sites of `elements` are numbered from `first_site`.
    pub fn masked_access(
        &mut self,
        first_site: usize,
        instruction: &Instruction,
        elements: &[Operand],
        scratch: Scratch,
    ) -> Vec<AccessCheck> {
        self.out.save(scratch.registers);
        self.save_mask(instruction, masks::lanes(instruction, elements.len()));
        if instruction.is_vsib() {
            self.save_vector(instruction.memory_index(), self.out.thread.indices);
        }
        let mut checks = Vec::new();
        for (site, element) in (first_site..).zip(elements) {
            let skipped = self.out.code.label();
            if instruction.has_op_mask() {
                let bits = masks::selecting_bits(instruction, element.position, elements.len());
                self.test_mask_register(bits, scratch.registers.value);
            } else {
                self.test_vector_mask(element);
            }
            self.out.code.jump_if(ConditionCode::e, skipped);
            checks.push(self.unsaved_access(site, *element, scratch));
            self.out.code.place(skipped);
        }
        self.out.restore(scratch.registers);
        checks
    }

    fn save_mask(&mut self, instruction: &Instruction, count: usize) {
        if instruction.has_op_mask() {
            let code = match count {
                ..=WIDEST_BASIC_MASK => Code::VEX_Kmovw_m16_kr,
                _ => Code::VEX_Kmovq_m64_kr,
            };
            let save = Instruction::with2(code, own(self.out.thread.mask), instruction.op_mask());
            self.out.code.add(save);
        } else if has_vector_mask(instruction) {
            self.save_vector(instruction.op1_register(), self.out.thread.mask);
        } else {
            self.save_vector(instruction.op2_register(), self.out.thread.mask);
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
        self.out.code.add(save);
    }

    /// Sets the zero flag unless it had one of these bits.
    fn test_mask_register(&mut self, bits: u64, scratch: Register) {
        let mask = own(self.out.thread.mask);
        self.out
            .add(Instruction::with2(Code::Mov_r64_imm64, scratch, bits));
        self.out
            .add(Instruction::with2(Code::Test_rm64_r64, mask, scratch));
    }

    /// Sets the zero flag unless the element is selected.
    fn test_vector_mask(&mut self, element: &Operand) {
        let byte = (element.position + 1) * element.size() as usize - 1;
        let place = own(self.out.thread.mask + byte as i64);
        self.out
            .add(Instruction::with2(Code::Test_rm8_imm8, place, TOP_BIT));
    }
}
