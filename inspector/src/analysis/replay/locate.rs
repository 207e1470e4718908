//! Finds the mappings and the source that a construct's evidence is about, while its mappings are
//! still in the table.

use super::clash::{Clash, Contender};
use super::clause::{Clause, Site};
use super::evidence::{Evidence, is_guess};
use super::host::{Earlier, HostTouch, Race, Racer};
use super::known::Known;
use super::mapping::Mapping;
use super::process::Process;
use super::step::{BlindSpot, HostPointer, PassedOn, Step, Unsent};
use super::touch::{CodeSource, Touch, UnsetCopy};
use omplens_core::model::{Action, Tenure};
use omplens_core::span::Span;
use omplens_core::trace::{
    self, Access, DeviceBlock, DifferenceKind, Fault, HostAccess, Pointer, Provenance, Rival,
    Unobserved, UnsetCopied,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub fn add_evidence(process: &Process, step: &mut Step, evidence: &mut Evidence) {
    for pointer in &evidence.pointers {
        step.pointers
            .push(host_pointer(process, step.device, pointer));
    }
    let differences = &mut evidence.differences;
    if process.ledger.accesses_on(step.device) == Known::Seen {
        differences.retain(|it| !is_guess(it.kind));
    }
    for difference in differences.extract_if(.., |it| it.kind.is_unsent()) {
        if let Some(variable) = process.find(step.device, difference.span.begin).cloned() {
            step.unsent.push(Unsent {
                variable,
                difference,
            });
        }
    }
    let intact = differences.extract_if(.., |it| it.kind == DifferenceKind::HostIntact);
    step.intact.extend(intact.map(|it| it.span));
    let unchanged = differences.extract_if(.., |it| it.kind == DifferenceKind::HostAsAtStart);
    step.as_at_start.extend(unchanged.map(|it| it.span));
    for access in evidence.accesses.drain(..) {
        let touch = touch(process, step.site(), step.device, access);
        match touch.seen.fault {
            Fault::Misaligned => step.odd_touches.push(touch),
            _ => step.touches.push(touch),
        }
    }
    for copied in &evidence.unset_copies {
        let passed_on = passed_on(process, step.site(), copied);
        step.passed_on.extend(passed_on);
    }
    step.freed = std::mem::take(&mut evidence.freed);
    for seen in evidence.conflicts.drain(..) {
        let contender =
            |rival: &Rival| Contender::new(&process.catalog, step.site(), rival.clone());
        let clash = Clash {
            earlier: contender(&seen.earlier),
            later: contender(&seen.later),
            mapping: seen.block.and_then(|it| mapping_of(process, &it)),
            seen,
        };
        step.clashes.push(Rc::new(clash));
    }
    step.race_check = evidence.race_check.take();
    step.resent = std::mem::take(&mut evidence.resent);
    step.arguments = std::mem::take(&mut evidence.arguments);
    add_coverage(process, step, evidence);
}

fn add_coverage(process: &Process, step: &mut Step, evidence: &mut Evidence) {
    step.unchecked = std::mem::take(&mut evidence.unchecked);
    step.accesses = process.ledger.accesses_on(step.device);
    if !step.unchecked.is_empty() {
        step.accesses = step.accesses.min(Known::Inferred);
    }
    step.device_fault = evidence.device_fault.take();
    if !evidence.read_only.is_empty() {
        let clauses = step.clauses.iter();
        let read_only = clauses.filter(|it| evidence.read_only.contains(&it.map().listed_at));
        step.read_only = read_only.collect();
    }
    if evidence.unobserved.is_empty() {
        return;
    }

    // An exit has removed its mappings by now.
    let removals = step.with(Action::Removed);
    let removed = FxHashMap::from_iter(removals.map(|it| (it.mapping.span.begin, &it.mapping)));
    let mut spots = Vec::new();
    for unobserved in evidence.unobserved.drain(..) {
        let address = unobserved.address;
        let mut spot = blind_spot(process, unobserved);
        if let Some(address) = address
            && spot.mapping.is_none()
        {
            spot.mapping = removed.get(&address).copied().cloned();
            let names_it =
                |it: &Clause| it.entry().begin == address || it.entry().span().contains(address);
            let origin = spot.mapping.as_ref().map(|it| it.origin().clone());
            spot.clause = origin.or_else(|| step.clauses.iter().find(names_it));
        }
        spots.push(spot);
    }
    step.blind_spots = spots;
}

pub fn blind_spot(process: &Process, unobserved: Unobserved) -> BlindSpot {
    let address = unobserved.address;
    let mapping = address.and_then(|it| process.find(unobserved.device, it));
    BlindSpot {
        cause: unobserved.cause,
        function: unobserved.function,
        clause: mapping.map(|it| it.origin().clone()),
        mapping: mapping.cloned(),
    }
}

fn host_pointer(process: &Process, device: i64, pointer: &Pointer) -> HostPointer {
    let mapping_at = |address| process.find(device, address).cloned();
    HostPointer {
        seen: pointer.clone(),
        holder: pointer.held_at.and_then(mapping_at),
        target: mapping_at(pointer.value),
    }
}

fn touch(process: &Process, launch: &Site, device: i64, mut seen: Access) -> Touch {
    if let Some(block) = &mut seen.block
        && block.origin.is_none()
    {
        block.origin = associated_origin(process, block);
    }
    // A copy of unset bytes is blamed on the mapping that they came from, if that is still there.
    if let Some(source) = seen.source.take()
        && mapping_of(process, &source.block).is_some()
    {
        let used = touch(process, launch, device, seen.clone());
        seen.block = Some(source.block);
        seen.span = Span::sized(source.address, 1);
        seen.array = None;
        let copy = UnsetCopy {
            place: CodeSource::new(&process.catalog, Some(launch), &[source.copied_by]).place,
            to: used.mapping,
        };
        return Touch {
            unset_copy: Some(Box::new(copy)),
            ..touch(process, launch, device, seen)
        };
    }
    let holder = match seen.pointer {
        Some(Provenance::HeldAt(address)) => process.find(device, address).cloned(),
        _ => None,
    };
    let mapping = seen.block.and_then(|block| mapping_of(process, &block));
    let mut variable_type = None;
    if let Some(origin) = mapping.as_ref().map(|it| it.origin())
        && origin.object().is_none()
    {
        variable_type = process.catalog.type_of(launch, origin.label());
    }
    Touch {
        source: CodeSource::new(&process.catalog, Some(launch), &seen.stack),
        mapping,
        holder,
        variable_type,
        unset_copy: None,
        seen,
    }
}

fn passed_on(process: &Process, launch: &Site, copied: &UnsetCopied) -> Option<PassedOn> {
    let source = copied.source;
    let mapping = mapping_of(process, &source.block)?;
    let origin = mapping.origin();
    Some(PassedOn {
        from: origin.part_at(source.block.to_host(source.address)?)?,
        to: mapping_of(process, &copied.block)?.id,
        span: Span::sized(copied.block.to_host(copied.span.begin)?, copied.span.len()),
        place: CodeSource::new(&process.catalog, Some(launch), &[source.copied_by]).place,
    })
}

/// For a block that `omp_target_associate_ptr` has given to one mapping.
fn associated_origin(process: &Process, block: &DeviceBlock) -> Option<u64> {
    let mut origins = Vec::new();
    for mapping in process.live() {
        if let Tenure::Associated { device_address } = mapping.tenure
            && block.span.contains(device_address)
        {
            origins.push(
                mapping
                    .span
                    .begin
                    .wrapping_sub(device_address - block.span.begin),
            );
        }
    }
    match origins[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn mapping_of(process: &Process, block: &DeviceBlock) -> Option<Rc<Mapping>> {
    let host = Span::sized(block.origin?, block.span.len());
    // Padding may reach into the mapping before.
    process
        .overlapping(block.device.into(), host)
        .last()
        .cloned()
}

/// The live mapping of a host address, or the latest that has ended.
fn mapping_at(process: &Process, address: u64, has_ended: bool) -> Option<Rc<Mapping>> {
    let live = process
        .overlapping_on_any_device(Span::sized(address, 1))
        .next();
    let ended = process.earlier.ended.get(address).map(|it| &it.value);
    if has_ended {
        ended.or(live)
    } else {
        live.or(ended)
    }
    .cloned()
}

pub fn host_touch(process: &Process, seen: HostAccess) -> HostTouch {
    let address = match seen.block {
        Some(block) => block.to_host(seen.span.begin),
        None => Some(seen.span.begin),
    };
    let has_ended = seen.newer.is_some_and(|it| it.is_lost);
    HostTouch {
        source: CodeSource::new(&process.catalog, None, &seen.stack),
        mapping: address.and_then(|it| mapping_at(process, it, has_ended)),
        fetch: process
            .earlier
            .fetches
            .get(seen.span.begin)
            .map(|it| it.value.clone()),
        seen,
    }
}

pub fn race(process: &Process, seen: trace::Race) -> Race {
    let address = match seen.block {
        Some(block) => block.to_host(seen.span.begin),
        None => Some(seen.span.begin),
    };
    let unfinished = Racer::new(&process.catalog, &seen.unfinished);
    let other = Racer::new(&process.catalog, &seen.other);
    let earlier = &process.earlier;
    Race {
        mapping: address.and_then(|it| mapping_at(process, it, false)),
        argument: earlier
            .argument_of(&other, &seen.other)
            .or(earlier.argument_of(&unfinished, &seen.unfinished)),
        unfinished,
        other,
        seen,
    }
}

/// Keeps what later accesses of the host may be about.
pub fn remember(earlier: &mut Earlier, step: &Step) {
    if step.is_launch() {
        earlier.lists.insert(step.site().id, step.clauses.clone());
    }
    for change in &step.changes {
        if change.action == Action::Removed {
            earlier
                .ended
                .insert(change.mapping.span, change.mapping.clone());
        } else if change.action == Action::CopiedOut {
            earlier.fetches.insert(change.span, change.clause.clone());
        }
    }
}
