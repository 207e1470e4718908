//! Up to LLVM 18, a constructor passes a file's `requires` flags to the runtime.

use super::host::Host;
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, Register};
use object::{Architecture, Object};
use omplens_core::requires::Requirements;

const REGISTER_REQUIRES: &str = "__tgt_register_requires";
/// The instructions from a constructor's start to the import slot, at most.
const LONGEST_PATH: usize = 16;

/// `None` if the file has that call in a form that is not understood.
pub fn flags(host: &Host) -> Option<Vec<Requirements>> {
    let slots = host.slots_for(REGISTER_REQUIRES);
    let constructors = host.words(".init_array").ok()?.values;
    let mut found = Vec::new();
    if host.elf.file.architecture() == Architecture::X86_64 {
        for constructor in constructors {
            found.extend(passed_by(host, constructor, &slots));
        }
    }
    (slots.is_empty() || !found.is_empty()).then_some(found)
}

/// Follows a constructor into its first call, and gives the constant that it passes if that call
/// goes through one of `slots`.
fn passed_by(host: &Host, mut address: u64, slots: &[u64]) -> Option<Requirements> {
    let mut argument = None;
    for _ in 0..LONGEST_PATH {
        let instruction = instruction_at(host, address)?;
        address = instruction.next_ip();
        if instruction.is_call_near_indirect() || instruction.is_jmp_near_indirect() {
            let slot = instruction.ip_rel_memory_address();
            return argument.filter(|_| slots.contains(&slot));
        } else if instruction.is_call_near() || instruction.is_jmp_short_or_near() {
            address = instruction.near_branch_target();
        } else if instruction.mnemonic() == Mnemonic::Ret {
            return None;
        } else if instruction.code() == Code::Mov_r32_imm32
            && instruction.op0_register() == Register::EDI
        {
            argument = Some(Requirements(instruction.immediate32().into()));
        }
    }
    None
}

fn instruction_at(host: &Host, address: u64) -> Option<Instruction> {
    let code = host.elf.at(address)?;
    let instruction = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}
