//! The truth table, on a scripted address space.

use super::*;
use crate::regions::RegionMap;

const BLOCK: Span = Span {
    begin: 0x1000,
    end: 0x2000,
};
const FIRST_GPU: Owner = Owner::Cuda { ordinal: 0 };
const SECOND_GPU: Owner = Owner::Cuda { ordinal: 1 };
const PINNED: Memory = Memory::Pinned { same_address: true };

#[derive(Default)]
struct Scripted {
    regions: RegionMap<Memory>,
    unreadable: Span,
    peer_context: Option<u64>,
}

impl AddressSpace for Scripted {
    fn memory_at(&mut self, address: u64) -> Option<Region<Memory>> {
        self.regions.get(address).copied()
    }

    fn next_region(&mut self, span: Span) -> Option<u64> {
        Some(self.regions.overlapping(span).next()?.span.begin)
    }

    fn is_readable(&mut self, span: Span) -> bool {
        !span.overlaps(self.unreadable)
    }

    fn has_peer_access(&mut self, _: Owner, context: u64) -> bool {
        self.peer_context == Some(context)
    }
}

fn space_with(memory: Memory) -> Scripted {
    let mut space = Scripted::default();
    space.regions.insert(BLOCK, memory);
    space
}

fn reason(gpu: Gpu, memory: Memory) -> Reason {
    decide(&gpu, BLOCK, &mut space_with(memory))
}

fn discrete() -> Gpu {
    Gpu::discrete(FIRST_GPU)
}

fn with_hmm() -> Gpu {
    Gpu {
        pageable: true,
        ..discrete()
    }
}

#[test]
fn null_and_wrapping_ranges_are_refused_and_size_0_is_size_1() {
    assert_eq!(queried_span(0, 8), Err(Reason::Null));
    assert_eq!(queried_span(8, u64::MAX), Err(Reason::WrapsAround));
    assert_eq!(queried_span(8, 0), Ok(Span::sized(8, 1)));
}

#[test]
fn ordinary_memory_needs_pageable_access_and_must_be_readable() {
    let mut space = Scripted::default();
    assert_eq!(decide(&discrete(), BLOCK, &mut space), Reason::Ordinary);
    assert_eq!(decide(&with_hmm(), BLOCK, &mut space), Reason::Pageable);
    space.unreadable = Span::sized(BLOCK.end - 1, 1);
    assert_eq!(decide(&with_hmm(), BLOCK, &mut space), Reason::Unreadable);
}

#[test]
fn page_locked_memory_must_keep_its_address() {
    let moved = Memory::Pinned {
        same_address: false,
    };
    assert_eq!(reason(discrete(), PINNED), Reason::Pinned);
    assert_eq!(reason(discrete(), moved), Reason::OtherAddress);

    let registered = Memory::Registered {
        same_address: true,
        read_only: false,
    };
    let mut gpu = discrete();
    assert_eq!(reason(gpu, registered), Reason::Registered);
    gpu.registered_at_host_address = false;
    assert_eq!(reason(gpu, registered), Reason::OtherAddress);
    gpu.pageable = true;
    assert_eq!(reason(gpu, registered), Reason::Registered);
}

#[test]
fn an_attachment_matters_only_without_concurrent_access() {
    let on_host = Memory::Managed(Attachment::Host);
    let mut gpu = discrete();
    assert_eq!(reason(gpu, on_host), Reason::Managed);
    gpu.concurrent_managed = false;
    assert_eq!(reason(gpu, on_host), Reason::AttachedToHost);
    gpu.managed = false;
    assert_eq!(reason(gpu, on_host), Reason::ManagedUnsupported);
}

#[test]
fn another_devices_memory_needs_peer_access() {
    let of = |owner| Memory::Device { owner, context: 5 };
    assert_eq!(reason(discrete(), of(FIRST_GPU)), Reason::OwnMemory);
    assert_eq!(reason(with_hmm(), of(SECOND_GPU)), Reason::OtherDevice);

    let mut space = space_with(of(SECOND_GPU));
    space.peer_context = Some(5);
    assert_eq!(decide(&discrete(), BLOCK, &mut space), Reason::PeerMemory);
}

#[test]
fn grants_can_be_revoked() {
    let mut grants = Grants::default();
    grants.set(0, true);
    grants.set(1, true);
    assert_eq!(reason(discrete(), Memory::Virtual(grants)), Reason::Granted);
    grants.set(0, false);
    assert_eq!(
        reason(discrete(), Memory::Virtual(grants)),
        Reason::NotGranted
    );
}

#[test]
fn freed_memory_is_never_accessible() {
    assert_eq!(reason(with_hmm(), Memory::Freed), Reason::Freed);
}

#[test]
fn a_range_may_span_adjacent_regions_but_not_leave_them() {
    let mut space = space_with(PINNED);
    let longer = Span::between(BLOCK.begin, BLOCK.end + 8);
    assert_eq!(
        decide(&discrete(), longer, &mut space),
        Reason::PastRegionEnd
    );

    let next = Span::sized(BLOCK.end, 8);
    space
        .regions
        .insert(next, Memory::Managed(Attachment::Global));
    assert_eq!(decide(&discrete(), longer, &mut space), Reason::Pinned);
    space.regions.insert(next, Memory::Freed);
    assert_eq!(decide(&discrete(), longer, &mut space), Reason::Freed);
}
