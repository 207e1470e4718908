//! Leads each original function into its copy, for callers outside the image.

use super::assembler::{self, JUMP};
use crate::image::discovery::is_padding;
use crate::image::program::Program;
use crate::image::{Function, Image};
use iced_x86::Instruction;
use omplens_core::span::Span;

const JUMP_SIZE: u64 = 5;
/// A short jump to the long one just before it.
const HOP_BACK: [u8; 2] = [SHORT_JUMP, -7i8 as u8];
const SHORT_JUMP: u8 = 0xeb;

pub struct Patch {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Patch {
    /// `None` if the target is out of reach.
    pub(crate) fn jump(address: u64, target: u64) -> Option<Self> {
        let mut bytes = JUMP.to_vec();
        bytes.extend(assembler::distance(address + JUMP_SIZE, target)?.to_le_bytes());
        Some(Self { address, bytes })
    }

    pub(crate) fn short_jump(address: u64, step: i8) -> Self {
        let bytes = vec![SHORT_JUMP, step as u8];
        Self { address, bytes }
    }
}

/// Where the jump to a function's copy goes.
#[derive(Clone, Copy)]
pub enum Room {
    AtEntry(u64),
    /// The function at this address is too short, so the jump is in dead code before it.
    Before(u64),
}

impl Room {
    pub fn find(image: &Image, program: &Program, function: &Function) -> Option<Self> {
        let entry = function.span.begin;
        if fits_at_entry(image, program, function) {
            Some(Self::AtEntry(entry))
        } else {
            fits_before(image, program, function).then_some(Self::Before(entry))
        }
    }

    /// `None` if the copy is out of reach.
    pub fn patch(self, copy: u64) -> Option<Patch> {
        let address = match self {
            Self::AtEntry(entry) => entry,
            Self::Before(entry) => entry - JUMP_SIZE,
        };
        let mut patch = Patch::jump(address, copy)?;
        if let Self::Before(_) = self {
            patch.bytes.extend(HOP_BACK);
        }
        Some(patch)
    }
}

/// The jump may reach past a tiny function's end, but only into padding.
fn fits_at_entry(image: &Image, program: &Program, function: &Function) -> bool {
    let jump = Span::sized(function.span.begin, JUMP_SIZE);
    let following = image.decoder_at(function.span.end).into_iter();
    let mut overwritten = following.take_while(|it| it.ip() < jump.end);
    let is_free = |it: Instruction| is_padding(&it) && image.function_at(it.ip()).is_none();
    // After a `catch`, the original code goes on, and may loop back.
    let is_needed = |address| image.catches && program.branch_targets.contains(&address);
    image.code_span().covers(jump)
        && overwritten.all(is_free)
        && !(jump.begin + 1..jump.end).any(is_needed)
}

/// What precedes a function is padding, start-up code that has run, or the end of another function,
/// whose copy runs in its place.
fn fits_before(image: &Image, program: &Program, function: &Function) -> bool {
    let jump = Span::sized(function.span.begin - JUMP_SIZE, JUMP_SIZE);
    let before = image
        .functions
        .partition_point(|it| it.span.begin < function.span.begin);
    let is_dead = image.functions[..before].last().is_none_or(|previous| {
        previous.span.begin + JUMP_SIZE <= jump.begin
            && program.refused.iter().all(|it| it.span != previous.span)
    });
    is_dead
        && !image.catches
        && image.code_span().covers(jump)
        && function.span.len() >= HOP_BACK.len() as u64
}
