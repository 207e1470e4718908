//! The words that the checks of one image read, and the handler changes.

use super::passes::Pass;
use super::{ARENA_BITS, MARK_SKEW};
use crate::moving::{Moved, OWN_WORDS, Target};
use crate::trap::Site;
use omplens_core::device::marks;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const WORD: usize = size_of::<u64>();
/// No mark has all bits, so a check that requires them traps.
const IMPOSSIBLE: u64 = u64::MAX;

pub const FURTHEST_FROM_ANCHOR: u64 = 4 << 20;
/// Zeros in front of the control words, with room for any operand that can follow an anchor.
const BLANK_WORDS: usize = OWN_WORDS + 6 * FURTHEST_FROM_ANCHOR as usize / WORD;
/// An anchor leads here if its operand is outside the arena, so that no other check passes by it.
pub const BLANK_MARKS: Target = Target::Word(OWN_WORDS * WORD + FURTHEST_FROM_ANCHOR as usize);

/// It leads here for the kernels' own memory. These marks let the reads near that operand pass, and
/// no write, which would have all threads store to them.
pub const OWN_MARKS: Target = Target::Word(OWN_MARKS_WORD * WORD - MARK_SKEW as usize);
const OWN_MARKS_WORD: usize = OWN_WORDS + 4 * FURTHEST_FROM_ANCHOR as usize / WORD;
const OWN_MARKS_REACH: usize = 4096 / WORD;

#[derive(Clone, Copy)]
pub enum Word {
    /// Where the arena of the image's device begins.
    Arena,
    /// The address of the table of the kernels' own memory.
    OwnMemory,
    NotRead,
    ShiftedByRead,
    KeptByWrite,
    SetByWrite,
}

const SHARED_WORDS: usize = Word::SetByWrite as usize + 1;

/// Each site has these.
#[derive(Clone, Copy)]
pub enum SiteWord {
    /// The bits that it does not require of the marks that it changes.
    NotRequired,
    /// The bits in which its addresses must equal the arena's start: the highest, and in its lowest
    /// byte those of its alignment.
    Compared,
    /// The address of the first of its passes, or 0.
    Passes,
}

const WORDS_A_SITE: usize = SiteWord::Passes as usize + 1;

impl From<Word> for Target {
    fn from(word: Word) -> Self {
        Self::Word((BLANK_WORDS + word as usize) * WORD)
    }
}

impl SiteWord {
    pub fn of(self, site: usize) -> Target {
        Target::Word((BLANK_WORDS + self.index(site)) * WORD)
    }

    fn index(self, site: usize) -> usize {
        SHARED_WORDS + site * WORDS_A_SITE + self as usize
    }
}

#[derive(Clone, Copy)]
pub struct Controls(&'static [AtomicU64]);

impl Controls {
    /// How many words they take, with those of the copy itself.
    pub fn word_count(moved: &Moved) -> usize {
        BLANK_WORDS + SHARED_WORDS + moved.sites.len() * WORDS_A_SITE
    }

    /// For the words that a copy has been linked with. `own_memory` is the address of a table of
    /// [`OWN_TABLE_SIZE`](super::OWN_TABLE_SIZE) bytes.
    pub fn new(words: &'static [AtomicU64], sites: &[Site], own_memory: u64) -> Self {
        let controls = Self(&words[BLANK_WORDS..]);
        for word in &words[OWN_MARKS_WORD - OWN_MARKS_REACH..OWN_MARKS_WORD + OWN_MARKS_REACH] {
            word.store(marks::READ, Relaxed);
        }
        controls.set(Word::Arena, u64::MAX);
        controls.set(Word::OwnMemory, own_memory);
        controls.set(Word::NotRead, !marks::READ);
        controls.set(Word::ShiftedByRead, marks::SHIFTED_BY_READ);
        controls.set(Word::KeptByWrite, marks::KEPT_BY_WRITE);
        controls.set(Word::SetByWrite, marks::SET_BY_WRITE);
        for site in sites {
            controls.require_alignment(site, site.natural_alignment());
        }
        controls
    }

    pub fn set_arena(self, begin: u64) {
        self.set(Word::Arena, begin);
    }

    /// The site changes marks by itself from now on, if they all have these bits.
    pub fn open(self, site: &Site, required: u64) {
        self.word(site, SiteWord::NotRequired)
            .store(!required, Relaxed);
    }

    /// The site has no passes, and traps when it next has to change a mark. All sites start like that.
    pub fn close(self, site: &Site) {
        self.open(site, IMPOSSIBLE);
        self.set_passes(site, None);
    }

    pub fn is_open(self, site: &Site) -> bool {
        self.word(site, SiteWord::NotRequired).load(Relaxed) != !IMPOSSIBLE
    }

    pub fn is_as_at_start(self, site: &Site) -> bool {
        !self.is_open(site) && self.passes(site).is_none()
    }

    /// The site traps for an address that is no multiple of this power of two.
    pub fn require_alignment(self, site: &Site, alignment: u64) {
        self.word(site, SiteWord::Compared)
            .store(u64::MAX << ARENA_BITS | (alignment - 1), Relaxed);
    }

    pub fn required_alignment(self, site: &Site) -> u64 {
        u64::from(self.word(site, SiteWord::Compared).load(Relaxed) as u8) + 1
    }

    pub(super) fn passes(self, site: &Site) -> Option<&'static Pass> {
        let address = self.word(site, SiteWord::Passes).load(Acquire);
        // SAFETY: only `set_passes` writes this word.
        unsafe { (address as *const Pass).as_ref() }
    }

    pub(super) fn set_passes(self, site: &Site, first: Option<&'static Pass>) {
        let address = first.map_or(0, |it| std::ptr::from_ref(it) as u64);
        self.word(site, SiteWord::Passes).store(address, Release);
    }

    fn word(self, site: &Site, word: SiteWord) -> &'static AtomicU64 {
        &self.0[word.index(site.number)]
    }

    fn set(self, word: Word, value: u64) {
        self.0[word as usize].store(value, Relaxed);
    }
}
