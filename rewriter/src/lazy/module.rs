//! A module whose functions are moved while it runs: its tables, and the steps that change them.

use super::copy::{self, Checks, OWN_WORDS, Targets, Word, Writer};
use super::reentry::{self, LONG_JUMP, Plan, SHORT_JUMP};
use super::site::{LARGEST_NUMBER, Site};
use super::{handlers, unwind};
use crate::image::discovery::is_padding;
use crate::image::program::Decoded;
use crate::image::{Function, Image};
use crate::moving::{self, Patch, relative};
use crate::trap::{self, Handler};
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use omplens_core::span::Span;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

/// Checks make code about six times as long, and only what runs is copied.
const GROWTH: usize = 12;
const ROOM_FOR_A_STUB: usize = 32;
const SMALLEST_ROOM: usize = 1 << 20;
/// The copies must stay within reach of the module.
const LARGEST_ROOM: usize = 512 << 20;
const FUNCTION_ALIGNMENT: usize = 16;
/// In the table of distances, which has 0 for what is not known yet.
const STAYS: i32 = 1;

/// How many elements each of the [`Places`] needs.
pub struct Sizes {
    pub code: usize,
    pub words: usize,
    pub distances: usize,
}

/// Zeroed memory. The code and the words must lie within reach of the module.
pub struct Places {
    /// It can be run, and grows while other threads run it.
    pub code: &'static [AtomicU8],
    pub words: &'static [AtomicU64],
    /// For each byte of the original code: one more than the distance to its instruction's copy.
    pub distances: &'static [AtomicI32],
    /// For each byte of `code`: the offset of the original instruction that it stands for.
    pub origins: &'static [AtomicU32],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// It has data among its instructions, or an instruction that cannot be moved.
    Code,
    /// There is no room for a jump back into the copy, or for the copy itself.
    Room,
}

pub struct Module {
    pub image: Image,
    /// What each function's entry in the unwind table gives as its exception handlers, by its address.
    handler_areas: FxHashMap<u64, &'static [u8]>,
    places: Places,
    used: AtomicUsize,
}

impl Sizes {
    /// `None` if the module is too large.
    pub fn of(image: &Image) -> Option<Self> {
        let stubs = image.functions.len() * ROOM_FOR_A_STUB;
        (image.code.len() as u64 <= LARGEST_NUMBER).then(|| Self {
            code: (image.code.len() * GROWTH + stubs + SMALLEST_ROOM).min(LARGEST_ROOM),
            words: OWN_WORDS + image.functions.len(),
            distances: image.code.len(),
        })
    }
}

impl Module {
    pub fn new(image: Image, handler_areas: FxHashMap<u64, &'static [u8]>, places: Places) -> Self {
        let set = |word: Word, value| places.words[word as usize].store(value, Relaxed);
        set(Word::TrapEntry, trap::entry_address());
        set(Word::GlanceEntry, trap::glance_address());
        set(Word::CodeAddress, image.code_address);
        set(Word::Distances, places.distances.as_ptr() as u64);
        Self {
            image,
            handler_areas,
            places,
            used: AtomicUsize::new(0),
        }
    }

    /// This must precede the first patch.
    pub fn set_handler(&self, handler: &'static dyn Handler) {
        self.places.words[Word::Handler as usize].store(trap::leak(handler), Relaxed);
    }

    pub fn copies(&self) -> Span {
        Span::sized(
            self.places.code.as_ptr() as u64,
            self.places.code.len() as u64,
        )
    }

    /// An `.eh_frame` section for all copies, also those that are still to come.
    pub fn unwind_table(&self) -> Vec<u8> {
        let origins = self.places.origins.as_ptr() as u64;
        unwind::table(self.copies(), origins, self.image.code_address)
    }

    /// Whether a jump fits at a function's entry. It may reach past the end, but only into padding.
    pub fn has_room_at_entry(&self, function: &Function) -> bool {
        let jump = Span::sized(function.span.begin, LONG_JUMP);
        if function.span.covers(jump) {
            return true;
        }
        let following = self.image.decoder_at(function.span.end).into_iter();
        let mut overwritten = following.take_while(|it| it.ip() < jump.end);
        self.image.code_span().covers(jump)
            && overwritten.all(|it| is_padding(&it) && self.image.function_at(it.ip()).is_none())
    }

