//! Tells from which fixed address an operand's own is computed, on every path through its function.
//!
//! It follows registers only, so it knows nothing of a pointer that is passed or stored.

use super::Image;
use super::liveness::writes;
use super::program::Decoded;
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

/// For each general register: the address that it is counted from.
type Origins = [Option<u64>; 16];

fn of(origins: &Origins, register: Register) -> Option<u64> {
    register.is_gpr64().then(|| origins[register.number()])?
}

/// A sum has an origin if exactly one of its terms has.
fn of_sum(origins: &Origins, [left, right]: [Register; 2]) -> Option<u64> {
    of(origins, left).xor(of(origins, right))
}

fn of_operand(origins: &Origins, instruction: &Instruction) -> Option<u64> {
    let is_scaled = instruction.memory_index_scale() > 1;
    let index = if is_scaled {
        Register::None
    } else {
        instruction.memory_index()
    };
    of_sum(origins, [instruction.memory_base(), index])
}

fn after(
    mut origins: Origins,
    instruction: &Instruction,
    factory: &mut InstructionInfoFactory,
) -> Origins {
    let (target, source) = (instruction.op0_register(), instruction.op1_register());
    let result = match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
            Some(instruction.ip_rel_memory_address())
        }
        Mnemonic::Lea => of_operand(&origins, instruction),
        Mnemonic::Mov => of(&origins, source),
        Mnemonic::Add => of_sum(&origins, [target, source]),
        Mnemonic::Sub if of(&origins, source).is_none() => of(&origins, target),
        Mnemonic::Inc | Mnemonic::Dec => of(&origins, target),
        _ => None,
    };
    for used in factory.info(instruction).used_registers() {
        if writes(used.access()) && used.register().is_gpr() {
            origins[used.register().full_register().number()] = None;
        }
    }
    if instruction.mnemonic() == Mnemonic::Call {
        use Register::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
        for register in [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11] {
            origins[register.number()] = None;
        }
    }
    if result.is_some() && target.is_gpr64() {
        origins[target.number()] = result;
    }
    origins
}

impl Image {
    /// For each instruction of the function at an address that has such an operand.
    pub fn operand_origins(&self, address: u64) -> FxHashMap<u64, u64> {
        let Some(function) = self.function_at(address) else {
            return FxHashMap::default();
        };
        let instructions = Decoded::new(self, function).instructions;
        // A jump table can lead anywhere.
        if instructions.iter().any(Instruction::is_jmp_near_indirect) {
            return FxHashMap::default();
        }
        let position = |address| {
            instructions
                .binary_search_by_key(&address, Instruction::ip)
                .ok()
        };
        let mut factory = InstructionInfoFactory::new();
        let mut before: Vec<Option<Origins>> = vec![None; instructions.len()];
        let mut waiting = vec![(function.span.begin, Origins::default())];
        while let Some((address, mut origins)) = waiting.pop() {
            let Some(index) = position(address) else {
                continue;
            };
            let earlier = before[index].unwrap_or(origins);
            for (new, old) in origins.iter_mut().zip(earlier) {
                *new = new.filter(|_| *new == old);
            }
            if before[index].replace(origins) == Some(origins) {
                continue;
            }
            let instruction = &instructions[index];
            let origins = after(origins, instruction, &mut factory);
            let flow = instruction.flow_control();
            if flow != FlowControl::Call && instruction.op0_kind() == OpKind::NearBranch64 {
                waiting.push((instruction.near_branch_target(), origins));
            }
            if !matches!(flow, FlowControl::UnconditionalBranch | FlowControl::Return) {
                waiting.push((instruction.next_ip(), origins));
            }
        }
        let known = |(instruction, origins): (&Instruction, Option<Origins>)| {
            Some((instruction.ip(), of_operand(&origins?, instruction)?))
        };
        instructions.iter().zip(before).filter_map(known).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::code_asm::*;

    fn known_operands(chooses: bool) -> usize {
        let image = Image::of_one_kernel(|a| {
            let [mut first, mut second, mut again] = [(); 3].map(|()| a.create_label());
            a.set_label(&mut first)?;
            a.lea(rax, ptr(first))?;
            if chooses {
                a.je(again)?;
            }
            a.set_label(&mut second)?;
            a.lea(rax, ptr(second))?;
            a.set_label(&mut again)?;
            a.mov(ecx, ptr(rax + rdx * 4))?;
            a.add(rax, 4)?;
            a.jne(again)
        });
        image.operand_origins(Image::TEST_ADDRESS).len()
    }

    #[test]
    fn an_origin_survives_a_loop_and_not_a_choice() {
        assert_eq!(known_operands(false), 1);
        assert_eq!(known_operands(true), 0);
    }
}
