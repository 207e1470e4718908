//! Writes the copy of one function.

use super::reentry::Plan;
use super::site::Site;
use crate::image::Image;
use crate::image::program::{self, Decoded, Destination};
use crate::moving::{Assembler, Label, Origin, Target, relative};
use crate::trap::RED_ZONE;
use iced_x86::{Code, FlowControl, Instruction, OpKind, Register};
use rustc_hash::FxHashMap;

/// What is put into each function's copy. It must leave every register and flag that is live.
pub trait Checks {
    fn begin_function(&mut self, out: &Writer, function: &Decoded);
    /// For each of its instructions in turn.
    fn before(&mut self, out: &mut Writer, function: &Decoded, index: usize);
    /// Nothing falls into its code, which is for what is rarely run.
    fn end_function(&mut self, out: &mut Writer);
}

/// The first of a module's words. Each function then has one, which says where its entry leads.
#[derive(Clone, Copy)]
pub enum Word {
    Handler,
    TrapEntry,
    GlanceEntry,
    CodeAddress,
    Distances,
}

pub const OWN_WORDS: usize = Word::Distances as usize + 1;

pub fn word_at(index: usize) -> Target {
    Target::Word(index * size_of::<u64>())
}

pub struct Writer<'a> {
    pub code: Assembler,
    pub image: &'a Image,
    pub(super) origins: Vec<Origin>,
}

/// Where the original instructions go on.
pub struct Targets<'a> {
    /// Those that are being copied.
    pub labels: FxHashMap<u64, Label>,
    /// The earlier copy of an instruction.
    pub copied: &'a dyn Fn(u64) -> Option<u64>,
}

impl Targets<'_> {
    fn of(&self, original: u64) -> Target {
        match self.labels.get(&original) {
            Some(label) => Target::Label(*label),
            None => Target::Address((self.copied)(original).unwrap_or(original)),
        }
    }
}

impl<'a> Writer<'a> {
    pub(super) fn new(image: &'a Image) -> Self {
        Self {
            code: Assembler::new(),
            image,
            origins: Vec::new(),
        }
    }

    /// The code from here on stands for an original instruction.
    pub fn stand_for(&mut self, original: u64) {
        let position = self.code.position();
        self.origins.push(Origin { position, original });
    }

    pub fn offset_of(&self, instruction: &Instruction) -> u32 {
        (instruction.ip() - self.image.code_address) as u32
    }

    /// Calls the handler, and keeps every register and flag.
    pub fn trap(&mut self, site: Site) {
        self.call_handler(site, Word::TrapEntry);
    }

    /// The same before a call into a library, but only if the handler's glance asks for it.
    pub fn glance(&mut self, site: Site) {
        self.call_handler(site, Word::GlanceEntry);
    }

    fn call_handler(&mut self, site: Site, entry: Word) {
        self.move_stack(-RED_ZONE);
        let push = Instruction::with1(Code::Push_rm64, relative());
        self.code
            .add_relative(push, word_at(Word::Handler as usize));
        self.code
            .add(Instruction::with1(Code::Pushq_imm32, site.number() as i32));
        let call = Instruction::with1(Code::Call_rm64, relative());
        self.code.add_relative(call, word_at(entry as usize));
    }

    pub(super) fn with_word(&mut self, code: Code, register: Register, word: Word) {
        let instruction = Instruction::with2(code, register, relative());
        self.code.add_relative(instruction, word_at(word as usize));
    }

    pub(super) fn function(
        &mut self,
        function: &Decoded,
        plan: &Plan,
        targets: &Targets,
        checks: &mut dyn Checks,
    ) {
        checks.begin_function(self, function);
        for (index, instruction) in function.instructions.iter().enumerate() {
            self.code.place(targets.labels[&instruction.ip()]);
            self.stand_for(instruction.ip());
            checks.before(self, function, index);
            if is_call(instruction) {
                let has_way_back = plan.reentries.contains_key(&instruction.next_ip())
                    || instruction.next_ip() == plan.end;
                self.call(instruction, plan, has_way_back, targets);
            } else {
                self.instruction(instruction, targets);
            }
        }
        self.code.jump(targets.of(function.function.span.end));
        checks.end_function(self);
    }

    fn call(&mut self, call: &Instruction, plan: &Plan, has_way_back: bool, targets: &Targets) {
        let address = (call.op0_kind() == OpKind::NearBranch64).then(|| call.near_branch_target());
        let target = address.map(|it| targets.of(it));
        if !has_way_back {
            self.instruction(call, targets);
        } else if plan.intact_calls.contains(&call.ip())
            && !address.is_some_and(|it| self.image.is_inside_function(it))
        {
            self.code.jump(Target::Address(call.ip()));
        } else {
            self.imitate_call(call, target);
        }
    }

    fn instruction(&mut self, instruction: &Instruction, targets: &Targets) {
        let is_computed = instruction.flow_control() == FlowControl::IndirectBranch
            && matches!(self.image.destination(instruction), Destination::Computed);
        if is_computed {
            self.computed_jump(instruction);
        } else if program::is_branch(instruction) && instruction.op0_kind() == OpKind::NearBranch64
        {
            let target = targets.of(instruction.near_branch_target());
            self.code.branch_like(instruction, target);
        } else {
            self.code.copy(self.image, instruction);
        }
    }
}

pub fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}
