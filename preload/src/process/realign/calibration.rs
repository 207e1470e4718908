//! Finds where the runtime keeps a new mapping's host address while it calls the allocator.
//!
//! It maps bytes of our own for a moment, and looks which words of the stack have their addresses each
//! time. The runtime makes every mapping in the same function, so the same words serve later.

use crate::process::runtime::Runtime;
use crate::process::trace;
use omplens_core::POINTER_SIZE;
use omplens_core::span::Span;
use omplens_core::trace::Realigned;
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::cmp::Reverse;

/// Of the words that have it, so many of the nearest are asked.
const WITNESSES: usize = 7;
/// Nothing else of this size is allocated meanwhile.
const PROBE_SIZE: u64 = 251;
const PROBES_A_LIST: usize = 2;
/// If the runtime's pool is on after all, the second list causes no allocation.
const LISTS: usize = 2;

#[derive(Clone, Copy)]
pub enum Allocator {
    HostPlugin,
    Cuda,
}

/// For each allocator: the distances from the anchor to the words. Empty if there are none.
static DISTANCES: [OnceBox<Vec<u64>>; 2] = [const { OnceBox::new() }; 2];

struct Probe {
    spans: [Span; LISTS * PROBES_A_LIST],
    allocations: usize,
    /// Those that are still possible.
    distances: Vec<u64>,
    /// No frame of the runtime's lies above this.
    limit: u64,
}

thread_local! {
    static PROBE: Cell<*mut Probe> = const { Cell::new(std::ptr::null_mut()) };
}

/// Before a device's first construct. Says whether its blocks can be moved.
pub fn calibrate(runtime: &Runtime, device: i32, allocator: Allocator) -> bool {
    let find = || Box::new(probe(runtime, device));
    let can_move = !DISTANCES[allocator as usize].get_or_init(find).is_empty();
    if can_move {
        trace::write_lasting(Realigned { device });
    }
    can_move
}

fn probe(runtime: &Runtime, device: i32) -> Vec<u64> {
    const APART: u64 = 2 * PROBE_SIZE;
    let bytes = vec![0_u8; (LISTS * PROBES_A_LIST + 1) * APART as usize];
    let base = bytes.as_ptr() as u64;
    let spans = std::array::from_fn(|it| Span::sized(base + (it as u64 + 1) * APART, PROBE_SIZE));
    let mut probe = Probe {
        spans,
        allocations: 0,
        distances: Vec::new(),
        limit: &raw const base as u64,
    };
    PROBE.set(&raw mut probe);
    for list in spans.chunks(PROBES_A_LIST) {
        runtime.map_for_a_moment(device, base, list);
    }
    PROBE.set(std::ptr::null_mut());
    if probe.allocations != spans.len() {
        return Vec::new();
    }
    probe.distances.truncate(WITNESSES);
    probe.distances
}

/// Whether an allocation is a probe's.
pub(super) fn takes(anchor: u64, size: u64) -> bool {
    // SAFETY: it is null, or `probe` is waiting for the runtime further up this thread's stack.
    let Some(probe) = (unsafe { PROBE.get().as_mut() }) else {
        return false;
    };
    if let Some(span) = probe
        .spans
        .get(probe.allocations)
        .filter(|_| size == PROBE_SIZE)
    {
        if probe.allocations == 0 {
            let frames = 0..probe.limit.saturating_sub(anchor);
            probe.distances = frames.step_by(POINTER_SIZE as usize).collect();
        }
        probe.distances.retain(|it| word(anchor, *it) == span.begin);
        probe.allocations += 1;
    }
    true
}

/// What most of the words say. Some may be leftovers.
pub(super) fn host_address(allocator: Allocator, anchor: u64) -> Option<u64> {
    let distances = DISTANCES[allocator as usize].get().map_or(&[][..], |it| it);
    let mut words = [0; WITNESSES];
    for (value, distance) in words.iter_mut().zip(distances) {
        *value = word(anchor, *distance);
    }
    let all = &words[..distances.len()];
    let votes = |value: &&u64| Reverse(all.iter().filter(|it| it == value).count());
    all.iter().min_by_key(votes).copied()
}

fn word(anchor: u64, distance: u64) -> u64 {
    // SAFETY: a probe has found the frames of the runtime's own calls to reach so far above the anchor.
    unsafe { ((anchor + distance) as *const u64).read_volatile() }
}
