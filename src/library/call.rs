//! A call that is about to happen, with the memory that its arguments point to.

use crate::POINTER_SIZE;
use crate::effect::Effect;
use crate::span::Span;

/// Strings are read in aligned pieces of this size, none of which crosses a page.
const PIECE: u64 = 256;
/// Nothing tells how many arguments an unknown function has. So many on the stack are assumed.
const ASSUMED_ON_STACK: u64 = 16;
/// So much of what an argument points to is searched for further pointers.
const SEARCHED_BEHIND: u64 = 256;

/// As x86-64 passes integers and pointers.
#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    pub registers: [u64; 6],
    /// The address of those that the registers had no room for.
    pub stack: u64,
}

pub trait Memory {
    /// `None` if reading would fault.
    fn read(&self, span: Span) -> Option<Vec<u8>>;
}

pub struct Call<'a> {
    pub arguments: Arguments,
    pub memory: &'a dyn Memory,
}

impl Call<'_> {
    /// What may be a pointer that the function can follow: its arguments, and the first words of
    /// what those in registers point to. Most are no arguments at all, but leftovers.
    pub fn possible_pointers(&self) -> Vec<u64> {
        let Arguments { registers, stack } = self.arguments;
        let mut values = registers.to_vec();
        values.extend(self.words(Span::sized(stack, ASSUMED_ON_STACK * POINTER_SIZE)));
        for register in registers {
            let first = register - register % POINTER_SIZE;
            values.extend(self.words(Span::sized(first, SEARCHED_BEHIND)));
        }
        values
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        self.words(Span::sized(address, POINTER_SIZE)).pop()
    }

    /// As many as can be read.
    fn words(&self, span: Span) -> Vec<u64> {
        let bytes = Vec::from_iter(self.bytes_from(span.begin).take(span.len() as usize));
        let (words, _) = bytes.as_chunks();
        words.iter().map(|word| u64::from_le_bytes(*word)).collect()
    }

    /// As far as they can be read.
    pub(super) fn bytes_from(&self, begin: u64) -> impl Iterator<Item = u8> {
        let next_piece = |at: &u64| (at - at % PIECE).checked_add(PIECE);
        std::iter::successors(Some(begin), next_piece)
            .map_while(|at| self.memory.read(Span::sized(at, PIECE - at % PIECE)))
            .flatten()
    }

    /// The number of bytes up to and with the first that `ends`, or that cannot be read.
    pub(super) fn length_up_to(
        &self,
        begin: u64,
        most: u64,
        mut ends: impl FnMut(u8) -> bool,
    ) -> u64 {
        let bytes = self.bytes_from(begin).take(most as usize);
        let passed = bytes.take_while(|byte| !ends(*byte)).count() as u64;
        most.min(passed + 1)
    }

    /// With its terminator.
    pub(super) fn string_size(&self, begin: u64) -> u64 {
        self.string_size_up_to(begin, u64::MAX)
    }

    pub(super) fn string_size_up_to(&self, begin: u64, most: u64) -> u64 {
        self.length_up_to(begin, most, |byte| byte == 0)
    }

    pub(super) fn string(&self, begin: u64) -> Effect {
        Effect::read(begin, self.string_size(begin))
    }
}
