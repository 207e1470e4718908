//! Finds the functions that neither a symbol nor an unwind table names, as in a stripped image.
//!
//! Compilers for x86-64 put no data among instructions, so the code between known functions can be
//! decoded from its start. A function begins wherever a call leads or an address is taken. One that
//! only a tail call reaches stays part of the function before it, which does no harm.

use crate::image::{Function, Image};
use iced_x86::{Instruction, Mnemonic, OpKind};
use omplens_core::span::{self, Span};
use rustc_hash::FxHashSet;

impl Image {
    /// `sections` hold the compiler's own code, and not the linker's stubs.
    pub fn discover_functions(&mut self, sections: &[Span], name: impl Fn(u64) -> String) {
        let known = Vec::from_iter(self.functions.iter().map(|it| it.span));
        let mut gaps = Vec::new();
        for section in sections {
            gaps.extend(span::gaps(*section, known.clone()));
        }

        let starts = self.possible_starts(known.iter().chain(&gaps));
        for gap in gaps {
            for span in self.functions_in(gap, &starts) {
                self.functions.push(Function {
                    name: name(span.begin),
                    span,
                    is_kernel: false,
                });
            }
        }
        self.functions.sort_by_key(|it| it.span.begin);
    }

    fn instructions_in(&self, span: Span) -> impl Iterator<Item = Instruction> {
        let instructions = self.decoder_at(span.begin).into_iter();
        instructions.take_while(move |it| it.next_ip() <= span.end)
    }

    fn possible_starts<'a>(&self, code: impl Iterator<Item = &'a Span>) -> FxHashSet<u64> {
        let mut starts = FxHashSet::from_iter(self.pointers.iter().copied());
        for instruction in code.flat_map(|span| self.instructions_in(*span)) {
            let is_jump =
                instruction.op0_kind() == OpKind::NearBranch64 && !instruction.is_call_near();
            if !is_jump {
                // The large code model takes an instruction's own address to find its data.
                let addresses = self.addresses_in(&instruction).into_iter();
                starts.extend(addresses.filter(|it| *it != instruction.ip()));
            }
        }
        starts
    }

    /// Without the padding between them.
    fn functions_in(&self, gap: Span, starts: &FxHashSet<u64>) -> Vec<Span> {
        let mut functions: Vec<Span> = Vec::new();
        for instruction in self.instructions_in(gap) {
            let is_start = starts.contains(&instruction.ip());
            if !is_start && is_padding(&instruction) {
                continue;
            }
            match functions.last_mut() {
                Some(current) if !is_start => current.end = instruction.next_ip(),
                _ => functions.push(Span::between(instruction.ip(), instruction.next_ip())),
            }
        }
        functions
    }
}

pub fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::code_asm::*;

    #[test]
    fn a_function_begins_where_a_call_or_a_taken_address_leads() {
        let mut image = Image::of_one_kernel(|a| {
            let [mut called, mut taken, mut skip] = [(); 3].map(|()| a.create_label());
            a.call(called)?;
            a.lea(rdx, ptr(taken))?;
            a.ret()?;
            a.nop()?;
            a.set_label(&mut called)?;
            a.je(skip)?;
            a.ret()?;
            a.set_label(&mut skip)?;
            a.ret()?;
            a.int3()?;
            a.set_label(&mut taken)
        });
        image.functions[0].span = Span::sized(Image::TEST_ADDRESS, 13);
        image.discover_functions(&[image.code_span()], |_| String::new());

        let extent = |it: &Function| (it.span.begin - Image::TEST_ADDRESS, it.span.len());
        let found = Vec::from_iter(image.functions.iter().map(extent));
        assert_eq!(found, [(0, 13), (14, 4), (19, 1)]);
    }
}