    /// Writes a stub for each function that is `wanted`, and gives the patches that lead there. The
    /// others stay as they are for good.
    pub fn stubs(&self, mut is_wanted: impl FnMut(&Function) -> bool) -> Option<Vec<Patch>> {
        let mut out = Writer::new(&self.image);
        let mut stubs = Vec::new();
        for (index, function) in self.image.functions.iter().enumerate() {
            if !is_wanted(function) {
                self.distance(function.span.begin).store(STAYS, Relaxed);
                continue;
            }
            let start = out.code.label();
            out.code.place(start);
            out.stand_for(function.span.begin);
            let jump = Instruction::with1(Code::Jmp_rm64, relative());
            out.code
                .add_relative(jump, copy::word_at(OWN_WORDS + index));
            stubs.push((index, out.code.position_of(start), out.code.position()));
            out.trap(Site::Entry(index as u32));
            out.code.jump(start);
        }
        let address = self.link(&out)?;
        let mut patches = Vec::new();
        for (index, start, trap) in stubs {
            self.places.words[OWN_WORDS + index].store(address + trap as u64, Relaxed);
            patches.push(Patch::jump(
                self.image.functions[index].span.begin,
                address + start as u64,
            )?);
        }
        Some(patches)
    }

    /// Whether a function's first word, as it is in memory, is our jump.
    pub fn is_jump_to_stub(&self, function: &Function, word: u64) -> bool {
        let (bytes, address) = (word.to_le_bytes(), function.span.begin);
        let first = Decoder::with_ip(u64::BITS, &bytes, address, DecoderOptions::NONE).decode();
        first.is_jmp_near() && self.copies().contains(first.near_branch_target())
    }

    /// Whether it is known where the code at this address runs.
    pub fn is_settled(&self, address: u64) -> bool {
        self.distance(address).load(Relaxed) != 0
    }

    /// The functions that must move together with the one that holds an address: compilers put the
    /// rarely run part of a function elsewhere, and jump between the two.
    pub fn unit_at(&self, address: u64) -> Vec<&Function> {
        let mut unit = Vec::from_iter(self.image.function_at(address));
        unit.retain(|it| !self.is_settled(it.span.begin));
        let mut next = 0;
        while let Some(&function) = unit.get(next) {
            next += 1;
            for (target, is_call) in self.exits(function) {
                let Some(other) = self.image.function_at(target) else {
                    continue;
                };
                let leads_inside = |(to, _)| self.image.is_inside_function(to);
                let is_part =
                    target != other.span.begin || (!is_call && self.exits(other).any(leads_inside));
                let is_new = unit.iter().all(|it| it.span != other.span);
                if is_part && is_new && !self.is_settled(other.span.begin) {
                    unit.push(other);
                }
            }
        }
        unit
    }

    /// The targets of its direct branches to other functions, and whether each is a call.
    fn exits(&self, function: &Function) -> impl Iterator<Item = (u64, bool)> {
        let span = function.span;
        let instructions = self.image.decoder_at(span.begin).into_iter();
        let inside = instructions.take_while(move |it| it.ip() < span.end);
        let branches = inside.filter(|it| it.op0_kind() == OpKind::NearBranch64);
        let targets = branches.map(|it| (it.near_branch_target(), it.is_call_near()));
        targets.filter(move |(target, _)| !span.contains(*target))
    }

    /// Copies a unit, has `apply` patch the original, and leads its entries to the copy. Callers take
    /// turns. `is_running` if one of its calls has yet to return.
    pub fn move_unit(
        &self,
        unit: &[&Function],
        is_running: bool,
        checks: &mut dyn Checks,
        apply: impl FnOnce(&[Patch]) -> bool,
    ) -> Result<(), Refusal> {
        let mut out = Writer::new(&self.image);
        let mut targets = Targets {
            labels: FxHashMap::default(),
            copied: &|address| self.copy_of(address),
        };
        let mut parts = Vec::new();
        for function in unit {
            let decoded = Decoded::new(&self.image, function);
            for instruction in &decoded.instructions {
                targets.labels.insert(instruction.ip(), out.code.label());
            }
            let plan = self.plan(&decoded, is_running)?;
            parts.push((decoded, plan));
        }
        for (decoded, plan) in &parts {
            out.function(decoded, plan, &targets, checks);
        }

        let start = self.link(&out).ok_or(Refusal::Room)?;
        let copy_of = |original| start + out.code.position_of(targets.labels[&original]) as u64;
        let mut patches = Vec::new();
        for reentry in parts.iter().flat_map(|(_, plan)| plan.reentries.values()) {
            patches
                .push(Patch::jump(reentry.jump_at, copy_of(reentry.address)).ok_or(Refusal::Room)?);
            if reentry.jump_at != reentry.address {
                let step = reentry.jump_at.wrapping_sub(reentry.address + SHORT_JUMP);
                patches.push(Patch::short_jump(reentry.address, step as i8));
            }
        }
        if !apply(&patches) {
            return Err(Refusal::Room);
        }
        for original in targets.labels.keys() {
            let distance = copy_of(*original).wrapping_sub(*original) as i32;
            self.distance(*original).store(distance + STAYS, Release);
        }
        for function in unit {
            self.entry(function)
                .store(copy_of(function.span.begin), Release);
        }
        Ok(())
    }

