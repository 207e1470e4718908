//! What becomes of a value that an instruction loads.
//!
//! Compilers copy holes and unset members, and load or even compute what they then ignore. So before
//! a load is blamed, its value is followed through registers and locals, down every path of the
//! machine code. It counts as used only if every path uses it.
//!
//! So a use is missed if it lies behind a condition, more than a few calls deep, or in the caller of
//! the function that returns the value.

mod role;
mod taint;
#[cfg(test)]
mod tests;

use crate::image::Image;
use crate::image::masks;
use crate::image::program::{self, Destination};

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory};
use rustc_hash::FxHashSet;
use taint::{Progress, Setting, Taints};

/// Over all paths together.
const MOST_STEPS: usize = 4000;
const DEEPEST_CALL: usize = 4;

/// How much of the loaded value is in question.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Loaded {
    Whole,
    Part,
}

#[derive(Clone, Copy, Debug)]
pub struct Use {
    /// On every path it decides a branch, an address or a result that is kept.
    pub is_used: bool,
    /// On some path it is at least stored or computed with.
    pub may_matter: bool,
    /// On some path it is one of several values, of which other data selects one.
    pub is_selected: bool,
}

#[derive(Clone, Eq, Hash, PartialEq)]
struct Path {
    next: u64,
    taints: Taints,
    return_addresses: Vec<u64>,
}

struct Walk<'a> {
    image: &'a Image,
    setting: Setting,
    factory: InstructionInfoFactory,
    waiting: Vec<Path>,
    seen: FxHashSet<Path>,
    found: Use,
}

impl Image {
    /// For the instruction at an address.
    pub fn use_of(&self, load: u64, loaded: Loaded) -> Use {
        follow(self, &self.instruction_at(load), loaded)
    }
}

fn follow(image: &Image, load: &Instruction, loaded: Loaded) -> Use {
    let mut walk = Walk {
        image,
        setting: Setting {
            loaded,
            load_is_masked: masks::is_masked(load),
        },
        factory: InstructionInfoFactory::new(),
        waiting: Vec::new(),
        seen: FxHashSet::default(),
        found: Use {
            is_used: true,
            may_matter: false,
            is_selected: false,
        },
    };
    let start = Path {
        next: load.ip(),
        taints: Taints::at_load(),
        return_addresses: Vec::new(),
    };
    walk.step(start, load);
    while let Some(path) = walk.waiting.pop() {
        if walk.seen.len() == MOST_STEPS {
            walk.end(path.taints.has_result());
        } else if walk.seen.insert(path.clone()) {
            // A path that comes round to the same state adds nothing.
            let instruction = image.decoder_at(path.next).decode();
            walk.step(path, &instruction);
        }
    }
    walk.found
}

impl Walk<'_> {
    fn step(&mut self, mut path: Path, instruction: &Instruction) {
        let info = self.factory.info(instruction);
        let depth = path.return_addresses.len();
        let progress = path.taints.apply(instruction, info, self.setting, depth);
        self.found.may_matter |=
            matches!(progress, Progress::Copied | Progress::Used) || path.taints.has_result();
        self.found.is_selected |= progress == Progress::Selected;
        if progress == Progress::Used {
            return;
        }
        if path.taints.is_empty() {
            self.end(false);
            return;
        }
        path.next = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next => self.waiting.push(path),
            FlowControl::Return => self.return_from(path),
            _ if program::is_branch(instruction) => self.branch(path, instruction),
            _ => self.end(false),
        }
    }

    fn branch(&mut self, mut path: Path, branch: &Instruction) {
        if branch.is_jcc_short_or_near() {
            self.waiting.push(path.clone());
        }
        let is_call = branch.is_call_near() || branch.is_call_near_indirect();
        let destination = self.image.destination(branch);
        if let Destination::Code(address) = destination
            && path.return_addresses.len() < DEEPEST_CALL
        {
            if is_call {
                path.return_addresses.push(path.next);
            }
            path.next = address;
            self.waiting.push(path);
            return;
        }
        let is_import = matches!(destination, Destination::Import { .. });
        if is_import && path.taints.has_argument() && self.setting.loaded == Loaded::Whole {
            self.end(true);
        } else if is_call {
            path.taints.returned_from_unknown_call();
            self.waiting.push(path);
        } else {
            self.end(false);
        }
    }

    fn return_from(&mut self, mut path: Path) {
        let Some(address) = path.return_addresses.pop() else {
            self.end(path.taints.returns_result());
            return;
        };
        path.taints.leave_frame(path.return_addresses.len());
        path.next = address;
        self.waiting.push(path);
    }

    fn end(&mut self, is_used: bool) {
        self.found.is_used &= is_used;
        self.found.may_matter |= is_used;
    }
}
