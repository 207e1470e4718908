//! The part of the judge that reads and keeps the marks of a block's bytes.

use super::STATE;
use super::image::required_for;
use super::judge::Judge;
use super::report::{self, Bad};
use super::state::State;
use super::unset::{self, Verdict};
use crate::process::device_memory::MEMORY;
use crate::process::device_memory::arena;
use crate::process::touches::{self, Toucher};
use omplens_core::device::marks::{self, Marks, STALE, VALID, WRITTEN};
use omplens_core::device::{Block, UnsetCopy};
use omplens_core::effect::{Access, Effect};
use omplens_core::model::Mapping;
use omplens_core::shadow::PATTERN;
use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, Fault, Operation, Touched, UnsetSource, Writer};
use omplens_rewriter::{Allowance, Followed, LONGEST_LIST, Loaded};
use std::sync::atomic::Ordering::Relaxed;

/// What is wrong with the bytes that an access reads.
struct Lack {
    fault: Fault,
    /// From the start of the access to its first bad byte.
    offset: u64,
    verdict: Verdict,
}

impl Judge<'_> {
    /// Bytes without a value have none at their destination either.
    pub fn copy(&self, from: Span, to: Span) {
        let source = self.unset_source_in(from);
        self.copy_target.set(Some(to));
        for access in (Effect::Copy { from, to }).accesses() {
            self.access(access);
        }
        self.copy_target.set(None);
        let blocks = &mut MEMORY.lock().blocks;
        if let Some((marks, source)) = source
            && let Some(block) = blocks.holding(to.begin)
            && block.span.covers(to)
        {
            block.marks(to).write_copy_of(&marks);
            // The site's further copies go by without the judge.
            let span = Span::between(to.begin, block.span.end);
            unset::note_copy(self.launch.thread, block, UnsetCopy { span, source });
        }
    }

    fn unset_source_in(&self, span: Span) -> Option<(Marks<'static>, UnsetSource)> {
        let memory = MEMORY.lock();
        let block = memory.blocks.live_at(span.begin)?;
        let marks = Some(block.marks(span)).filter(|_| block.span.covers(span))?;
        let first = span.begin + marks.position(marks::unset)? as u64;
        Some((marks, self.source_of(block, first)))
    }

    /// Where an unset byte of a block was unset to begin with.
    fn source_of(&self, block: &Block, address: u64) -> UnsetSource {
        block.unset_source(address).unwrap_or(UnsetSource {
            block: block.describe(),
            address,
            copied_by: self.image.code(self.site),
        })
    }

    /// Judges and marks the part of an access that lies in the block at `begin`.
    pub fn inside(&self, mut access: Access, begin: u64) {
        // Copying is no use, but the host has filled this buffer and never sent it, as with a halo.
        let empty = self.without_any_value(access, begin);
        let is_unsent = empty.is_some_and(|it| (self.launch.plan.has_host_changed)(&it));
        let mut state = STATE.lock();
        let mut memory = MEMORY.lock();
        let launches = memory.blocks.launches;
        let Some(block) = memory.blocks.holding(begin) else {
            return;
        };
        access.span = block.span.intersection(access.span);
        let marks = block.marks(access.span);
        let mut required = required_for(access.operation);
        let mut lack = None;
        if access.operation.reads() && !marks.all_have(required) {
            lack = self.lack(&mut state, block, access, is_unsent);
        }
        if lack.as_ref().is_some_and(|it| it.verdict != Verdict::Open) {
            let forgiven = Allowance::Forgiven(block.all_marks().address());
            // A site that goes through many such blocks would trap again and again.
            if self
                .image
                .allow(&mut state, self.site, block.span, forgiven)
                == LONGEST_LIST
            {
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
        let bad = lack.filter(|it| it.verdict == Verdict::Used).map(|lack| {
            let mut access = access;
            access.span.begin += lack.offset;
            let source = block.unset_source(access.span.begin);
            Bad {
                source: source.filter(|_| lack.fault == Fault::Unset),
                ..Bad::new(lack.fault, access, Some(described))
            }
        });
        marks.apply(access.operation);
        self.image.open(&mut state, self.site, required);
        drop((memory, state));

        self.tell_history(access, described);
        if let Some(bad) = bad {
            report::write(self, bad);
        }
    }

    /// Gives the mapping of a block that is read and in which nothing is set, once in each launch.
    fn without_any_value(&self, access: Access, begin: u64) -> Option<Mapping> {
        let mut memory = MEMORY.lock();
        let block = memory.blocks.holding(begin)?;
        let has_value = |marks: Marks| marks.any_has(marks::USABLE | STALE);
        if !access.operation.reads() || block.usage.lent || has_value(block.marks(access.span)) {
            return None;
        }
        let number = self.launch.number;
        let is_first = std::mem::replace(&mut block.compared_for, number) < number;
        let link = block
            .link
            .filter(|_| is_first && !has_value(block.all_marks()));
        Some(link?.mapping)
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
        earlier.is_none() && block.link.is_some() && !block.all_marks().any_has(WRITTEN)
    }

    fn lack(
        &self,
        state: &mut State,
        block: &mut Block,
        access: Access,
        is_unsent: bool,
    ) -> Option<Lack> {
        let marks = block.marks(access.span);
        if let Some(offset) = marks.position(|word| word & STALE) {
            return Some(Lack {
                fault: Fault::Stale,
                offset: offset as u64,
                verdict: Verdict::Used,
            });
        }
        let run = marks.first_run(marks::unset)?;
        let piece = Span::between(run.start as u64, run.end as u64);
        let is_whole = !marks.any_has(marks::USABLE);
        if was_written_unseen(block, access.span.first(MOST_COMPARED)) {
            block.usage.lent = true;
            marks.update(marks::after_copy_in);
            return None;
        }

        let source = self.source_of(block, access.span.begin + piece.begin);
        let mut follow = |followed| self.follow_unset(state, followed, source);
        let verdict = match self.copy_target.get() {
            _ if is_unsent => Verdict::Used,
            _ if !self.only_copies && is_whole => follow(Followed::Loaded(Loaded::Whole)),
            _ if !self.only_copies => follow(Followed::Piece(piece)),
            Some(to)
                if self.site.is_call() && !arena::holds(to.begin) && to.len() <= MOST_COMPARED =>
            {
                follow(Followed::Copied { piece, to })
            }
            // A library computes a new value from the old one, as `rand_r` does.
            _ if access.operation == Operation::Update && is_whole => Verdict::Used,
            _ => Verdict::Harmless,
        };
        Some(Lack {
            fault: Fault::Unset,
            offset: piece.begin,
            verdict,
        })
    }
}

/// Of a library's access, so many bytes get a closer look.
const MOST_COMPARED: u64 = 4096;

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