    /// The patch that gives a function its own first bytes back.
    pub fn unpatch(&self, function: &Function) -> Patch {
        let address = function.span.begin;
        let bytes = self.image.bytes_from(address)[..LONG_JUMP as usize].to_vec();
        Patch { address, bytes }
    }

    /// From now on, the code at this address runs where it is, unless it has a copy.
    pub fn leave(&self, address: u64) {
        if self.is_settled(address) {
            return;
        }
        self.distance(address).store(STAYS, Release);
        if let Some(function) = self
            .image
            .function_at(address)
            .filter(|it| it.span.begin == address)
        {
            self.entry(function).store(address, Release);
        }
    }

    fn plan(&self, decoded: &Decoded, is_running: bool) -> Result<Plan, Refusal> {
        let span = decoded.function.span;
        let reads_itself = |it: &Instruction| {
            it.is_ip_rel_memory_operand()
                && it.mnemonic() != Mnemonic::Lea
                && span.contains(it.ip_rel_memory_address())
        };
        let splits_one = |it: &Instruction| {
            it.op0_kind() == OpKind::NearBranch64
                && span.contains(it.near_branch_target())
                && decoded.index_of(it.near_branch_target()).is_none()
        };
        if !decoded.has_movable_code()
            || decoded
                .instructions
                .iter()
                .any(|it| reads_itself(it) || splits_one(it))
        {
            return Err(Refusal::Code);
        }
        let mut pads = match self.handler_areas.get(&span.begin) {
            Some(area) => handlers::landing_pads(area).ok_or(Refusal::Code)?,
            None => Vec::new(),
        };
        for pad in &mut pads {
            *pad = pad.wrapping_add(span.begin);
            decoded.index_of(*pad).ok_or(Refusal::Code)?;
        }

        // A call that is followed only by a return needs no way back.
        let mut span = span;
        if let [.., call, last] = &decoded.instructions[..]
            && copy::is_call(call)
            && matches!(last.mnemonic(), Mnemonic::Ret | Mnemonic::Hlt)
        {
            span.end = last.ip();
        }
        let calls = decoded.instructions.iter().filter(|it| copy::is_call(it));
        let calls = Vec::from_iter(calls.map(|it| Span::between(it.ip(), it.next_ip())));
        let returns = calls.iter().map(|it| it.end).filter(|it| *it < span.end);
        let entries = Vec::from_iter(returns.chain(pads.iter().copied()));
        let plan = reentry::plan(span, &calls, entries.clone());
        // Without a way back, a call is made from the copy. An unwinder cannot be told that.
        let needed = if is_running { entries } else { pads };
        if needed.iter().all(|it| plan.reentries.contains_key(it)) {
            Ok(plan)
        } else {
            Err(Refusal::Room)
        }
    }

    /// Puts code behind what is there, and gives its address.
    fn link(&self, out: &Writer) -> Option<u64> {
        let start = self.used.load(Relaxed).next_multiple_of(FUNCTION_ALIGNMENT);
        let room = self.places.code.get(start..start + out.code.position())?;
        let address = room.as_ptr() as u64;
        let places = moving::Places {
            words: self.places.words.as_ptr() as u64,
            distances: 0,
        };
        for (place, byte) in room.iter().zip(out.code.linked(address, places)?) {
            place.store(byte, Relaxed);
        }
        let ends = out
            .origins
            .iter()
            .skip(1)
            .map(|it| it.position)
            .chain([room.len()]);
        for (origin, end) in out.origins.iter().zip(ends) {
            let offset = (origin.original - self.image.code_address) as u32;
            for place in &self.places.origins[start + origin.position..start + end] {
                place.store(offset, Relaxed);
            }
        }
        self.used.store(start + room.len(), Relaxed);
        Some(address)
    }

    fn copy_of(&self, original: u64) -> Option<u64> {
        if !self.image.code_span().contains(original) {
            return None;
        }
        let distance = self.distance(original).load(Relaxed);
        (distance != 0).then(|| original.wrapping_add_signed((distance - STAYS).into()))
    }

    fn distance(&self, address: u64) -> &AtomicI32 {
        &self.places.distances[(address - self.image.code_address) as usize]
    }

    fn entry(&self, function: &Function) -> &AtomicU64 {
        let functions = &self.image.functions;
        let index = functions.partition_point(|it| it.span.begin < function.span.begin);
        &self.places.words[OWN_WORDS + index]
    }
}
