//! Joins what deep mode saw to the changes that it is about. No rule does this for itself.

use super::step::Change;
use omplens_core::model::Action;
use omplens_core::span::Span;
use omplens_core::trace::{
    Access, Argument, Conflict, DeviceFault, Difference, DifferenceKind, HashedCopy, Hashes,
    Pointer, Race, RaceCheck, Resent, Unchecked, Unobserved, UnsetCopied, Usage,
};
use rustc_hash::FxHashMap;

/// What the library saw of a construct while it ran.
#[derive(Default)]
pub struct Evidence {
    pub kernel_time: Option<u64>,
    /// The observed device address of each entry, or 0; empty if it was not observed.
    pub placed: Vec<u64>,
    pub differences: Vec<Difference>,
    pub pointers: Vec<Pointer>,
    pub hashes: Hashes,
    pub accesses: Vec<Access>,
    pub unset_copies: Vec<UnsetCopied>,
    pub freed: Vec<Span>,
    pub arguments: Vec<Argument>,
    pub usages: Vec<Usage>,
    pub resent: Vec<Resent>,
    pub races: Vec<Race>,
    pub conflicts: Vec<Conflict>,
    pub race_check: Option<RaceCheck>,
    pub unchecked: Vec<Unchecked>,
    pub unobserved: Vec<Unobserved>,
    pub device_fault: Option<DeviceFault>,
    /// Indices in the construct's own list.
    pub read_only: Vec<usize>,
}

/// Whether the bytes only suggest that a kernel read what nothing had set. Where its accesses were
/// seen, they tell instead.
pub fn is_guess(kind: DifferenceKind) -> bool {
    matches!(
        kind,
        DifferenceKind::Unwritten
            | DifferenceKind::NeverSent
            | DifferenceKind::Derived32Copied
            | DifferenceKind::Derived64Copied
    )
}

/// Gives the number of differences that belong to no change.
pub fn attach_differences(changes: &mut [Change], differences: &[Difference]) -> usize {
    if differences.is_empty() {
        return 0;
    }
    let mut by_start: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for (index, change) in changes.iter().enumerate() {
        by_start
            .entry(compared(change).begin)
            .or_default()
            .push(index);
    }

    let mut unmatched = 0;
    for difference in differences {
        let mut is_matched = difference.kind == DifferenceKind::Other;
        for index in by_start
            .get(&difference.span.begin)
            .map_or(&[][..], Vec::as_slice)
        {
            let change = &mut changes[*index];
            if !is_about(difference, change) {
                continue;
            }
            change.differences.push(difference.clone());
            is_matched = true;
            // Several entries may find the same bytes, but only one copy or removal brought them.
            if !finds(change) {
                break;
            }
        }
        if !is_matched {
            unmatched += 1;
        }
    }
    unmatched
}

fn finds(change: &Change) -> bool {
    matches!(change.action, Action::Found | Action::Overlapped)
}

fn compared(change: &Change) -> Span {
    if finds(change) {
        change.reach()
    } else {
        change.span
    }
}

fn is_about(difference: &Difference, change: &Change) -> bool {
    match difference.kind {
        DifferenceKind::HostNewer | DifferenceKind::Unwritten | DifferenceKind::Overwritten => {
            finds(change) && !change.clause.map().combined && change.reach().covers(difference.span)
        }
        DifferenceKind::DeviceNewer | DifferenceKind::NeverSent => change.action == Action::Removed,
        DifferenceKind::UnwrittenCopied
        | DifferenceKind::Derived32Copied
        | DifferenceKind::Derived64Copied => {
            change.action == Action::CopiedOut && change.span == difference.span
        }
        DifferenceKind::Unsent
        | DifferenceKind::UnsentPointer
        | DifferenceKind::HostIntact
        | DifferenceKind::HostAsAtStart
        | DifferenceKind::Other => false,
    }
}

pub fn attach_usages(changes: &mut [Change], usages: &[Usage]) {
    if usages.is_empty() {
        return;
    }
    let by_start: FxHashMap<u64, &Usage> = usages.iter().map(|it| (it.begin, it)).collect();
    for change in changes.iter_mut().filter(|it| it.action == Action::Removed) {
        let usage = by_start.get(&change.mapping.span.begin);
        change.usage = usage.map(|usage| Box::new((*usage).clone()));
    }
}

pub fn attach_hashes(changes: &mut [Change], hashes: &Hashes) {
    attach_direction(changes, Action::CopiedIn, &hashes.to);
    attach_direction(changes, Action::CopiedOut, &hashes.from);
}

fn attach_direction(changes: &mut [Change], direction: Action, copies: &[HashedCopy]) {
    if copies.is_empty() {
        return;
    }
    let mut by_span = FxHashMap::default();
    for copy in copies {
        by_span.entry(copy.span).or_insert(copy.hash);
    }
    for change in changes {
        if change.action == direction {
            change.hash = by_span.get(&change.span).copied();
        }
    }
}
