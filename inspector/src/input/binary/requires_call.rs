//! Up to LLVM 18, a constructor passes a file's `requires` flags to the runtime.

use super::host::Host;
use object::{Architecture, Object};
use omplens_core::requires::Requirements;

const REGISTER_REQUIRES: &str = "__tgt_register_requires";
const LONGEST_PROLOGUE: u64 = 24;
/// The instructions between the call and its import slot, at most.
const MOST_HOPS: usize = 4;

// The x86-64 encodings that such a constructor and its PLT entry use.
const MOV_EDI: u8 = 0xbf;
const POP_RAX: u8 = 0x58;
const POP_RBP: u8 = 0x5d;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const INDIRECT: u8 = 0xff;
const CALL_THROUGH_SLOT: u8 = 0x15;
const JUMP_THROUGH_SLOT: u8 = 0x25;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const BND: u8 = 0xf2;

/// `None` if the file has that call in a form that is not understood.
pub fn flags(host: &Host) -> Option<Vec<Requirements>> {
    let slots = host.slots_for(REGISTER_REQUIRES);
    let constructors = host.words(".init_array").ok()?.values;
    let mut found = Vec::new();
    if host.elf.file.architecture() == Architecture::X86_64 {
        for constructor in constructors {
            let mut starts = constructor..constructor.saturating_add(LONGEST_PROLOGUE);
            found.extend(starts.find_map(|address| passed_at(host, address, &slots)));
        }
    }
    (slots.is_empty() || !found.is_empty()).then_some(found)
}

/// Matches `mov edi, FLAGS` before a call of, or jump to, the function in one of `slots`.
fn passed_at(host: &Host, address: u64, slots: &[u64]) -> Option<Requirements> {
    let code = host.at(address)?;
    let [MOV_EDI, flags, 0, 0, 0, rest @ ..] = code else {
        return None;
    };
    let epilogue = rest
        .iter()
        .take_while(|byte| matches!(**byte, POP_RAX | POP_RBP));
    let call = address_of(address, code, &rest[epilogue.count()..]);
    let slot = slot_behind(host, call)?;
    slots
        .contains(&slot)
        .then_some(Requirements((*flags).into()))
}

/// The import slot that a call or jump at `address` ends up going through.
fn slot_behind(host: &Host, mut address: u64) -> Option<u64> {
    for _ in 0..MOST_HOPS {
        let code = host.at(address)?;
        address = match code {
            [
                INDIRECT,
                CALL_THROUGH_SLOT | JUMP_THROUGH_SLOT,
                operand @ ..,
            ] => {
                return relative_target(address, code, operand);
            }
            [CALL | JUMP, operand @ ..] => relative_target(address, code, operand)?,
            [BND, rest @ ..] => address_of(address, code, rest),
            _ => address_of(address, code, code.strip_prefix(&ENDBR64)?),
        };
    }
    None
}

/// A displacement counts from the end of its instruction.
fn relative_target(address: u64, code: &[u8], operand: &[u8]) -> Option<u64> {
    let (displacement, rest) = operand.split_first_chunk()?;
    let displacement = i32::from_le_bytes(*displacement);
    Some(address_of(address, code, rest).wrapping_add_signed(displacement.into()))
}

/// The address of `rest`, which is an end of the `code` at `address`.
fn address_of(address: u64, code: &[u8], rest: &[u8]) -> u64 {
    address.wrapping_add((code.len() - rest.len()) as u64)
}
