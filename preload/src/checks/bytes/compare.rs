//! Compares both sides of a mapping with its shadow, and writes what differs.

use super::checker::Checker;
use crate::base::memory;
use crate::base::peek;
use crate::checks::Construct;
use crate::process::device_memory;
use crate::process::{settings, trace, unobserved, unseen_writers};
use omplens_core::device::Block;
use omplens_core::map::{Entry, Flags};
use omplens_core::model::Mapping;
use omplens_core::shadow::{self, Bytes, Found, Mark, Shadow, View};
use omplens_core::span::Span;
use omplens_core::trace::{Blindness, Construct as Kind, Difference, DifferenceKind};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The range that is being compared, and for whom.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub thread: u32,
    pub device: i64,
    pub span: Span,
    pub site: Option<u32>,
    pub hash: Option<u64>,
}

impl Comparison {
    /// For the thread's current construct.
    pub fn new(mapping: &Mapping, span: Span) -> Self {
        Self {
            thread: trace::thread(),
            device: mapping.device,
            span,
            site: None,
            hash: None,
        }
    }

    /// Gives the first run, if there is any.
    pub fn report(self, kind: DifferenceKind, found: Found) -> Option<Span> {
        let bytes = found.bytes;
        let runs = found.into_runs();
        let first = *runs.first()?;
        trace::write(Difference {
            thread: self.thread,
            device: self.device,
            kind,
            span: self.span,
            bytes,
            runs,
            site: self.site,
            hash: self.hash,
        });
        Some(first)
    }
}

/// A mapping that has a shadow.
#[derive(Clone, Copy)]
pub struct Shadowed<'a> {
    pub mapping: &'a Mapping,
    pub shadow: &'a Shadow,
    pub device: DeviceSide<'a>,
}

/// How the device's bytes are read.
#[derive(Clone, Copy)]
pub enum DeviceSide<'a> {
    ThroughRuntime(&'a Checker),
    /// The host plugin's copy starts at this address.
    At(u64),
}

impl Shadowed<'_> {
    pub fn read_device(&self, span: Span) -> Option<Vec<u8>> {
        match self.device {
            DeviceSide::ThroughRuntime(checker) => checker.read_device(self.mapping, span),
            DeviceSide::At(copy) => {
                let begin = copy + (span.begin - self.mapping.span.begin);
                peek::bytes(Span::sized(begin, span.len()))
            }
        }
    }

    /// Shows `visit` the parts of `span` in which the host has changed something, and with
    /// `wants_filled` those that were filled too. Tells whether it could read all of them.
    pub fn where_host_changed(
        &self,
        span: Span,
        wants_filled: bool,
        visit: &mut dyn FnMut(View),
    ) -> bool {
        let mut is_whole = true;
        let mut host = Vec::new();
        for chunk in shadow::chunks(span) {
            let is_wanted = wants_filled && self.shadow.has(chunk, Mark::Filled);
            if !is_wanted && !self.shadow.has(chunk, Mark::Copied) {
                continue;
            }
            let read = self.shadow.widened(chunk);
            if !memory::resize(&mut host, read.len()) {
                unobserved::mapping(self.mapping, Blindness::ShortOfMemory);
                return false;
            }
            if !peek::into(read.begin, &mut host) {
                unobserved::mapping(self.mapping, Blindness::Unreadable);
                return false;
            }
            let host = Bytes::new(read.begin, &host);
            if !is_wanted && self.shadow.matches(host) {
                continue;
            }
            let Some(device) = self.read_device(read) else {
                unobserved::mapping(self.mapping, Blindness::Unreadable);
                return false;
            };
            is_whole &= self
                .shadow
                .compare(chunk, host, Bytes::new(read.begin, &device), visit);
        }
        self.note_unless(is_whole);
        is_whole
    }

    /// The same for the device. The host's memory may be gone.
    pub fn where_device_changed(
        &self,
        span: Span,
        wants_filled: bool,
        visit: &mut dyn FnMut(View),
    ) {
        let mut is_whole = true;
        for chunk in shadow::chunks(span) {
            let read = self.shadow.widened(chunk);
            let Some(device) = self.read_device(read) else {
                unobserved::mapping(self.mapping, Blindness::Unreadable);
                return;
            };
            let device = Bytes::new(read.begin, &device);
            let is_wanted = wants_filled && self.shadow.has(chunk, Mark::Filled);
            if is_wanted || !self.shadow.matches(device) {
                let host = peek::bytes(read).unwrap_or_default();
                let host = Bytes::new(read.begin, &host);
                is_whole &= self.shadow.compare(chunk, host, device, visit);
            }
        }
        self.note_unless(is_whole);
    }

    fn note_unless(&self, was_every_page_judged: bool) {
        if !was_every_page_judged {
            unobserved::mapping(self.mapping, Blindness::HashedPage);
        }
    }
}

