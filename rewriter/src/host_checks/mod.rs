//! The checks that are put into the host's code.
//!
//! Every byte of the address space has a mark, which is 0 for nearly all. A table gives, for each
//! gibibyte, the distance to its marks. A read traps if a mark asks for that. A write traps likewise,
//! and otherwise clears the marks, since the bytes are the host's own from then on. A call into a
//! library lets the handler glance at its arguments, also through a pointer unless it is a tail call.
//!
//! Checks keep what they need on the stack, so they also work in signal handlers. They skip the
//! locals of a function that never takes the address of one, thread-local variables that are reached
//! through a segment, and instructions with a mask.

mod access;
mod arguments;
#[cfg(all(test, target_arch = "x86_64"))]
#[allow(unsafe_code)]
mod execution_tests;

use crate::image::liveness::{self, Live};
use crate::image::operand::{Access, Classifier};
use crate::image::program::{Decoded, Destination, is_branch};
use crate::lazy::{Callee, Checks, Site, Writer};
use crate::moving::{Label, own};
use crate::trap;
use access::Check;
use iced_x86::{Code, ConditionCode, FlowControl, Instruction, Register};
use std::cell::Cell;

/// An address's bits from this one on choose the entry of the table.
pub const CHUNK_BITS: u32 = 30;

thread_local! {
    static LOWEST_MARKED: Cell<u64> = const { Cell::new(u64::MAX) };
}

/// Asks for a trap when a function of this thread returns from a frame that lies above an address.
pub fn watch_stack_from(address: u64) {
    LOWEST_MARKED.set(address);
}

pub struct HostChecks {
    /// Of the table, which lies in the lowest 2 GiB.
    table: u32,
    /// Some accesses were left without a check, for their masks.
    pub has_skipped_masks: bool,
    live: Vec<Live>,
    accesses: Vec<Option<Access>>,
    lends_locals: bool,
    rare: Vec<Rare>,
}

/// What is still to be written behind the function.
enum Rare {
    Access(Check),
    Return {
        start: Label,
        back: Label,
        instruction: u64,
    },
}

impl HostChecks {
    pub fn new(table: u32) -> Self {
        Self {
            table,
            has_skipped_masks: false,
            live: Vec::new(),
            accesses: Vec::new(),
            lends_locals: false,
            rare: Vec::new(),
        }
    }

    fn before_return(&mut self, out: &mut Writer, instruction: &Instruction) {
        let (start, back) = (out.code.label(), out.code.label());
        let lowest = own(LOWEST_MARKED.with(trap::thread_offset));
        out.code.add(Instruction::with2(
            Code::Cmp_r64_rm64,
            Register::RSP,
            lowest,
        ));
        out.code.jump_if(ConditionCode::a, start);
        out.code.place(back);
        let instruction = instruction.ip();
        self.rare.push(Rare::Return {
            start,
            back,
            instruction,
        });
    }
}

impl Checks for HostChecks {
    fn begin_function(&mut self, out: &Writer, function: &Decoded) {
        self.live = liveness::analyse(
            out.image,
            function,
            liveness::clobbered_by(out.image, function),
        );
        self.lends_locals = function.lends_locals();
        let mut classifier = if self.lends_locals {
            Classifier::with_locals(out.image)
        } else {
            Classifier::new(out.image, function.has_frame_pointer())
        };
        let instructions = function.instructions.iter();
        self.accesses = instructions.map(|it| classifier.access_by(it)).collect();
    }

    fn before(&mut self, out: &mut Writer, function: &Decoded, index: usize) {
        let instruction = &function.instructions[index];
        match self.accesses[index] {
            Some(Access::Plain(operand)) if access::has_inline_form(&operand) => {
                let check = Check::write(out, self.table, instruction, operand, self.live[index]);
                self.rare.push(Rare::Access(check));
            }
            Some(Access::Masked(_)) => self.has_skipped_masks = true,
            Some(_) => out.trap(Site::Access(out.offset_of(instruction))),
            None => {}
        }
        let prepared = || arguments::prepared(&function.instructions[..index]);
        if instruction.flow_control() == FlowControl::Return && self.lends_locals {
            self.before_return(out, instruction);
        } else if is_branch(instruction)
            && let Destination::Import { import, .. } = out.image.destination(instruction)
            && import.is_watched
        {
            let passed = out.code.label();
            if instruction.is_jcc_short_or_near() {
                let mut opposite = *instruction;
                opposite.negate_condition_code();
                out.code.jump_if(opposite.condition_code(), passed);
            }
            out.glance(Site::Call {
                callee: Callee::Import(import.number),
                prepared: prepared(),
            });
            out.code.place(passed);
        } else if instruction.is_call_near_indirect()
            && let Destination::Computed = out.image.destination(instruction)
        {
            out.glance_if_it_leaves(instruction, prepared());
        }
    }

    fn end_function(&mut self, out: &mut Writer) {
        for rare in self.rare.drain(..) {
            match rare {
                Rare::Access(check) => check.write_rest(out),
                Rare::Return {
                    start,
                    back,
                    instruction,
                } => {
                    out.code.place(start);
                    out.stand_for(instruction);
                    out.trap(Site::Return);
                    out.code.jump(back);
                }
            }
        }
    }
}
