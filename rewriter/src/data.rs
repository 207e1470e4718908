//! The words that the checks of one image read, and the handler changes.

use crate::assembler::Target;
use crate::site::Site;
use crate::{ARENA_BITS, trap};
use omplens_core::marks;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const WORD: usize = size_of::<u64>();
/// No mark has all bits, so a check that requires them traps.
const IMPOSSIBLE: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum Word {
    /// The high bits of the addresses in the arena of the image's device.
    Arena,
    /// Rises with each launch, and so outdates every thread's cache.
    Epoch,
    Handler,
    TrapEntry,
    CodeAddress,
    Read,
    ShiftedByRead,
    KeptByWrite,
    SetByWrite,
    /// Where the sites' words begin: the bits that each requires of the marks that it changes.
    Required,
}

impl From<Word> for Target {
    fn from(word: Word) -> Self {
        Self::Word(word as usize * WORD)
    }
}

pub fn required_by(site: usize) -> Target {
    Target::Word((Word::Required as usize + site) * WORD)
}

pub fn word_count(sites: usize) -> usize {
    Word::Required as usize + sites
}

#[derive(Clone, Copy)]
pub struct Controls(&'static [AtomicU64]);

impl Controls {
    pub(crate) fn new(words: &'static [AtomicU64], code_address: u64) -> Self {
        for word in words {
            word.store(IMPOSSIBLE, Relaxed);
        }
        let controls = Self(words);
        controls.set(Word::TrapEntry, trap::entry_address());
        controls.set(Word::CodeAddress, code_address);
        controls.set(Word::Read, marks::READ);
        controls.set(Word::ShiftedByRead, marks::SHIFTED_BY_READ);
        controls.set(Word::KeptByWrite, marks::KEPT_BY_WRITE);
        controls.set(Word::SetByWrite, marks::SET_BY_WRITE);
        controls.forget_caches();
        controls
    }

    /// This must precede the first patch.
    pub fn set_handler(self, handler: &'static dyn trap::Handler) {
        let thin: &&dyn trap::Handler = Box::leak(Box::new(handler));
        self.set(Word::Handler, std::ptr::from_ref(thin) as u64);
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
        self.0[Word::Required as usize + site.number].store(required, Relaxed);
    }

    /// The site traps when it next has to change a mark. All sites start like that.
    pub fn close(self, site: &Site) {
        self.open(site, IMPOSSIBLE);
    }

    pub fn is_open(self, site: &Site) -> bool {
        self.0[Word::Required as usize + site.number].load(Relaxed) != IMPOSSIBLE
    }

    pub(crate) fn epoch(self) -> u64 {
        self.0[Word::Epoch as usize].load(Relaxed)
    }

    fn set(self, word: Word, value: u64) {
        self.0[word as usize].store(value, Relaxed);
    }
}
