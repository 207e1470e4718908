//! Gathers evidence around one construct.

use super::mirror::{self, Claim, Mirror};
use super::{heap, pointers};
use crate::arch::Caller;
use crate::openmp::{self, Device, Runtime};
use crate::{sys, trace};
use omplens_core::map::{self, Entry, Flags, Map};
use omplens_core::shadow::{Found, Mark};
use omplens_core::span::Span;
use omplens_core::table::{Action, Effect, Outcome, Slot};
use omplens_core::trace::{Construct, DifferenceKind, Hashes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A copy is read for its hash in pieces of this size.
const PIECE: u64 = 1 << 20;

pub struct Watch {
    runtime: &'static Runtime,
    device: i64,
    target: Device,
    kind: Construct,
    nowait: bool,
    caller: Caller,
    ticket: u64,
    /// The entries that the runtime did not have before this construct.
    fresh: Vec<u64>,
    /// The entries that name `declare target` variables, which are compared once they are mapped.
    globals: Vec<(Entry, Slot, Span)>,
    /// The device bytes of the mappings that may end here.
    snapshots: Vec<(Slot, Vec<u8>)>,
    suspects: Vec<pointers::Suspect>,
    hashes: Hashes,
    entered: bool,
}

impl Watch {
    pub fn begin(
        runtime: &'static Runtime,
        device: i32,
        target: Device,
        kind: Construct,
        nowait: bool,
        caller: Caller,
    ) -> Option<Self> {
        heap::follow();
        let ticket = mirror::with(runtime, |mirror| {
            mirror.table.shares_memory = openmp::shares_memory();
            mirror.tickets += 1;
            target
                .offloads()
                .then(|| mirror.use_device(device.into()))
                .map(|()| mirror.tickets)
        })??;
        let (fresh, globals, snapshots, suspects) = Default::default();
        let hashes = Hashes {
            thread: trace::thread(),
            ..Hashes::default()
        };
        Some(Self {
            runtime,
            device: device.into(),
            target,
            kind,
            nowait,
            caller,
            ticket,
            fresh,
            globals,
            snapshots,
            suspects,
            hashes,
            entered: false,
        })
    }

    /// Looks at a list, or at a mapper's components, before the runtime acts on it.
    pub fn announce(&mut self, list: &[Entry]) {
        mirror::with(self.runtime, |mirror| {
            let entries = || {
                list.iter().enumerate().filter(|(_, entry)| {
                    entry.is_mapped() && !entry.mapper && entry.dimensions.is_empty()
                })
            };
            self.claim(mirror, entries().map(|(_, entry)| entry));
            if mirror.contested.contains(&self.ticket) {
                return;
            }
            match self.kind {
                Construct::Launch | Construct::Enter => {
                    for (index, entry) in entries() {
                        match self.reach(mirror, entry) {
                            // Some runtimes load a device's globals only inside its first construct.
                            Some((slot, span)) if mirror.table[slot].permanent => {
                                self.globals.push((entry.clone(), slot, span))
                            }
                            Some((slot, span)) if !map::is_combined(list, index) => {
                                _ = self.compare_on_entry(mirror, entry, slot, span)
                            }
                            None if self.is_fresh(entry) => self.fresh.push(entry.begin),
                            _ => {}
                        }
                    }
                }
                Construct::Exit => self.snapshot_endings(mirror, entries().map(|(_, entry)| entry)),
                Construct::Update => {}
            }
        });
    }

    /// Everything is mapped, and the kernel has not started.
    pub fn before_kernel(&mut self, maps: &[Map]) {
        mirror::with(self.runtime, |mirror| {
            self.enter(mirror, maps);
            if !mirror.contested.contains(&self.ticket) {
                let is_alone = !self.nowait
                    && mirror
                        .claims
                        .iter()
                        .all(|claim| claim.ticket == self.ticket);
                self.suspects = pointers::find(mirror, self.caller, self.device, self.target, maps);
                self.suspects
                    .retain(|_| is_alone && self.target.is_host_plugin());
            }
        });
    }

    /// Only on the host plugin has the kernel really finished by now.
    pub fn after_kernel(&mut self, maps: &[Map]) {
        self.suspects
            .drain(..)
            .for_each(pointers::Suspect::check_for_writes);
        mirror::with(self.runtime, |mirror| {
            if self.target.is_host_plugin() && !mirror.contested.contains(&self.ticket) {
                self.snapshot_endings(
                    mirror,
                    maps.iter()
                        .map(|map| &map.entry)
                        .filter(|entry| entry.is_mapped()),
                );
            }
        });
    }

    pub fn finish(mut self, maps: &[Map]) {
        mirror::with(self.runtime, |mirror| {
            let mut outcome = Outcome::default();
            match self.kind {
                Construct::Enter => self.enter(mirror, maps),
                Construct::Launch if !self.entered => {}
                Construct::Launch | Construct::Exit => {
                    mirror.table.exit(self.device, maps, &mut outcome)
                }
                Construct::Update => mirror.table.update(self.device, maps, &mut outcome),
            }
            outcome
                .effects
                .iter()
                .for_each(|effect| self.follow(mirror, effect, maps));
            mirror.claims.retain(|claim| claim.ticket != self.ticket);
            mirror.contested.remove(&self.ticket);
        });
        if !self.hashes.to.is_empty() || !self.hashes.from.is_empty() {
            trace::with(|recorder| recorder.write(self.hashes));
        }
    }

    /// Before bytes may be filled, the runtime must confirm that they were not mapped. Asking is
    /// slow, and needless for an entry whose bytes are all copied.
    fn is_fresh(&self, entry: &Entry) -> bool {
        entry.has(Flags::TO)
            || self
                .runtime
                .device_address(self.device as i32, entry.begin)
                .is_none()
    }

    /// The mapping that an entry finds, and the part of it that the entry stands for.
    fn reach(&self, mirror: &Mirror, entry: &Entry) -> Option<(Slot, Span)> {
        match entry.span() {
            span if span.is_empty() => mirror
                .table
                .find(self.device, span.begin)
                .map(|slot| (slot, mirror.table[slot].span)),
            span => mirror
                .table
                .overlapping(self.device, span)
                .last()
                .map(|slot| (slot, mirror.table[slot].span.intersection(span))),
        }
    }

    fn claim<'a>(&self, mirror: &mut Mirror, entries: impl Iterator<Item = &'a Entry>) {
        let is_rival = |claim: &&Claim| claim.ticket != self.ticket && claim.device == self.device;
        let rivals: Vec<(u64, Span)> = mirror
            .claims
            .iter()
            .filter(is_rival)
            .map(|claim| (claim.ticket, claim.span))
            .collect();
        for entry in entries {
            heap::announce(entry.span());
            let span = match self.reach(mirror, entry) {
                Some((_, whole)) if entry.size == 0 => whole,
                _ => Span::sized(entry.begin, entry.span().len().max(1)),
            };
            for (rival, _) in rivals.iter().filter(|(_, claimed)| claimed.overlaps(span)) {
                mirror.contested.extend([*rival, self.ticket]);
            }
            mirror.claims.push(Claim {
                ticket: self.ticket,
                device: self.device,
                span,
            });
        }
    }

    fn compare_on_entry(
        &self,
        mirror: &mut Mirror,
        entry: &Entry,
        slot: Slot,
        span: Span,
    ) -> Option<()> {
        let span = mirror.shadow(slot).span().intersection(span);
        let host = sys::read_memory(span).filter(|host| !host.is_empty())?;
        let shadow = mirror.shadow(slot);
        let is_input =
            entry.has(Flags::TO) && !entry.has(Flags::FROM) && !entry.has(Flags::IMPLICIT);
        let may_be_unwritten = is_input && shadow.has(span, Mark::Filled);
        if !may_be_unwritten
            && (!shadow.has(span, Mark::Copied) || shadow.matches(span.begin, &host))
        {
            return None;
        }
        let device = mirror.read_device(slot, span)?;
        let shadow = mirror.shadow(slot);
        self.report(
            DifferenceKind::HostNewer,
            span,
            shadow.newer(span.begin, &host, &device, |mark| mark == Mark::Copied),
        );
        may_be_unwritten.then(|| {
            self.report(
                DifferenceKind::Unwritten,
                span,
                shadow.unwritten(span.begin, &device),
            )
        })
    }

    /// Reads the mappings that may be about to end without all of their bytes being copied back.
    fn snapshot_endings<'a>(
        &mut self,
        mirror: &mut Mirror,
        entries: impl Iterator<Item = &'a Entry>,
    ) {
        let mut touched: Vec<(Slot, &Entry)> = entries
            .filter_map(|entry| Some((self.reach(mirror, entry)?.0, entry)))
            .collect();
        touched.sort_by_key(|(slot, _)| *slot);
        for group in touched.chunk_by(|a, b| a.0 == b.0) {
            let (slot, mapping) = (group[0].0, &mirror.table[group[0].0]);
            let releases = group
                .iter()
                .filter(|(_, entry)| !entry.is_inline_member())
                .count() as u64;
            let may_end = mapping.count() <= releases
                || group.iter().any(|(_, entry)| entry.has(Flags::DELETE));
            let comes_back = matches!(group, [(_, entry)] if entry.has(Flags::FROM) && entry.span().covers(mapping.span));
            if may_end && !comes_back && !mapping.permanent {
                self.snapshots
                    .extend(mirror.snapshot(slot).map(|bytes| (slot, bytes)));
            }
        }
    }

    fn enter(&mut self, mirror: &mut Mirror, maps: &[Map]) {
        let mut outcome = Outcome::default();
        mirror.table.enter(self.device, maps, &mut outcome);
        self.entered = true;
        for (entry, slot, span) in self
            .globals
            .iter()
            .filter(|_| !mirror.contested.contains(&self.ticket))
            .collect::<Vec<_>>()
        {
            self.compare_on_entry(mirror, entry, *slot, *span);
        }
        self.fresh.sort_unstable();
        outcome
            .effects
            .iter()
            .for_each(|effect| self.follow(mirror, effect, maps));
        // A fill must never undo the runtime's work, even if our model of that is wrong.
        for Map { entry, .. } in maps
            .iter()
            .filter(|_| outcome.with(Action::Created).next().is_some())
        {
            let pointer = Span::sized(
                entry.base(),
                if entry.has(Flags::ATTACH) {
                    entry.span().len()
                } else {
                    8
                },
            );
            let copied = entry.is_mapped() && entry.has(Flags::TO);
            for span in [
                entry.attaches().then_some(pointer),
                copied.then(|| entry.span()),
            ]
            .into_iter()
            .flatten()
            {
                let slot = mirror.table.overlapping(self.device, span).next();
                slot.into_iter()
                    .for_each(|slot| mirror.shadow(slot).spare(span));
            }
        }
        for &Effect { slot, .. } in outcome.with(Action::Created) {
            let span = mirror.shadow(slot).span();
            // Copies that a GPU still has queued go to other bytes than these.
            if let Some(block) = mirror
                .shadow(slot)
                .has(span, Mark::Unknown)
                .then(|| mirror.device_address(slot, span))
                .flatten()
            {
                mirror.shadow(slot).fill(|host, bytes| {
                    self.runtime.write_device(
                        self.device as i32,
                        block + (host - span.begin),
                        bytes,
                    )
                });
            }
        }
    }

    /// Keeps a shadow in step with something that the runtime did.
    fn follow(&mut self, mirror: &mut Mirror, effect: &Effect, maps: &[Map]) {
        let (
            &Effect {
                action, slot, span, ..
            },
            entry,
        ) = (effect, &maps[effect.map].entry);
        // A GPU's deferred copies have not happened yet.
        let is_settled = !mirror.contested.contains(&self.ticket)
            && (!self.nowait || self.target.is_host_plugin());
        match action {
            Action::Created if is_settled && self.fresh.binary_search(&entry.begin).is_ok() => {
                mirror.start_shadow(slot)
            }
            Action::CopiedIn | Action::CopiedOut if !is_settled => mirror.shadow(slot).forget(span),
            // Without a shadow, nothing is filled either.
            Action::CopiedIn | Action::CopiedOut => self
                .copied(mirror, slot, span, action)
                .unwrap_or_else(|| mirror.drop_shadow(slot)),
            Action::Attached => mirror
                .shadow(slot)
                .attached(span.begin, entry.object_base()),
            Action::Removed => {
                if let Some(position) = self
                    .snapshots
                    .iter()
                    .position(|(taken, _)| *taken == slot)
                    .filter(|_| is_settled)
                {
                    mirror.report_loss(
                        trace::thread(),
                        slot,
                        &self.snapshots.swap_remove(position).1,
                    );
                }
                mirror.drop_shadow(slot);
            }
            _ => {}
        }
    }

    fn copied(
        &mut self,
        mirror: &mut Mirror,
        slot: Slot,
        span: Span,
        action: Action,
    ) -> Option<()> {
        const MOST_HASHES: usize = 4096;
        let (shadow, mut hash) = (mirror.shadow(slot), 0);
        let shadowed = shadow.span().intersection(span);
        let host = sys::read_memory(shadowed)?;
        if !shadowed.is_empty() {
            if action == Action::CopiedOut && shadow.has(shadowed, Mark::Filled) {
                self.report(
                    DifferenceKind::UnwrittenCopied,
                    span,
                    shadow.unwritten(shadowed.begin, &host),
                );
                for (kind, width) in [
                    (DifferenceKind::Derived32Copied, 4),
                    (DifferenceKind::Derived64Copied, 8),
                ] {
                    if shadow.is_derived(shadowed.begin, &host, width) {
                        self.report(
                            kind,
                            span,
                            Found {
                                bytes: shadowed.len(),
                                runs: vec![shadowed],
                            },
                        );
                    }
                }
            }
            shadow.copied(
                shadowed.begin,
                &host,
                action == Action::CopiedOut || self.kind == Construct::Update,
            );
        }
        for begin in (span.begin..span.end).step_by(PIECE as usize) {
            let piece = Span::sized(begin, PIECE).intersection(span);
            hash = match shadowed.covers(piece) {
                true => xxh3_64_with_seed(
                    &host[(begin - shadowed.begin) as usize..][..piece.len() as usize],
                    hash,
                ),
                false => xxh3_64_with_seed(&sys::read_memory(piece)?, hash),
            };
        }
        let hashes = if action == Action::CopiedIn {
            &mut self.hashes.to
        } else {
            &mut self.hashes.from
        };
        hashes.extend((hashes.len() < MOST_HASHES).then_some([span.begin, span.len(), hash >> 12]));
        Some(())
    }

    fn report(&self, kind: DifferenceKind, span: Span, found: Found) {
        mirror::report(trace::thread(), self.device, kind, span, found);
    }
}
