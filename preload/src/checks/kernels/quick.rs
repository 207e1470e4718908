//! Does without a lock what the inline checks do, for the instructions and calls that have none.

use super::image::{CheckedImage, required_for};
use super::own_memory;
use crate::process::device_memory::arena;
use omplens_core::device::marks::{self, Marks, STALE, VALID};
use omplens_core::effect::{Access, Effect};
use omplens_core::span::Span;
use omplens_core::trace::Operation;
use omplens_rewriter::Site;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

enum Place {
    /// Its bytes have no marks.
    Own,
    Device(Marks<'static>),
}

fn change_all(words: &[AtomicU64], change: impl Fn(u64) -> u64) {
    for word in words {
        word.store(change(word.load(Relaxed)), Relaxed);
    }
}

impl CheckedImage {
    /// False if the judge is needed.
    #[inline]
    pub fn settle_quickly(&self, site: &Site, effect: Effect) -> bool {
        let settled = match effect {
            Effect::Access(access) => self.settle_access(site, access),
            Effect::Copy { from, to } => self
                .copy_whole_words(site, from, to)
                .or_else(|| self.settle_copy(site, from, to)),
        };
        settled.is_some()
    }

    #[inline]
    fn settle_access(&self, site: &Site, access: Access) -> Option<()> {
        if let Place::Device(marks) = self.place(site, access.span)? {
            marks
                .all_have(required_for(access.operation))
                .then_some(())?;
            marks.apply(access.operation);
        }
        Some(())
    }

    #[inline(never)]
    fn settle_copy(&self, site: &Site, from: Span, to: Span) -> Option<()> {
        let source = match self.place(site, from)? {
            Place::Own => None,
            Place::Device(marks) => Some(marks),
        };
        let mut has_unset = false;
        if let Some(source) = &source
            && !source.all_have(VALID | marks::READ)
        {
            has_unset = !source.all_have(required_for(Operation::Read));
            let is_tolerated = || {
                !source.any(|word| !word & VALID | word & STALE)
                    && self.controls.has_met(site, from.begin)
            };
            (!has_unset || is_tolerated()).then_some(())?;
            source.update(marks::after_read);
        }
        if let Place::Device(target) = self.place(site, to)? {
            target.all_have(VALID).then_some(())?;
            match source.filter(|_| has_unset) {
                Some(source) => target.write_copy_of(&source),
                None => target.update(marks::after_write),
            }
        }
        Some(())
    }

    /// The usual copy of a struct: from bytes that have values, within the arena.
    #[inline]
    fn copy_whole_words(&self, site: &Site, from: Span, to: Span) -> Option<()> {
        let is_usual =
            self.is_in_own_arena(from) && self.is_in_own_arena(to) && self.controls.is_open(site);
        is_usual.then_some(())?;
        let (source, target) = (arena::whole_marks(from)?, arena::whole_marks(to)?);
        let (mut of_source, mut of_target, mut are_written) = (u64::MAX, u64::MAX, true);
        for (source, target) in source.iter().zip(target) {
            let target = target.load(Relaxed);
            of_source &= source.load(Relaxed);
            of_target &= target;
            are_written &= target == marks::after_write(target);
        }
        let has = |word: u64, bits: u64| word & bits == bits;
        (has(of_source, required_for(Operation::Read)) && has(of_target, VALID)).then_some(())?;
        if !has(of_source, marks::READ) {
            change_all(source, marks::after_read);
        }
        if !are_written {
            change_all(target, marks::after_write);
        }
        Some(())
    }

    #[inline]
    fn place(&self, site: &Site, span: Span) -> Option<Place> {
        if span.is_empty() {
            return Some(Place::Own);
        }
        if self.is_in_own_arena(span) && self.controls.is_open(site) {
            return Some(Place::Device(arena::marks(span)));
        }
        let is_own = !arena::holds(span.begin) && own_memory::covers(span);
        (is_own || self.controls.allows(site, span)).then_some(Place::Own)
    }
}
