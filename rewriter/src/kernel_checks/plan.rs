//! Decides what each instruction's check does, and with which registers.
//!
//! In straight-line code, operands often differ only in their displacement. The first one's check
//! leaves the address of its marks in a dead register, as an anchor for the others.

use super::controls;
use crate::image::Image;
use crate::image::liveness::{self, Live, writes};
use crate::image::operand::{Access, Classifier, Operand};
use crate::image::program::{Decoded, Program};
use crate::moving::Registers;
use iced_x86::Register::{self, R8, R9, R10, R11, R12, R13, R14, R15, RBX, RCX, RDI, RDX, RSI};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, UsedMemory};
use omplens_core::trace::Operation;

/// `rax` is missing, because saving the flags needs it.
const CANDIDATES: [Register; 13] = [
    R11, R10, R9, R8, RDI, RSI, RDX, RCX, RBX, R12, R13, R14, R15,
];

pub enum Check {
    Inline { operand: Operand, scratch: Scratch },
    Masked { operand: Operand, scratch: Scratch },
    Trap(Access),
}

#[derive(Clone, Copy)]
pub struct Scratch {
    pub registers: Registers,
    /// If the address register is an anchor already: from its operand to this one.
    pub from_anchor: Option<i64>,
    /// If the anchor's operand is aligned, so is this one.
    pub is_aligned_by_anchor: bool,
}

impl Scratch {
    /// No function expects anything in these two, or in the flags.
    pub fn before_call() -> Self {
        Self {
            registers: Registers {
                address: R10,
                value: R11,
                live: Live::default(),
            },
            from_anchor: None,
            is_aligned_by_anchor: false,
        }
    }
}

#[derive(Clone, Copy)]
struct Anchor {
    memory: UsedMemory,
    alignment: u64,
    register: Register,
}

struct Step {
    access: Option<Access>,
    /// It can be reached from elsewhere than the instruction before.
    is_joined: bool,
    overwritten: Vec<Register>,
}

/// One for each instruction.
pub fn checks(image: &Image, program: &Program, function: &Decoded) -> Vec<Option<Check>> {
    let live = liveness::analyse(image, function, liveness::by_convention(program, function));
    let mut steps = steps(image, program, function);
    merge_updates(&mut steps);

    let mut anchors: Vec<Anchor> = Vec::new();
    let mut checks = Vec::new();
    for (step, live) in steps.iter().zip(live) {
        if step.is_joined {
            anchors.clear();
        }
        checks.push(step.access.map(|access| match access {
            Access::Plain(operand) => Check::Inline {
                operand,
                scratch: choose(&mut anchors, &operand, live),
            },
            Access::Masked(operand) => {
                anchors.clear();
                Check::Masked {
                    operand,
                    scratch: choose(&mut Vec::new(), &operand, live),
                }
            }
            _ => Check::Trap(access),
        }));
        anchors.retain(|it| !step.overwritten.contains(&it.register) && !step.changes(&it.memory));
    }
    checks
}

fn steps(image: &Image, program: &Program, function: &Decoded) -> Vec<Step> {
    let instructions = &function.instructions;
    // A jump table can lead anywhere.
    let has_table = instructions.iter().any(Instruction::is_jmp_near_indirect);
    let mut classifier = Classifier::new(image, function.has_frame_pointer());
    let mut factory = InstructionInfoFactory::new();
    let mut follows_a_branch = true;
    let mut steps = Vec::new();
    for instruction in instructions {
        let used = factory.info(instruction).used_registers().iter();
        let overwritten = used.filter(|it| writes(it.access()));
        steps.push(Step {
            overwritten: overwritten
                .map(|it| it.register().full_register())
                .collect(),
            access: classifier.access_by(instruction),
            is_joined: has_table
                || follows_a_branch
                || program.branch_targets.contains(&instruction.ip()),
        });
        follows_a_branch = instruction.flow_control() != FlowControl::Next;
    }
    steps
}

impl Step {
    fn changes(&self, memory: &UsedMemory) -> bool {
        self.overwritten.contains(&memory.base()) || self.overwritten.contains(&memory.index())
    }
}

/// One check serves a read and a write of the same bytes, if no other access is between them.
fn merge_updates(steps: &mut [Step]) {
    for index in 0..steps.len() {
        if let Some(Access::Plain(mut read)) = steps[index].access
            && read.operation == Operation::Read
            && let Some(later) = write_after(&read, &steps[index..])
        {
            read.operation = Operation::Update;
            steps[index].access = Some(Access::Plain(read));
            steps[index + later].access = None;
        }
    }
}

/// The position of the next access after the first step, if it writes what that one reads.
fn write_after(read: &Operand, steps: &[Step]) -> Option<usize> {
    for (position, pair) in (1..).zip(steps.windows(2)) {
        if pair[0].changes(&read.memory) || pair[1].is_joined {
            return None;
        }
        match pair[1].access {
            None => {}
            Some(Access::Plain(write))
                if write.operation == Operation::Write
                    && write.size() == read.size()
                    && distance(&read.memory, &write.memory) == Some(0) =>
            {
                return Some(position);
            }
            Some(_) => return None,
        }
    }
    None
}

/// `None` unless the two differ only by a small displacement.
fn distance(from: &UsedMemory, to: &UsedMemory) -> Option<i64> {
    let is_alike =
        from.base() == to.base() && from.index() == to.index() && from.scale() == to.scale();
    let distance = to.displacement().wrapping_sub(from.displacement()) as i64;
    (is_alike && distance.unsigned_abs() < controls::FURTHEST_FROM_ANCHOR).then_some(distance)
}

/// `anchors` are in the order of their latest use.
fn choose(anchors: &mut Vec<Anchor>, operand: &Operand, live: Live) -> Scratch {
    let memory = &operand.memory;
    let alignment = operand.natural_alignment();
    let position = anchors
        .iter()
        .position(|it| distance(&it.memory, memory).is_some());
    let anchor = position.map(|position| anchors.remove(position));

    let mut free = CANDIDATES.to_vec();
    free.retain(|it| *it != memory.base() && *it != memory.index());
    free.retain(|it| anchor.is_none_or(|anchor| anchor.register != *it));
    // Losing an old anchor costs less than saving a register.
    free.sort_by_key(|it| {
        (
            live.has(*it),
            anchors.iter().position(|other| other.register == *it),
        )
    });
    let scratch = Registers {
        address: anchor.map_or(free[1], |anchor| anchor.register),
        value: free[0],
        live,
    };

    anchors.retain(|it| it.register != scratch.address && it.register != scratch.value);
    if !live.has(scratch.address) {
        anchors.push(anchor.unwrap_or(Anchor {
            memory: *memory,
            alignment,
            register: scratch.address,
        }));
    }
    let from_anchor = anchor.and_then(|anchor| distance(&anchor.memory, memory));
    Scratch {
        registers: scratch,
        from_anchor,
        is_aligned_by_anchor: anchor.is_some_and(|it| it.alignment >= alignment)
            && from_anchor.is_some_and(|it| (it as u64).is_multiple_of(alignment)),
    }
}
