//! What an instruction does with its sources, told from its name.

use iced_x86::{Instruction, OpKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Passes them on as they are.
    Moves,
    /// Passes on some of their parts, or joins them.
    Rearranges,
    /// Passes on one of them, or some of their bits, depending on other data.
    Selects,
    Computes,
}

const SELECTING: [&str; 4] = ["and", "blend", "cmov", "ternlog"];
/// These move the elements that a mask selects.
const PICKING: [&str; 5] = ["gather", "scatter", "expand", "compress", "maskmov"];
const REARRANGING: [&str; 22] = [
    "shuf",
    "unpck",
    "perm",
    "insert",
    "insr",
    "extr",
    "align",
    "pack",
    "dup",
    "broadcast",
    "movhp",
    "movlp",
    "movhl",
    "movlh",
    "sll",
    "srl",
    "shr",
    "sar",
    "rol",
    "ror",
    "bswap",
    "pmov",
];
const MOVING: [&str; 9] = [
    "push", "pop", "xchg", "cdqe", "cwde", "fld", "fst", "fstp", "lddqu",
];
const JOINING: [&str; 6] = ["or", "por", "pord", "porq", "orps", "orpd"];
/// These take the rest of their result from another register only because they have to.
const IGNORING_DESTINATION: [&str; 12] = [
    "cvtsi2s",
    "cvtusi2s",
    "cvtss2sd",
    "cvtsd2ss",
    "sqrts",
    "rsqrts",
    "rcps",
    "rounds",
    "rndscales",
    "movhlps",
    "movsd",
    "movss",
];
/// A smaller left shift multiplies, and a larger one puts a member in its place.
const SMALLEST_PLACING_SHIFT: u64 = 8;

/// In lower case, and without the prefix of AVX.
pub struct Name(String);

impl Name {
    pub fn of(instruction: &Instruction) -> Self {
        let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
        Self(name.strip_prefix('v').unwrap_or(&name).to_owned())
    }

    pub fn role(&self, instruction: &Instruction) -> Role {
        let name = self.0.as_str();
        let has_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        if name == "shl" || name.contains("sll") {
            let last = instruction.op_count() - 1;
            let places = instruction.op_kind(last) == OpKind::Immediate8
                && instruction.immediate(last) >= SMALLEST_PLACING_SHIFT;
            return if places {
                Role::Rearranges
            } else {
                Role::Computes
            };
        }
        // This is how an absolute value is taken.
        if name.starts_with("andp") && instruction.is_ip_rel_memory_operand() {
            Role::Computes
        } else if has_any(&PICKING) {
            Role::Moves
        } else if has_any(&SELECTING) {
            Role::Selects
        } else if has_any(&REARRANGING) || JOINING.contains(&name) {
            Role::Rearranges
        } else if name.starts_with("mov") || name.starts_with("kmov") || MOVING.contains(&name) {
            Role::Moves
        } else {
            Role::Computes
        }
    }

    pub fn takes_only_its_last_operand(&self) -> bool {
        IGNORING_DESTINATION.iter().any(|it| self.0.starts_with(it))
    }

    /// Whether it treats every element of a vector alike.
    pub fn is_elementwise(&self) -> bool {
        let name = self.0.as_str();
        name.ends_with("ps")
            || name.ends_with("pd")
            || name.starts_with("movdq")
            || (name.starts_with('p') && !MOVING.contains(&name))
    }
}
