//! What becomes of a value that an instruction loads.
//!
//! Compilers copy holes and unset members, and load or even compute what they then ignore. So before
//! a load is blamed, its value is followed through registers and memory, into callees and callers.
//! For a thread that has trapped, a `machine` works out which way its branches will go. From the
//! first one that it cannot, every path is taken, and the value counts as used only if each uses it.
//!
//! So a use is missed behind a condition that rests on real arithmetic, on a library or on another
//! thread, and more than a few calls deep.

mod flags;
mod machine;
mod role;
mod taint;
#[cfg(test)]
mod tests;

use crate::image::Image;
use crate::image::program::{self, Destination};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, Register};
use machine::Machine;
use omplens_core::library::Memory;
use omplens_core::span::Span;
use role::Role;
use rustc_hash::FxHashSet;
use taint::{Progress, Taints};

/// Along the thread's own path, and then over all others together.
const MOST_STEPS: usize = 4000;
const DEEPEST_CALL: usize = 6;

/// How much of the loaded value is in question.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Loaded {
    Whole,
    Part,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    /// On every path it decides a branch, an address or a result that is kept.
    pub is_used: bool,
    /// On every path it is used, or stored outside the function's frame.
    pub is_kept: bool,
    /// On some path it is used.
    pub may_be_used: bool,
    /// On some path it is at least stored or computed with.
    pub may_matter: bool,
    /// On some path it is one of several values, of which other data selects one.
    pub is_selected: bool,
    /// On some path a branch rests on it.
    pub decides: bool,
    /// The first place outside its frames to which the thread copies it.
    pub copied_to: Option<u64>,
}

/// A thread that has trapped.
pub struct Thread<'a> {
    /// The general registers that hold the program's values.
    pub registers: Vec<(Register, u64)>,
    pub memory: &'a dyn Memory,
    /// The instruction at which a return address on its stack goes on.
    pub original_of: &'a dyn Fn(u64) -> Option<u64>,
}

/// The bytes to follow.
#[derive(Clone, Copy)]
pub enum Followed {
    Loaded(Loaded),
    /// Some of those that the instruction loads, counted from the first.
    Piece(Span),
    /// Some of those that the instruction, a call, has a library copy to a place.
    Copied {
        piece: Span,
        to: Span,
    },
}

#[derive(Clone, Eq, Hash, PartialEq)]
struct Path {
    next: u64,
    taints: Taints,
    machine: Machine,
    return_addresses: Vec<u64>,
    has_copied: bool,
}

struct Walk<'a> {
    image: &'a Image,
    thread: Option<&'a Thread<'a>>,
    factory: InstructionInfoFactory,
    waiting: Vec<Path>,
    found: Use,
}

impl Image {
    /// For the instruction at an address, whoever runs it.
    pub fn use_of(&self, load: u64, loaded: Loaded) -> Use {
        self.follow(load, Followed::Loaded(loaded), None)
    }

    /// Whether the instruction at an address does arithmetic with one number in memory.
    pub fn computes_with_scalar(&self, address: u64) -> bool {
        let instruction = self.instruction_at(address);
        let is_plain = !program::is_branch(&instruction) && !instruction.memory_size().is_packed();
        is_plain
            && instruction.mnemonic() != Mnemonic::Cmp
            && Role::of(&instruction) == Role::Computes
    }

    /// The same as [`Image::use_of`] for a thread that is about to run it.
    pub fn use_by(&self, thread: &Thread, load: u64, followed: Followed) -> Use {
        self.follow(load, followed, Some(thread))
    }

    fn follow(&self, load: u64, followed: Followed, thread: Option<&Thread>) -> Use {
        let instruction = self.instruction_at(load);
        let mut walk = Walk {
            image: self,
            thread,
            factory: InstructionInfoFactory::new(),
            waiting: Vec::new(),
            found: Use {
                is_used: true,
                is_kept: true,
                ..Use::default()
            },
        };
        let mut start = Path {
            next: load,
            taints: Taints::new(followed, &instruction),
            machine: match thread {
                Some(thread) => Machine::exact(thread.registers.iter().copied()),
                None => Machine::vague(),
            },
            return_addresses: Vec::new(),
            has_copied: false,
        };
        if let Followed::Copied { to, .. } = followed {
            start.machine.stored_by_call(to);
            start.next = instruction.next_ip();
        }
        walk.waiting.push(start);
        walk.run();
        walk.found
    }
}

