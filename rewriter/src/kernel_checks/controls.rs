//! The words that the checks of one image read, and the handler changes.

use super::ARENA_BITS;
use crate::moving::{Moved, OWN_WORDS, Target};
use crate::trap::Site;
use omplens_core::device::marks;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const WORD: usize = size_of::<u64>();
/// No mark has all bits, so a check that requires them traps.
const IMPOSSIBLE: u64 = u64::MAX;

pub const FURTHEST_FROM_ANCHOR: u64 = 4 << 20;
/// Zeros in front of the control words, with room for any operand that can follow an anchor.
const BLANK_WORDS: usize = OWN_WORDS + 3 * FURTHEST_FROM_ANCHOR as usize / WORD;
/// An anchor leads here if its operand is outside the arena, so that no other check passes by it.
pub const BLANK_MARKS: Target = Target::Word(OWN_WORDS * WORD + FURTHEST_FROM_ANCHOR as usize);

#[derive(Clone, Copy)]
pub enum Word {
    /// The high bits of the addresses in the arena of the image's device.
    Arena,
    /// Rises with each launch, and so outdates every thread's cache.
    Epoch,
    NotRead,
    ShiftedByRead,
    KeptByWrite,
    SetByWrite,
    /// Where the sites' words begin: the bits that each does not require of the marks that it
    /// changes.
    NotRequired,
}

impl From<Word> for Target {
    fn from(word: Word) -> Self {
        Self::Word((BLANK_WORDS + word as usize) * WORD)
    }
}

pub fn not_required_by(site: usize) -> Target {
    Target::Word((BLANK_WORDS + Word::NotRequired as usize + site) * WORD)
}

#[derive(Clone, Copy)]
pub struct Controls(&'static [AtomicU64]);

impl Controls {
    /// How many words they take, with those of the copy itself.
    pub fn word_count(moved: &Moved) -> usize {
        BLANK_WORDS + Word::NotRequired as usize + moved.sites.len()
    }

    /// For the words that a copy has been linked with.
    pub fn new(words: &'static [AtomicU64]) -> Self {
        let controls = Self(&words[BLANK_WORDS..]);
        controls.set(Word::Arena, u64::MAX);
        controls.set(Word::NotRead, !marks::READ);
        controls.set(Word::ShiftedByRead, marks::SHIFTED_BY_READ);
        controls.set(Word::KeptByWrite, marks::KEPT_BY_WRITE);
        controls.set(Word::SetByWrite, marks::SET_BY_WRITE);
        controls.forget_caches();
        controls
    }

    pub fn set_arena(self, begin: u64) {
        self.set(Word::Arena, begin >> ARENA_BITS);
    }

    pub fn forget_caches(self) {
        static EPOCHS: AtomicU64 = AtomicU64::new(1);
        self.set(Word::Epoch, EPOCHS.fetch_add(1, Relaxed));
    }

    /// The site changes marks by itself from now on, if they all have these bits.
    pub fn open(self, site: &Site, required: u64) {
        self.0[Word::NotRequired as usize + site.number].store(!required, Relaxed);
    }

    /// The site traps when it next has to change a mark. All sites start like that.
    pub fn close(self, site: &Site) {
        self.open(site, IMPOSSIBLE);
    }

    pub fn is_open(self, site: &Site) -> bool {
        self.0[Word::NotRequired as usize + site.number].load(Relaxed) != !IMPOSSIBLE
    }

    pub(super) fn epoch(self) -> u64 {
        self.0[Word::Epoch as usize].load(Relaxed)
    }

    fn set(self, word: Word, value: u64) {
        self.0[word as usize].store(value, Relaxed);
    }
}
