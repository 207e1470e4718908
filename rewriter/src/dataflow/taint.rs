//! Where a followed value is, and what one instruction does to it.

use super::machine::{Machine, PRESERVED_BY_CALLS};
use super::role::{self, Role};
use super::{Followed, Loaded};
use crate::image::liveness::{reads, writes};
use crate::image::{masks, program};
use iced_x86::Register::{self, R8, R9, RAX, RBP, RCX, RDI, RDX, RSI, RSP, ST0, ZMM0, ZMM1, ZMM2};
use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpKind, UsedMemory};
use omplens_core::span::Span;
use std::collections::BTreeMap;

const ARGUMENTS: [Register; 9] = [RDI, RSI, RDX, RCX, R8, R9, ZMM0, ZMM1, ZMM2];
/// No frame is larger, so what lies further below the stack pointer is no dead local.
const LARGEST_FRAME: u64 = 1 << 20;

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
    Memory(Span),
    /// Any memory that has none of the value.
    Untouched,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    None,
    Selected,
    /// It is stored in a local variable.
    Spilled,
    /// It is stored elsewhere, at an address that may be known.
    Copied {
        to: Option<u64>,
    },
    Used,
    /// A branch rests on it.
    Decided,
}

impl Progress {
    pub fn matters(self) -> bool {
        !matches!(self, Self::None | Self::Selected)
    }
}

#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Taints {
    held: BTreeMap<Holder, Taint>,
    loaded: Loaded,
    /// How many bytes were loaded.
    size: u64,
    /// Those of them that are in question, if that is known of a part.
    piece: Option<Span>,
    /// Then later masks are taken to select the same elements.
    load_is_masked: bool,
}

