//! Where a followed value is, and what one instruction does to it.

use super::Loaded;
use super::role::{self, Role};
use crate::image::liveness::{reads, writes};
use crate::image::masks;
use iced_x86::Register::{
    self, R8, R9, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, ST0, ZMM0, ZMM1, ZMM2,
};
use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpKind, UsedMemory};
use std::collections::BTreeMap;

const ARGUMENTS: [Register; 9] = [RDI, RSI, RDX, RCX, R8, R9, ZMM0, ZMM1, ZMM2];
const PRESERVED_BY_CALLS: [Register; 6] = [RBX, RBP, R12, R13, R14, R15];
const RETURN_ADDRESS_SIZE: i64 = 8;

#[derive(Clone, Copy)]
pub struct Setting {
    pub loaded: Loaded,
    /// Then later masks are taken to select the same elements.
    pub load_is_masked: bool,
}

#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
enum Taint {
    /// The value itself, which has been read from here, so it may be a mere leftover.
    Passed,
    /// The value itself, which must have been put here for a purpose.
    Waiting,
    /// Something that was computed from it.
    Result,
}

#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
enum Holder {
    /// The memory that the first instruction reads.
    Source,
    Register(Register),
    Flags,
    /// By its distance from the stack pointer at the load.
    OnStack(i64),
    /// By its distance from the frame pointer, this many calls further in.
    InFrame {
        depth: usize,
        offset: i64,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    None,
    Selected,
    Copied,
    Used,
}

#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Taints {
    held: BTreeMap<Holder, Taint>,
    /// How far the stack pointer has moved since the load.
    stack_shift: i64,
}

fn holder_of(register: Register) -> Holder {
    // Which x87 register is which changes with every push.
    Holder::Register(if register.is_st() {
        ST0
    } else {
        register.full_register()
    })
}

