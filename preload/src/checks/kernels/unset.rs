//! Tells whether a load of bytes without a value is a use, and follows the copies that are none.
//!
//! The rewriter's `dataflow` follows the value along the thread's own path, for a site's first loads
//! and then ever more rarely. Unset bytes hold a pattern. So where a value was seen to be copied to a
//! block, that block is searched for the pattern after the kernel, and those bytes are unset again.
//! That misses values of one or two bytes.

use super::judge::Judge;
use super::state::State;
use crate::base::lock::Map;
use crate::process::device_memory::{MEMORY, arena};
use crate::process::trace;
use omplens_core::device::marks::{self, USABLE, WRITTEN};
use omplens_core::device::{Block, UnsetCopy};
use omplens_core::shadow::PATTERN;
use omplens_core::span::Span;
use omplens_core::trace::{UnsetCopied, UnsetSource};
use omplens_rewriter::{Followed, Loaded};
use std::sync::atomic::Ordering::Relaxed;

/// So many of a site's loads are followed one after another, and as many again in later launches.
const FOLLOWED_IN_A_ROW: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Used,
    /// Not by this load, and the next one may be.
    Open,
    Harmless,
}

/// By the address of their site.
pub type Histories = Map<usize, History>;

#[derive(Default)]
pub struct History {
    loads: u64,
    was_used: bool,
}

/// A block to which a running kernel copies unset bytes.
pub struct Destination {
    address: u64,
    source: UnsetSource,
}

impl Judge<'_> {
    pub fn follow_unset(
        &self,
        state: &mut State,
        followed: Followed,
        source: UnsetSource,
    ) -> Verdict {
        let in_general = match followed {
            Followed::Loaded(loaded) => Some(self.image.use_of(self.site, loaded)),
            Followed::Piece(_) => Some(self.image.use_of(self.site, Loaded::Part)),
            Followed::Copied { .. } => None,
        };
        let site = std::ptr::from_ref(self.site).addr();
        let history = state.histories.entry(site).or_default();
        history.loads += 1;
        let loads = history.loads;
        if loads == FOLLOWED_IN_A_ROW && in_general.is_some_and(|it| it.may_be_used) {
            trace::notice(format!(
                "a kernel loads unset values that it uses only under a condition, which was looked \
                 at for the first {FOLLOWED_IN_A_ROW} of them and then rarely"
            ));
        }
        let is_likely = history.was_used || in_general.is_some_and(|it| it.is_used);
        if loads > 2 * FOLLOWED_IN_A_ROW && !loads.is_power_of_two() && !is_likely {
            return Verdict::Harmless;
        }

        let found = self.use_by_thread(followed);
        if found.is_used {
            history.was_used = true;
            return Verdict::Used;
        }
        if let Some(address) = found.copied_to.filter(|it| arena::holds(*it)) {
            state.destinations.push(Destination { address, source });
        }
        if loads < FOLLOWED_IN_A_ROW {
            Verdict::Open
        } else {
            Verdict::Harmless
        }
    }
}

/// No kernel may be running.
pub fn mark_copies(thread: u32, mut destinations: Vec<Destination>) {
    let blocks = &mut MEMORY.lock().blocks;
    destinations.dedup_by_key(|it| {
        let begin = blocks.holding(it.address).map(|block| block.span.begin);
        (begin, it.source.block.span.begin)
    });
    let mut searched = Vec::new();
    for Destination { address, source } in destinations {
        // Setting a bit-field can leave the pattern as it was, and its copy would look the same.
        if blocks
            .holding(source.address)
            .is_some_and(|it| has_set_pattern(it))
        {
            continue;
        }
        let Some(block) = blocks.holding(address) else {
            continue;
        };
        if searched.contains(&block.span.begin) {
            continue;
        }
        searched.push(block.span.begin);
        let mut hull: Option<Span> = None;
        for copy in with_the_pattern(block.span) {
            let marks = block.marks(copy);
            if marks.all_have(WRITTEN) {
                marks.update(marks::made_unset);
                hull = Some(hull.map_or(copy, |it| it.hull(copy)));
            }
        }
        if let Some(span) = hull {
            note_copy(thread, block, UnsetCopy { span, source });
        }
    }
}

fn has_set_pattern(block: &Block) -> bool {
    with_the_pattern(block.span).any(|half| block.marks(half).any_has(USABLE))
}

pub fn note_copy(thread: u32, block: &mut Block, copy: UnsetCopy) {
    block.usage.wrote = true;
    let UnsetCopy { span, source } = copy;
    if block.unset_copy.replace(Box::new(copy)).is_none() {
        trace::write(UnsetCopied {
            thread,
            block: block.describe(),
            span,
            source,
        });
    }
}

/// The aligned half words of a block that have either half of it.
fn with_the_pattern(block: Span) -> impl Iterator<Item = Span> {
    const HALF: u64 = size_of::<u32>() as u64;
    let halves = |word: u64| [word as u32, (word >> u32::BITS) as u32];
    let pattern = halves(u64::from_le_bytes(PATTERN));
    let words = arena::contents(block).iter();
    let values = words.flat_map(move |word| halves(word.load(Relaxed)));
    let addresses = (block.begin & !(2 * HALF - 1)..).step_by(HALF as usize);
    let found = addresses
        .zip(values)
        .filter(move |(_, value)| pattern.contains(value));
    found.map(|(address, _)| Span::sized(address, HALF))
}
