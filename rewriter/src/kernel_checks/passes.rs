//! The ranges that a site's check lets pass, although their marks do not, until the next launch.
//!
//! Each site has a short list of its own, which its check walks before it traps.

use super::MARK_SKEW;
use super::controls::Controls;
use crate::trap::Site;
use omplens_core::span::Span;
use rustc_hash::FxBuildHasher;
use std::collections::HashSet;

/// A longer list begins anew.
pub const LONGEST_LIST: u8 = 16;
/// Beyond so many, no site gets another.
const MOST_PASSES: usize = 1 << 20;

/// How a site may use a range.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    /// With nothing to keep track of.
    Free,
    /// As a device block, whose marks begin at this address.
    Marked(u64),
    /// The same, whatever those marks say.
    Forgiven(u64),
}

/// As the checks read it.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
#[repr(u8)]
pub(super) enum Kind {
    Free,
    Marked,
    Forgiven,
}

#[derive(Eq, Hash, PartialEq)]
#[repr(C)]
pub struct Pass {
    pub(super) begin: u64,
    pub(super) end: u64,
    /// From an address to its marks, less [`MARK_SKEW`].
    pub(super) to_marks: u64,
    pub(super) next: Option<&'static Pass>,
    pub(super) kind: Kind,
    /// Of the list that it begins.
    length: u8,
}

/// Every pass that was ever given. None is freed, because a thread may still be walking its list.
pub struct Passes(HashSet<&'static Pass, FxBuildHasher>);

impl Passes {
    #[allow(clippy::new_without_default, reason = "it must start in a `static`")]
    pub const fn new() -> Self {
        Self(HashSet::with_hasher(FxBuildHasher))
    }

    /// Gives the length of the site's list.
    pub fn allow(
        &mut self,
        controls: Controls,
        site: &Site,
        range: Span,
        allowance: Allowance,
    ) -> u8 {
        let (kind, marks) = match allowance {
            Allowance::Free => (Kind::Free, 0),
            Allowance::Marked(marks) => (Kind::Marked, marks),
            Allowance::Forgiven(marks) => (Kind::Forgiven, marks),
        };
        let next = controls.passes(site).filter(|it| it.length < LONGEST_LIST);
        let pass = Pass {
            begin: range.begin,
            end: range.end,
            to_marks: marks.wrapping_sub(range.begin).wrapping_sub(MARK_SKEW),
            next,
            kind,
            length: next.map_or(0, |it| it.length) + 1,
        };
        let length = pass.length;
        if let Some(known) = self.0.get(&pass) {
            controls.set_passes(site, Some(known));
        } else if self.0.len() < MOST_PASSES {
            let new = Box::leak(Box::new(pass));
            self.0.insert(new);
            controls.set_passes(site, Some(new));
        }
        length
    }
}

static EVERYTHING: Pass = Pass {
    begin: 0,
    end: u64::MAX,
    to_marks: 0,
    next: None,
    kind: Kind::Free,
    length: 1,
};

impl Controls {
    /// Nothing can be said of the site's accesses, so they all pass. It takes no lock.
    pub fn let_pass(self, site: &Site) {
        self.open(site, 0);
        self.require_alignment(site, 1);
        self.set_passes(site, Some(&EVERYTHING));
    }

    /// Whether the site may use a span with nothing to keep track of.
    pub fn allows(self, site: &Site, span: Span) -> bool {
        let mut passes = self.list(site);
        passes.any(|it| it.kind == Kind::Free && Span::between(it.begin, it.end).covers(span))
    }

    /// Whether the site has been at this address since the launch began, as far as its list tells.
    pub fn has_met(self, site: &Site, address: u64) -> bool {
        let mut passes = self.list(site);
        passes.any(|it| Span::between(it.begin, it.end).contains(address))
    }

    fn list(self, site: &Site) -> impl Iterator<Item = &'static Pass> {
        std::iter::successors(self.passes(site), |it| it.next)
    }
}
