//! Does without a lock what the inline checks do, for the instructions and calls that have none.

use super::image::{CheckedImage, required_for};
use super::own_memory;
use crate::process::device_memory::arena;
use omplens_core::device::marks::{self, Marks, STALE, VALID};
use omplens_core::effect::{Access, Effect};
use omplens_core::span::Span;
use omplens_core::trace::Operation;
use omplens_rewriter::Site;

enum Place {
    /// Its bytes have no marks.
    Own,
    Device(Marks<'static>),
}

impl CheckedImage {
    /// False if the judge is needed. It may then see some of the effects a second time.
    #[inline]
    pub fn settle_quickly(&self, site: &Site, effects: impl IntoIterator<Item = Effect>) -> bool {
        effects.into_iter().all(|effect| {
            let settled = match effect {
                Effect::Access(access) => self.settle_access(site, access),
                Effect::Copy { from, to } => self.settle_copy(site, from, to),
            };
            settled.is_some()
        })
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

    #[inline]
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