/// The first bytes that an entry's device copy lacked.
#[derive(Clone, Copy)]
pub struct Lacking {
    pub comparison: Comparison,
    pub first_run: Span,
}

/// What the device lacks of an entry that finds its mapping present.
pub fn on_entry(
    checker: &Checker,
    construct: &Construct,
    entry: &Entry,
    mapping: &Mapping,
) -> Option<Lacking> {
    let shadowed = checker.shadowed(mapping)?;
    let span = mapping.reach_of(entry.span());
    let is_sanitized = settings::get().sanitize;
    if is_sanitized {
        device_memory::with_copy_of(mapping, |block| block.make_fresh(span));
    }
    // A kernel that is checked shows whether it reads what was never sent.
    let is_input = is_plain_input(entry) && !construct.is_checked;
    let mut newer = Found::default();
    let mut unwritten = Found::default();
    let mut hash = 0;
    let mut visit = |view: View| {
        let before = newer.bytes;
        view.host_newer(&mut |run| newer.add(run));
        if is_sanitized && newer.bytes > before {
            device_memory::with_copy_of(mapping, |block| {
                view.host_newer(&mut |run| block.make_stale(run, settings::get().checks_host));
                if let Some(vigil) = &mut block.vigil {
                    view.host_newer(&mut |run| vigil.suspect(run.first(1)));
                }
            });
            view.host_newer(&mut |run| {
                hash = xxh3_64_with_seed(view.host_bytes(run), hash ^ run.begin);
            });
        }
        if is_input {
            view.unwritten(&mut |run| unwritten.add(run));
        }
    };
    // Only before a launch are the pages known that the host has touched.
    let parts = if construct.is_checked && construct.kind == Kind::Launch {
        due_parts(mapping, span)
    } else {
        vec![span]
    };
    for part in parts {
        shadowed.where_host_changed(part, is_input, &mut visit);
    }
    let comparison = Comparison::new(mapping, span);
    let hashed = Comparison {
        hash: is_sanitized.then(|| shortened(hash)),
        ..comparison
    };
    let first_newer = hashed.report(DifferenceKind::HostNewer, newer);
    let first_unwritten = comparison.report(DifferenceKind::Unwritten, unwritten);
    Some(Lacking {
        comparison,
        first_run: first_newer.or(first_unwritten)?,
    })
}

/// Those of a range in which the host may have changed something before a checked launch.
pub fn due_parts(mapping: &Mapping, span: Span) -> Vec<Span> {
    let take = |block: &mut Block| {
        Some(
            block
                .vigil
                .as_mut()?
                .take_due(span, mapping.span, unseen_writers::count()),
        )
    };
    let due = device_memory::with_copy_of(mapping, take);
    due.flatten().unwrap_or_else(|| vec![span])
}

/// An edit may add or remove a copy to the host only where the host has changed nothing.
pub fn before_fetch(checker: &Checker, entry: &Entry, mapping: &Mapping) {
    let Some(shadowed) = checker.shadowed(mapping) else {
        return;
    };
    let span = mapping.reach_of(entry.span());
    let mut has_changed = false;
    let is_whole = shadowed.where_host_changed(span, false, &mut |view| {
        view.host_newer(&mut |_| has_changed = true);
    });
    let comparison = Comparison::new(mapping, span);
    let is_as_at_start = checker.host_hashes.is_unchanged(mapping);
    if is_as_at_start {
        comparison.report(DifferenceKind::HostAsAtStart, Found::whole(span));
    }
    // A shadow knows nothing of the host's bytes where nothing was ever copied.
    let is_rest_intact = is_as_at_start || !shadowed.shadow.has(span, Mark::Filled);
    if is_whole && !has_changed && is_rest_intact {
        comparison.report(DifferenceKind::HostIntact, Found::whole(span));
    }
}

/// To what a JSON reader's double holds exactly.
pub fn shortened(hash: u64) -> u64 {
    const KEPT_BITS: u32 = 52;
    hash >> (u64::BITS - KEPT_BITS)
}

/// The directive itself says `to`, and not `tofrom`.
pub fn is_plain_input(entry: &Entry) -> bool {
    entry.has(Flags::TO) && !entry.has(Flags::FROM | Flags::IMPLICIT)
}
