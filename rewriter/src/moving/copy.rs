//! Copies the functions, and links the copy.

use super::assembler::{self, Assembler, Label, Target};
use super::computed::BranchCheck;
use super::output::{Output, Word};
use super::patch::{Patch, Room};
use super::unwind::{self, Origin};
use crate::image::Image;
use crate::image::program::{self, Decoded, Destination, Program};
use crate::trap::{self, Handler, Kind, Site};
use iced_x86::{Instruction, Mnemonic, OpKind};
use omplens_core::span::Span;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What is put into each function's copy. It must leave every register and flag that is live.
pub trait Checks {
    /// Its code runs only where the function is entered from outside the module.
    fn begin_function(&mut self, out: &mut Output, scope: &Scope, function: &Decoded);
    /// For each instruction in turn.
    fn before(&mut self, out: &mut Output, scope: &Scope, instruction: &Instruction);
    /// Nothing falls into its code, which is for what is rarely run.
    fn end_function(&mut self, out: &mut Output);
}

/// The code that is being moved.
pub struct Scope<'a> {
    pub image: &'a Image,
    pub program: Program<'a>,
    /// The copy of each original instruction, by its address.
    copies: FxHashMap<u64, Label>,
    /// The functions that need their copy, and have no room for a jump to it.
    unpatched: FxHashSet<u64>,
}

impl Scope<'_> {
    /// Whether a direct branch there stays in the original code. What lies in no function is a stub
    /// of the linker's, which leads to a patched entry.
    pub fn lacks_a_copy(&self, address: u64) -> bool {
        !self.copies.contains_key(&address) && self.image.function_at(address).is_some()
    }

    /// Whether a library that calls this address runs the original code.
    pub fn is_entered_unmoved(&self, address: u64) -> bool {
        let mut refused = self.program.refused.iter();
        refused.any(|it| it.span.begin == address) || self.unpatched.contains(&address)
    }

    fn target(&self, original: u64) -> Target {
        match self.copies.get(&original) {
            Some(copy) => Target::Label(*copy),
            None => Target::Address(original),
        }
    }
}

/// Code that has yet to be given its address.
pub struct Moved {
    pub sites: Vec<Site>,
    code: Assembler,
    original: Span,
    copies: FxHashMap<u64, Label>,
    entries: Vec<Redirection>,
    /// The original addresses to which calls return.
    returns: Vec<u64>,
    /// For each function, what its stretches of new code stand for.
    origins: Vec<Vec<Origin>>,
}

/// The original of each instruction that follows a call, by the address of its copy.
pub struct Originals(FxHashMap<u64, u64>);

impl Originals {
    pub fn after_return_to(&self, address: u64) -> Option<u64> {
        self.0.get(&address).copied()
    }
}

struct Redirection {
    from: Room,
    to: Label,
}

pub fn move_functions(image: &Image, checks: &mut impl Checks) -> Moved {
    let mut out = Output::new();
    let mut scope = Scope {
        image,
        program: Program::reachable(image),
        copies: FxHashMap::default(),
        unpatched: FxHashSet::default(),
    };
    let mut rooms = Vec::new();
    for decoded in &scope.program.functions {
        for instruction in &decoded.instructions {
            scope.copies.insert(instruction.ip(), out.code.label());
        }
        let room = Room::find(image, &scope.program, decoded.function);
        if room.is_none() && !decoded.needs_no_check(image) {
            scope.unpatched.insert(decoded.function.span.begin);
        }
        rooms.push(room);
    }

    let mut entries = Vec::new();
    let mut origins = Vec::new();
    for (decoded, room) in scope.program.functions.iter().zip(rooms) {
        let entry = copy_function(&mut out, &scope, decoded, checks);
        entries.extend(room.map(|from| Redirection { from, to: entry }));
        origins.push(std::mem::take(&mut out.origins));
    }
    let instructions = scope
        .program
        .functions
        .iter()
        .flat_map(|it| &it.instructions);
    let calls = instructions.filter(|it| it.mnemonic() == Mnemonic::Call);
    Moved {
        returns: calls.map(Instruction::next_ip).collect(),
        sites: out.sites,
        code: out.code,
        original: image.code_span(),
        copies: scope.copies,
        entries,
        origins,
    }
}

