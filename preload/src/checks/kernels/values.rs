//! The part of the judge that reads and keeps the marks of a block's bytes.

use super::STATE;
use super::image::required_for;
use super::judge::Judge;
use crate::process::device_memory::MEMORY;
use crate::process::device_memory::arena;
use crate::process::touches::{self, Toucher};
use omplens_core::device::Block;
use omplens_core::device::marks::{self, Marks, STALE, VALID, WRITTEN};
use omplens_core::effect::{Access, Effect};
use omplens_core::model::Mapping;
use omplens_core::shadow::PATTERN;
use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, Fault, Operation, Touched, Writer};
use omplens_rewriter::Loaded;
use std::sync::atomic::Ordering::Relaxed;

impl Judge<'_> {
    /// Bytes without a value have none at their destination either.
    pub fn copy(&self, from: Span, to: Span) {
        let unset = self.unset_runs(from);
        for access in (Effect::Copy { from, to }).accesses() {
            self.access(access);
        }
        if let Some(block) = MEMORY.lock().blocks.holding(to.begin) {
            for run in unset {
                let copy = Span::sized(to.begin + (run.begin - from.begin), run.len());
                block.marks(copy).update(marks::made_unset);
            }
        }
    }

    /// The first runs of bytes without a value. Any others will count as written.
    fn unset_runs(&self, span: Span) -> Vec<Span> {
        const MOST_RUNS: usize = 64;
        let mut runs = Vec::new();
        let mut memory = MEMORY.lock();
        let Some(block) = memory.blocks.holding(span.begin) else {
            return runs;
        };
        let mut rest = block.span.intersection(span);
        while runs.len() < MOST_RUNS
            && let Some(found) = block.marks(rest).first_run(marks::unset)
        {
            let run = Span::sized(rest.begin + found.start as u64, found.len() as u64);
            runs.push(run);
            rest.begin = run.end;
        }
        runs
    }

    /// Judges and marks the part of an access that lies in the block at `begin`.
    pub fn inside(&self, mut access: Access, begin: u64) {
        let mut state = STATE.lock();
        let mut memory = MEMORY.lock();
        let launches = memory.blocks.launches;
        let Some(block) = memory.blocks.holding(begin) else {
            return;
        };
        access.span = block.span.intersection(access.span);
        let marks = block.marks(access.span);
        let mut required = required_for(access.operation);
        let mut found = None;
        let mut empty_inbox = None;
        if access.operation.reads() && !marks.all_have(required) {
            found = self.without_value(block, access, &marks);
            if found.is_none() {
                empty_inbox = self.without_any_value(block);
            }
            let is_tolerated =
                !self.only_copies && !self.image.use_of(self.site, Loaded::Whole).is_used;
            if found.is_some() || is_tolerated {
                required = VALID;
            }
        }
        let described = block.describe();
        if access.operation.reads() {
            block.reader = Some(self.image.code(self.site));
        }
        if access.operation.writes() && self.note_write(block, launches) {
            state.first_writes.push(begin);
        }
        marks.apply(access.operation);
        self.image.open(&mut state, self.site, required);
        drop((memory, state));
        self.tell_history(access, described);

        // Copying is no use, but the host has filled this buffer and never sent it, as with a halo.
        if empty_inbox.is_some_and(|it| (self.launch.plan.has_host_changed)(&it)) {
            found = Some(Found {
                fault: Fault::Unset,
                offset: 0,
            });
        }
        if let Some(found) = found {
            access.span.begin += found.offset as u64;
            self.report(found.fault, access, Some(described));
        }
    }

    /// Gives the mapping of a block in which nothing is set, once in each launch.
    fn without_any_value(&self, block: &mut Block) -> Option<Mapping> {
        let is_first =
            std::mem::replace(&mut block.compared_for, self.launch.number) < self.launch.number;
        let is_empty =
            is_first && !block.usage.lent && !block.all_marks().any_has(marks::USABLE | STALE);
        Some(block.link.filter(|_| is_empty)?.mapping)
    }

    fn tell_history(&self, access: Access, block: DeviceBlock) {
        let site = Some(self.launch.plan.site);
        let toucher = Toucher {
            instruction: self.site.address(),
            site,
        };
        if let (Some(origin), Some(address)) = (block.origin, block.to_host(access.span.begin)) {
            let describe = || Touched {
                address,
                site,
                operation: access.operation,
                stack: vec![self.image.code(self.site)],
            };
            touches::note(toucher, origin, describe);
        }
    }

    /// Whether it is the block's first.
    fn note_write(&self, block: &mut Block, launches: u64) -> bool {
        block.written_in = launches;
        let earlier = block.usage.writer.replace(Writer {
            site: self.launch.plan.site,
            code: self.image.code(self.site),
        });
        earlier.is_none() && !block.all_marks().any_has(WRITTEN)
    }

    fn without_value(&self, block: &mut Block, access: Access, marks: &Marks) -> Option<Found> {
        if let Some(offset) = marks.position(|word| word & STALE) {
            let fault = Fault::Stale;
            return Some(Found { fault, offset });
        }
        let offset = marks.position(marks::unset)?;
        // A library computes a new value from the old one, as `rand_r` does.
        let is_used_by_library =
            access.operation == Operation::Update && !marks.any_has(marks::USABLE);
        if self.only_copies && !is_used_by_library {
            return None;
        }
        if was_written_unseen(block, access.span) {
            block.usage.lent = true;
            marks.update(marks::after_copy_in);
            return None;
        }
        let loaded = if marks.any_has(marks::USABLE) {
            Loaded::Part
        } else {
            Loaded::Whole
        };
        let fault = Fault::Unset;
        let is_used = self.only_copies || self.image.use_of(self.site, loaded).is_used;
        is_used.then_some(Found { fault, offset })
    }
}

struct Found {
    fault: Fault,
    /// From the start of the access to its first bad byte.
    offset: usize,
}

/// The host, or a library for the kernel, can write to a block without leaving marks. The pattern
/// in the words around the access is then gone.
fn was_written_unseen(block: &Block, span: Span) -> bool {
    const WORD: u64 = size_of::<u64>() as u64;
    if !arena::covers(span) {
        return false;
    }
    let first = span.begin - span.begin % WORD;
    let bytes = arena::contents(span)
        .iter()
        .flat_map(|word| word.load(Relaxed).to_le_bytes());
    (first..).zip(bytes).any(|(address, byte)| {
        !PATTERN.contains(&byte) && block.marks(Span::sized(address, 1)).any(marks::unset)
    })
}