fn is_local(memory: &UsedMemory) -> bool {
    [RSP, RBP].contains(&memory.base()) && memory.index() == Register::None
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
    pub fn new(followed: Followed, load: &Instruction) -> Self {
        let mut taints = Self {
            held: BTreeMap::from([(Holder::Source, Taint::Waiting)]),
            loaded: Loaded::Whole,
            size: load.memory_size().size() as u64,
            piece: None,
            load_is_masked: masks::is_masked(load),
        };
        match followed {
            Followed::Loaded(loaded) => taints.loaded = loaded,
            Followed::Piece(piece) => {
                taints.loaded = Loaded::Part;
                taints.piece = Some(piece);
            }
            Followed::Copied { piece, to } => {
                let span = Span::sized(to.begin + piece.begin, piece.len());
                taints.held = BTreeMap::from([(Holder::Memory(span), Taint::Waiting)]);
                taints.size = span.len();
            }
        }
        taints
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn has_result(&self) -> bool {
        self.held.values().any(|taint| *taint == Taint::Result)
    }

    pub fn has_argument(&self) -> bool {
        let is_waiting = |it: &Register| self.of(holder_of(*it)) == Some(Taint::Waiting);
        self.loaded == Loaded::Whole
            && (ARGUMENTS.iter().any(is_waiting) || self.of(holder_of(ZMM0)) == Some(Taint::Result))
    }

    pub fn returns_result(&self) -> bool {
        [RAX, ZMM0]
            .iter()
            .any(|it| self.of(holder_of(*it)) == Some(Taint::Result))
    }

    pub fn returned_from_unknown_call(&mut self) {
        self.held.retain(|holder, _| match holder {
            Holder::Register(register) => PRESERVED_BY_CALLS.contains(register),
            Holder::Flags => false,
            _ => true,
        });
    }

    /// The machine is back in the caller.
    pub fn leave_frame(&mut self, machine: &Machine) {
        let top = machine.stack_pointer().unwrap_or(0);
        self.forget(Span::between(top.saturating_sub(LARGEST_FRAME), top));
    }

    /// The machine has yet to execute the instruction.
    pub fn apply(
        &mut self,
        instruction: &Instruction,
        info: &InstructionInfo,
        machine: &Machine,
    ) -> Progress {
        let mut role = Role::of(instruction);
        let mut sources = self.sources(instruction, info, machine);
        self.narrow(&sources, instruction);
        if role == Role::Selects
            && self.of(Holder::Flags).is_none()
            && let Some(is_moved) = machine.condition(instruction)
        {
            if !is_moved {
                return Progress::None;
            }
            role = Role::Moves;
            sources.retain(|it| *it != holder_of(instruction.op0_register()));
        }

        let strongest = sources.iter().filter_map(|it| self.of(*it)).max();
        let is_address = |memory: &UsedMemory| {
            [memory.base(), memory.index()]
                .iter()
                .any(|it| self.of(holder_of(*it)).is_some())
        };
        if self.loaded == Loaded::Whole && strongest.is_some() && program::is_branch(instruction) {
            return Progress::Decided;
        }
        if self.loaded == Loaded::Whole && info.used_memory().iter().any(is_address) {
            return Progress::Used;
        }

        let taint = strongest.and_then(|taint| self.outcome(instruction, role, taint, &sources));
        let selects = role == Role::Selects || masks::is_masked(instruction);
        for source in sources {
            // What a selection has been given may stay in its register for no reason.
            if self
                .of(source)
                .is_some_and(|it| it == Taint::Waiting || (selects && source != Holder::Flags))
            {
                self.held.insert(source, Taint::Passed);
            }
        }
        let is_load = self.held.remove(&Holder::Source).is_some();
        let progress = self.store(info, taint, is_load, machine);
        self.assign(instruction, info, taint);
        if selects && strongest.is_some() && taint.is_none() {
            return Progress::Selected;
        }
        progress
    }

    fn of(&self, holder: Holder) -> Option<Taint> {
        self.held.get(&holder).copied()
    }

    /// What has all of a range's bytes, or a value that begins with them.
    fn holder_at(&self, span: Span) -> Option<Holder> {
        let has_it = |holder: &Holder| match holder {
            Holder::Memory(held) if self.piece.is_some() => held.covers(span),
            Holder::Memory(held) if self.loaded == Loaded::Part => *held == span,
            // Past the value's own size lies the rest of the register from which it was stored.
            Holder::Memory(held) => held.covers(span) && span.begin < held.begin + self.size,
            _ => false,
        };
        self.held.keys().copied().find(has_it)
    }

    fn forget(&mut self, span: Span) {
        self.held
            .retain(|holder, _| !matches!(holder, Holder::Memory(it) if it.overlaps(span)));
    }

    /// An instruction that loads only bytes of the piece has a whole value to follow.
    fn narrow(&mut self, sources: &[Holder], instruction: &Instruction) {
        if self.piece.is_some() && sources.iter().any(|it| matches!(it, Holder::Memory(_))) {
            self.held.retain(|it, _| matches!(it, Holder::Memory(_)));
            self.loaded = Loaded::Whole;
            self.size = instruction.memory_size().size() as u64;
            self.piece = None;
        }
    }

    fn sources(
        &self,
        instruction: &Instruction,
        info: &InstructionInfo,
        machine: &Machine,
    ) -> Vec<Holder> {
        let mut sources = Vec::new();
        let is_load = self.of(Holder::Source).is_some();
        for memory in info.used_memory().iter().filter(|it| reads(it.access())) {
            if is_load {
                sources.push(Holder::Source);
            } else if let Some(span) = machine.span_of(memory) {
                sources.push(self.holder_at(span).unwrap_or(Holder::Untouched));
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
        role: Role,
        taint: Taint,
        sources: &[Holder],
    ) -> Option<Taint> {
        let is_masked_out = masks::is_masked(instruction) && !self.load_is_masked;
        let has_memory = instruction.op_kinds().any(|it| it == OpKind::Memory);
        let moves_it_whole = self.piece.is_some()
            && has_memory
            && instruction.memory_size().size() as u64 == self.size;
        let may_drop_the_part = self.loaded == Loaded::Part
            && (role == Role::Rearranges || !role::is_elementwise(instruction))
            && !((self.load_is_masked || moves_it_whole) && role == Role::Moves);
        if is_masked_out || may_drop_the_part {
            return None;
        }
        let moved = taint.max(Taint::Waiting);
        let is_everywhere = sources.iter().all(|it| self.of(*it).is_some());
        let is_logic = matches!(instruction.mnemonic(), Mnemonic::And | Mnemonic::Or);
        let is_result = |it: &Holder| self.of(*it) == Some(Taint::Result);
        match role {
            Role::Moves => Some(moved),
            Role::Rearranges => (is_everywhere || taint != Taint::Passed).then_some(moved),
            Role::Selects if sources.contains(&Holder::Flags) => self.of(Holder::Flags),
            // This is how the outcome of a comparison becomes 0 or 1.
            Role::Selects if is_logic && sources.iter().all(is_result) => Some(Taint::Result),
            Role::Selects => None,
            Role::Computes => Some(Taint::Result),
        }
    }

    fn store(
        &mut self,
        info: &InstructionInfo,
        taint: Option<Taint>,
        is_load: bool,
        machine: &Machine,
    ) -> Progress {
        let Some(memory) = info.used_memory().iter().find(|it| writes(it.access())) else {
            return Progress::None;
        };
        let span = machine.span_of(memory);
        if let Some(span) = span {
            self.forget(span);
        }
        let taint = match taint {
            None => return Progress::None,
            Some(Taint::Result) => return Progress::Used,
            Some(taint) => taint,
        };
        if let Some(span) = span.filter(|_| !is_load) {
            let in_place = |piece: Span| Span::sized(span.begin + piece.begin, piece.len());
            let held = self.piece.map_or(span, in_place).intersection(span);
            self.held.insert(Holder::Memory(held), taint);
        }
        if is_local(memory) {
            return Progress::Spilled;
        }
        let to = span.map(|it| it.begin);
        Progress::Copied { to }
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
