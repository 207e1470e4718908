//! Finds the registers and flags that a check may overwrite without saving them.

use super::program::{Decoded, Destination, Program};
use crate::image::Image;
use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
    RflagsBits as Flag,
};

const ARITHMETIC_FLAGS: u32 = Flag::OF | Flag::SF | Flag::ZF | Flag::AF | Flag::CF | Flag::PF;

/// General registers by their number, and above them each flag.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Live(u32);

impl Live {
    const FLAGS: Self = Self::of_flags(ARITHMETIC_FLAGS);
    const REGISTERS: Self = Self(0xffff);
    pub const ALL: Self = Self(Self::REGISTERS.0 | Self::FLAGS.0);

    const fn of_flags(flags: u32) -> Self {
        Self((flags & ARITHMETIC_FLAGS) << u16::BITS)
    }

    fn of(registers: &[Register]) -> Self {
        let mut bits = 0;
        for register in registers.iter().filter(|it| it.is_gpr()) {
            bits |= 1 << register.full_register().number();
        }
        Self(bits)
    }

    pub fn has(self, register: Register) -> bool {
        self.0 & Self::of(&[register]).0 != 0
    }

    pub fn has_flags(self) -> bool {
        self.0 & Self::FLAGS.0 != 0
    }

    fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

pub fn reads(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

pub fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// One instruction's part in the analysis.
#[derive(Default)]
struct Node {
    needs: Live,
    overwrites: Live,
    falls_through: bool,
    jumps_to: Option<usize>,
}

/// The registers that a caller must save, and that hold no result.
fn scratch() -> Live {
    use Register::{R8, R9, R10, R11, RCX, RDI, RSI};
    Live::of(&[RCX, RSI, RDI, R8, R9, R10, R11])
}

/// The registers that are dead when a function returns. A compiler that sees both sides of a call
/// may keep values in any register across it, so this trusts the calling convention only for a
/// function that no branch leads to.
pub fn by_convention(program: &Program, function: &Decoded) -> Live {
    if program.branches_to(function.function) {
        Live::default()
    } else {
        scratch()
    }
}

/// The same without knowing its callers: none can count on a register that it changes and does not
/// restore, itself or through a library.
pub fn clobbered_by(image: &Image, function: &Decoded) -> Live {
    let mut factory = InstructionInfoFactory::new();
    let mut changed = Live::default();
    let mut restored = Live::default();
    for instruction in &function.instructions {
        if instruction.mnemonic() == Mnemonic::Pop {
            restored = restored.with(Live::of(&[instruction.op0_register()]));
        } else if instruction.is_call_near()
            && matches!(image.destination(instruction), Destination::Import { .. })
        {
            changed = Live::REGISTERS;
        }
        changed = changed.with(Node::of(instruction, &mut factory).overwrites);
    }
    Live(scratch().0 & changed.without(restored).0)
}

/// What is live before each instruction.
pub fn analyse(image: &Image, function: &Decoded, dead_at_return: Live) -> Vec<Live> {
    let at_return = Live::REGISTERS.without(dead_at_return);
    let mut factory = InstructionInfoFactory::new();
    let mut nodes = Vec::new();
    for instruction in &function.instructions {
        let mut node = Node::of(instruction, &mut factory);
        node.follow(image, function, instruction, at_return);
        nodes.push(node);
    }

    let mut live = vec![Live::default(); nodes.len()];
    let mut has_changed = true;
    while has_changed {
        has_changed = false;
        for (index, node) in nodes.iter().enumerate().rev() {
            let mut after = node.jumps_to.map_or(Live::default(), |to| live[to]);
            if node.falls_through {
                after = after.with(live.get(index + 1).copied().unwrap_or(Live::ALL));
            }
            let before = after.without(node.overwrites).with(node.needs);
            has_changed |= before != live[index];
            live[index] = before;
        }
    }
    live
}

impl Node {
    fn of(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Self {
        let mut node = Self::default();
        for used in factory.info(instruction).used_registers() {
            let register = Live::of(&[used.register()]);
            if reads(used.access()) {
                node.needs = node.needs.with(register);
            }
            // A narrower write keeps the rest of the register.
            if used.access() == OpAccess::Write && used.register().size() >= size_of::<u32>() {
                node.overwrites = node.overwrites.with(register);
            }
        }
        node.needs = node.needs.with(Live::of_flags(instruction.rflags_read()));
        // A shift or a repeat by a count of 0 changes no flag.
        let has_count = instruction.is_string_instruction()
            || instruction.op1_register() == Register::CL
            || instruction.op2_register() == Register::CL;
        if !has_count {
            let flags = Live::of_flags(instruction.rflags_modified());
            node.overwrites = node.overwrites.with(flags);
        }
        node
    }

    fn follow(
        &mut self,
        image: &Image,
        function: &Decoded,
        instruction: &Instruction,
        at_return: Live,
    ) {
        let flow = instruction.flow_control();
        self.falls_through = matches!(flow, FlowControl::Next | FlowControl::ConditionalBranch);
        let is_call = matches!(flow, FlowControl::Call | FlowControl::IndirectCall);
        let needed = match flow {
            FlowControl::Next => Live::default(),
            FlowControl::Return => at_return,
            _ => match image.destination(instruction) {
                Destination::Import { .. } => {
                    Live::REGISTERS.without(Live::of(&[Register::R10, Register::R11]))
                }
                _ if is_call => Live::REGISTERS,
                Destination::Code(address) => {
                    self.jumps_to = function.index_of(address);
                    self.jumps_to.map_or(Live::ALL, |_| Live::default())
                }
                Destination::Computed => Live::ALL,
            },
        };
        self.needs = self.needs.with(needed);
    }
}