impl Taints {
    pub fn at_load() -> Self {
        Self {
            held: BTreeMap::from([(Holder::Source, Taint::Waiting)]),
            stack_shift: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn has_result(&self) -> bool {
        self.held.values().any(|taint| *taint == Taint::Result)
    }

    pub fn has_argument(&self) -> bool {
        ARGUMENTS
            .iter()
            .any(|it| self.of(holder_of(*it)) == Some(Taint::Waiting))
            || self.of(holder_of(ZMM0)) == Some(Taint::Result)
    }

    pub fn returns_result(&self) -> bool {
        [RAX, ZMM0]
            .iter()
            .any(|it| self.of(holder_of(*it)) == Some(Taint::Result))
    }

    pub fn returned_from_unknown_call(&mut self) {
        self.stack_shift += RETURN_ADDRESS_SIZE;
        self.held.retain(|holder, _| match holder {
            Holder::Register(register) => PRESERVED_BY_CALLS.contains(register),
            Holder::Flags => false,
            _ => true,
        });
    }

    /// `depth` is that of the caller.
    pub fn leave_frame(&mut self, depth: usize) {
        self.held.retain(|holder, _| match *holder {
            Holder::InFrame { depth: own, .. } => own <= depth,
            Holder::OnStack(offset) => offset >= self.stack_shift,
            _ => true,
        });
    }

    pub fn apply(
        &mut self,
        instruction: &Instruction,
        info: &InstructionInfo,
        setting: Setting,
        depth: usize,
    ) -> Progress {
        let sources = self.sources(instruction, info, depth);
        let strongest = sources.iter().filter_map(|it| self.of(*it)).max();
        let decides = strongest.is_some() && crate::image::program::is_branch(instruction);
        let is_address = |memory: &UsedMemory| {
            [memory.base(), memory.index()]
                .iter()
                .any(|it| self.of(holder_of(*it)).is_some())
        };
        if setting.loaded == Loaded::Whole && (decides || info.used_memory().iter().any(is_address))
        {
            return Progress::Used;
        }

        let taint = strongest.and_then(|taint| self.outcome(instruction, taint, &sources, setting));
        for source in sources {
            if self.of(source) == Some(Taint::Waiting) {
                self.held.insert(source, Taint::Passed);
            }
        }
        let is_load = self.held.remove(&Holder::Source).is_some();
        let progress = self.store(info, taint, is_load, depth);
        self.assign(instruction, info, taint);
        self.stack_shift += stack_change(instruction);
        let selects = Role::of(instruction) == Role::Selects || masks::is_masked(instruction);
        if selects && strongest.is_some() && taint.is_none() {
            return Progress::Selected;
        }
        progress
    }

    fn of(&self, holder: Holder) -> Option<Taint> {
        self.held.get(&holder).copied()
    }

    fn local(&self, memory: &UsedMemory, depth: usize) -> Option<Holder> {
        let offset = memory.displacement() as i64;
        match (memory.base(), memory.index()) {
            (RSP, Register::None) => Some(Holder::OnStack(offset.wrapping_add(self.stack_shift))),
            (RBP, Register::None) => Some(Holder::InFrame { depth, offset }),
            _ => None,
        }
    }

    fn sources(
        &self,
        instruction: &Instruction,
        info: &InstructionInfo,
        depth: usize,
    ) -> Vec<Holder> {
        let mut sources = Vec::new();
        let is_load = self.of(Holder::Source).is_some();
        for memory in info.used_memory().iter().filter(|it| reads(it.access())) {
            if is_load {
                sources.push(Holder::Source);
            } else {
                sources.extend(self.local(memory, depth));
            }
        }
        if instruction.rflags_read() != 0 {
            sources.push(Holder::Flags);
        }
        // `sbb r, r` depends on the carry alone.
        if instruction.mnemonic() == Mnemonic::Sbb
            && instruction.op0_register() == instruction.op1_register()
        {
            return sources;
        }
        if role::takes_only_its_last_operand(instruction) {
            let operands = (1..instruction.op_count()).rev();
            let mut operands = operands.filter(|it| instruction.op_kind(*it) != OpKind::Immediate8);
            sources.extend(
                operands
                    .next()
                    .map(|it| holder_of(instruction.op_register(it))),
            );
            return sources;
        }
        let is_address = |register| {
            let mut operands = info.used_memory().iter();
            operands.any(|it| it.base() == register || it.index() == register)
        };
        for used in info.used_registers() {
            if reads(used.access()) && !is_address(used.register()) {
                sources.push(holder_of(used.register()));
            }
        }
        sources
    }

    /// What the destination gets, if the strongest source has this taint.
    fn outcome(
        &self,
        instruction: &Instruction,
        taint: Taint,
        sources: &[Holder],
        setting: Setting,
    ) -> Option<Taint> {
        let role = Role::of(instruction);
        let is_masked_out = masks::is_masked(instruction) && !setting.load_is_masked;
        let may_drop_the_part = setting.loaded == Loaded::Part
            && (role == Role::Rearranges || !role::is_elementwise(instruction))
            && !(setting.load_is_masked && role == Role::Moves);
        if is_masked_out || may_drop_the_part {
            return None;
        }
        let moved = taint.max(Taint::Waiting);
        let is_everywhere = sources.iter().all(|it| self.of(*it).is_some());
        match role {
            Role::Moves => Some(moved),
            Role::Rearranges => (is_everywhere || taint != Taint::Passed).then_some(moved),
            Role::Selects if sources.contains(&Holder::Flags) => self.of(Holder::Flags),
            Role::Selects => None,
            Role::Computes => Some(Taint::Result),
        }
    }

    fn store(
        &mut self,
        info: &InstructionInfo,
        taint: Option<Taint>,
        is_load: bool,
        depth: usize,
    ) -> Progress {
        let Some(memory) = info.used_memory().iter().find(|it| writes(it.access())) else {
            return Progress::None;
        };
        let local = self.local(memory, depth);
        match (taint, local) {
            (Some(Taint::Result), _) => return Progress::Used,
            (Some(taint), Some(local)) if !is_load => {
                self.held.insert(local, taint);
            }
            (None, Some(local)) => {
                self.held.remove(&local);
            }
            _ => {}
        }
        taint.map_or(Progress::None, |_| Progress::Copied)
    }

    fn assign(&mut self, instruction: &Instruction, info: &InstructionInfo, taint: Option<Taint>) {
        let written = info
            .used_registers()
            .iter()
            .filter(|it| writes(it.access()));
        let mut destinations: Vec<Holder> = written.map(|it| holder_of(it.register())).collect();
        destinations.retain(|it| *it != holder_of(RSP));
        if instruction.mnemonic() == Mnemonic::Fld && taint.is_some() {
            destinations.push(holder_of(ST0));
        }
        for destination in destinations {
            self.set(destination, taint);
        }
        if instruction.mnemonic() == Mnemonic::Fstp {
            self.set(holder_of(ST0), None);
        }
        if instruction.rflags_modified() != 0 {
            self.set(Holder::Flags, taint.filter(|it| *it == Taint::Result));
        }
    }

    fn set(&mut self, holder: Holder, taint: Option<Taint>) {
        match taint {
            Some(taint) => self.held.insert(holder, taint),
            None => self.held.remove(&holder),
        };
    }
}

fn stack_change(instruction: &Instruction) -> i64 {
    let amount = || instruction.try_immediate(1).unwrap_or(0) as i64;
    match instruction.mnemonic() {
        Mnemonic::Add if instruction.op0_register() == RSP => amount(),
        Mnemonic::Sub if instruction.op0_register() == RSP => -amount(),
        _ => instruction.stack_pointer_increment().into(),
    }
}