impl Walk<'_> {
    fn run(&mut self) {
        let mut exact_steps = 0;
        let mut seen = FxHashSet::default();
        while let Some(mut path) = self.waiting.pop() {
            if exact_steps == MOST_STEPS {
                path.machine.lose_track();
            }
            if path.machine.is_exact() {
                exact_steps += 1;
                self.step(path);
            } else if seen.len() == MOST_STEPS {
                self.end(&path, path.taints.has_result());
            } else if seen.insert(path.clone()) {
                // A path that comes round to the same state adds nothing.
                self.step(path);
            }
        }
    }

    fn step(&mut self, mut path: Path) {
        let instruction = &self.image.instruction_at(path.next);
        let info = self.factory.info(instruction);
        let progress = path.taints.apply(instruction, info, &path.machine);
        self.found.may_matter |= progress.matters() || path.taints.has_result();
        self.found.is_selected |= progress == Progress::Selected;
        self.found.decides |= progress == Progress::Decided;
        if let Progress::Copied { to } = progress {
            path.has_copied = true;
            self.found.copied_to = self.found.copied_to.or(to);
        }
        let is_used = matches!(progress, Progress::Used | Progress::Decided);
        if is_used || path.taints.is_empty() {
            return self.end(&path, is_used);
        }

        let stack_before = path.machine.stack_pointer();
        let memory = self.thread.map(|it| it.memory);
        path.machine.execute(instruction, info, memory);
        path.next = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next => self.waiting.push(path),
            FlowControl::Return => self.return_from(path, stack_before),
            _ if program::is_branch(instruction) => self.branch(path, instruction),
            _ => self.end(&path, false),
        }
    }

    fn branch(&mut self, mut path: Path, branch: &Instruction) {
        if branch.is_jcc_short_or_near() {
            match path.machine.condition(branch) {
                Some(true) => {}
                Some(false) => return self.waiting.push(path),
                None => {
                    path.machine.lose_track();
                    self.waiting.push(path.clone());
                }
            }
        }
        let is_call = branch.is_call_near() || branch.is_call_near_indirect();
        let mut is_pure = false;
        match self.image.destination(branch) {
            Destination::Code(address) if path.return_addresses.len() < DEEPEST_CALL => {
                if is_call {
                    path.return_addresses.push(path.next);
                }
                path.next = address;
                return self.waiting.push(path);
            }
            // What lies in a register at a call of the OpenMP runtime is a leftover.
            Destination::Import { import, .. } if !import.name.starts_with("__kmpc_") => {
                if path.taints.has_argument() {
                    return self.end(&path, true);
                }
                is_pure = !import.is_watched;
            }
            _ => {}
        }
        if !is_call {
            return self.end(&path, false);
        }
        path.taints.returned_from_unknown_call();
        path.machine.skip_call();
        if !is_pure {
            path.machine.lose_track();
        }
        self.waiting.push(path);
    }

    /// The return address lies at `stack`.
    fn return_from(&mut self, mut path: Path, stack: Option<u64>) {
        let in_caller = || {
            let thread = self.thread?;
            (thread.original_of)(machine::word_at(thread.memory, stack?)?)
        };
        let Some(address) = path.return_addresses.pop().or_else(in_caller) else {
            // A thread's outermost function returns nothing.
            let is_used = self.thread.is_none() && path.taints.returns_result();
            return self.end(&path, is_used);
        };
        path.taints.leave_frame(&path.machine);
        path.next = address;
        self.waiting.push(path);
    }

    fn end(&mut self, path: &Path, is_used: bool) {
        self.found.is_used &= is_used;
        self.found.is_kept &= is_used || path.has_copied;
        self.found.may_be_used |= is_used;
        self.found.may_matter |= is_used;
    }
}