/// Gives its entry.
fn copy_function(
    out: &mut Output,
    scope: &Scope,
    decoded: &Decoded,
    checks: &mut impl Checks,
) -> Label {
    let span = decoded.function.span;
    let entry = out.code.label();
    out.code.place(entry);
    out.stand_for(span.begin);
    checks.begin_function(out, scope, decoded);

    let mut computed = Vec::new();
    for instruction in &decoded.instructions {
        out.code.place(scope.copies[&instruction.ip()]);
        out.stand_for(instruction.ip());
        checks.before(out, scope, instruction);
        computed.extend(copy_instruction(out, scope, instruction));
    }
    out.code.jump(scope.target(span.end));

    checks.end_function(out);
    for branch in computed {
        out.stand_for_site(branch.site);
        out.rest_of_branch(&branch);
    }
    out.stand_for(span.end);
    entry
}

/// A computed branch has a part that is still to be written.
fn copy_instruction(
    out: &mut Output,
    scope: &Scope,
    instruction: &Instruction,
) -> Option<BranchCheck> {
    let image = scope.image;
    if !program::is_branch(instruction) {
        out.code.copy(image, instruction);
    } else if instruction.op0_kind() == OpKind::NearBranch64 {
        out.code
            .branch_like(instruction, scope.target(instruction.near_branch_target()));
    } else if let Destination::Computed = image.destination(instruction) {
        let site = out.site(instruction, Kind::Computed);
        return Some(out.computed_branch(site, instruction, image.code.len()));
    } else {
        out.code.copy(image, instruction);
    }
    None
}

impl Moved {
    pub fn code_size(&self) -> usize {
        self.code.position()
    }

    /// One for each byte of the original code.
    pub fn distance_count(&self) -> usize {
        self.original.len() as usize
    }

    /// Fills in memory that is zero so far. `None` if it is too far from the image.
    pub fn link(&self, code: &mut [u8], distances: &mut [i32], words: &[AtomicU64]) -> Option<()> {
        let places = assembler::Places {
            words: words.as_ptr() as u64,
            distances: distances.as_ptr() as u64,
        };
        let address = code.as_ptr() as u64;
        code[..self.code_size()].copy_from_slice(&self.code.linked(address, places)?);
        for (original, copy) in &self.copies {
            let distance = assembler::distance(*original, self.address_of(*copy, address))?;
            distances[(original - self.original.begin) as usize] = distance;
        }
        words[Word::TrapEntry as usize].store(trap::entry_address(), Relaxed);
        words[Word::GlanceEntry as usize].store(trap::glance_address(), Relaxed);
        words[Word::CodeAddress as usize].store(self.original.begin, Relaxed);
        Some(())
    }

    /// This must precede the first patch.
    pub fn set_handler(words: &[AtomicU64], handler: &'static dyn Handler) {
        words[Word::Handler as usize].store(trap::leak(handler), Relaxed);
    }

    /// For code that has been linked at `address`.
    pub fn patches(&self, address: u64) -> Option<Vec<Patch>> {
        let patch = |it: &Redirection| it.from.patch(self.address_of(it.to, address));
        self.entries.iter().map(patch).collect()
    }

    /// The same.
    pub fn originals(&self, address: u64) -> Originals {
        let pair = |it: &u64| Some((self.address_of(*self.copies.get(it)?, address), *it));
        Originals(self.returns.iter().filter_map(pair).collect())
    }

    /// An `.eh_frame` section for code that has been linked at `address`.
    pub fn unwind_table(&self, address: u64) -> Vec<u8> {
        unwind::table(address, &self.origins)
    }

    fn address_of(&self, label: Label, code_address: u64) -> u64 {
        code_address + self.code.position_of(label) as u64
    }
}
