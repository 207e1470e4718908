//! Lets a thread write down its kernel's accesses, and lets someone else run its next kernel.
//!
//! While a thread's log is on, each check appends the address, the value there and what the
//! instruction does. That takes a dozen instructions and no trap. A full log calls its owner.

mod code;
mod constants;

pub(crate) use code::{Entry, Pending, divert_kernel};

use crate::trap::{self, Handler, Trap};
use omplens_core::races::Logged;
use std::cell::Cell;

/// A log is full with so many.
pub const BATCH: usize = 1024;
/// Room for a library call's accesses, which come all at once.
const SPARE: usize = 64;
const ENTRY_SIZE: u64 = size_of::<Logged>() as u64;

#[repr(C)]
struct ThreadWords {
    /// Where the next access goes. 0 while the log is off.
    cursor: Cell<u64>,
    limit: Cell<u64>,
    on_full: Cell<Option<fn()>>,
    /// Where a kernel jumps at its entry, or 0.
    diversion: Cell<u64>,
    /// Where the kernel that did so would have gone on.
    body: Cell<u64>,
}

thread_local! {
    static WORDS: ThreadWords = const {
        ThreadWords {
            cursor: Cell::new(0),
            limit: Cell::new(0),
            on_full: Cell::new(None),
            diversion: Cell::new(0),
            body: Cell::new(0),
        }
    };
}

/// The next kernel that this thread enters jumps to `target`, with its arguments in place and its
/// original address in `rax`. 0 ends that.
pub fn divert_next_kernel(target: u64) {
    WORDS.with(|it| it.diversion.set(target));
}

/// The function that does the work of the kernel which has just been diverted.
pub fn diverted_body() -> u64 {
    WORDS.with(|it| it.body.get())
}

/// One thread's. It must be off before another is switched on.
pub struct AccessLog {
    entries: Box<[Cell<Logged>]>,
    on_full: fn(),
}

impl AccessLog {
    /// `on_full` must take from the log, or switch it off. It may run other kernel code meanwhile.
    pub fn new(on_full: fn()) -> Self {
        Self {
            entries: vec![Cell::default(); BATCH + SPARE].into(),
            on_full,
        }
    }

    /// Either way it is empty afterwards.
    pub fn switch(&self, is_on: bool) {
        let begin = self.begin();
        WORDS.with(|words| {
            words.cursor.set(if is_on { begin } else { 0 });
            words.limit.set(begin + BATCH as u64 * ENTRY_SIZE);
            words.on_full.set(Some(self.on_full));
        });
    }

    /// Shows `look` the accesses so far, and then drops all but the last `kept`.
    pub fn take<R>(&self, kept: usize, look: impl FnOnce(&[Logged]) -> R) -> Option<R> {
        let bytes = WORDS.with(|it| it.cursor.get()).checked_sub(self.begin())?;
        let filled = self.entries.get(..(bytes / ENTRY_SIZE) as usize)?;
        (!filled.is_empty()).then_some(())?;
        // With the log off, nothing changes the entries.
        self.switch(false);
        // SAFETY: a cell has the layout of its value, and none is written while this lives.
        let result = look(unsafe { &*(std::ptr::from_ref(filled) as *const [Logged]) });
        let last = &filled[filled.len().saturating_sub(kept)..];
        for (to, from) in self.entries.iter().zip(last) {
            to.set(from.get());
        }
        WORDS.with(|it| it.cursor.set(self.begin() + last.len() as u64 * ENTRY_SIZE));
        Some(result)
    }

    fn begin(&self) -> u64 {
        self.entries.as_ptr() as u64
    }
}

impl Drop for AccessLog {
    fn drop(&mut self) {
        self.switch(false);
    }
}

pub fn is_logging() -> bool {
    WORDS.with(|it| it.cursor.get() != 0)
}

/// For an access that has no check of its own. [`empty_full_log`] must follow.
pub fn log_access(access: Logged) {
    WORDS.with(|words| {
        let cursor = words.cursor.get();
        if cursor != 0 && cursor + ENTRY_SIZE < words.limit.get() + SPARE as u64 * ENTRY_SIZE {
            // SAFETY: it is a cell of the log that is on, which would be off had it been dropped.
            unsafe { (cursor as *mut Logged).write(access) };
            words.cursor.set(cursor + ENTRY_SIZE);
        }
    });
}

/// From a trap's handler, with no lock held.
pub fn empty_full_log() {
    let is_full = |words: &ThreadWords| words.cursor.get() >= words.limit.get().max(1);
    if let Some(on_full) = WORDS.with(|it| it.on_full.get().filter(|_| is_full(it))) {
        trap::keeping_thread_memory(on_full);
    }
}

struct Full;

impl Handler for Full {
    fn handle(&self, _: &Trap) {
        empty_full_log();
    }
}

static FULL: &dyn Handler = &Full;
