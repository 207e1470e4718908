//! The regions of special memory that exist now.
//!
//! A region is added after the real allocation and removed before the real release, so an address
//! that another thread reuses at once is never taken for the old one.

use crate::guard::{Lock, Map, new_map, own};
use crate::{linker, trace};
use omplens_core::access::{Grants, Memory};
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;
use omplens_core::trace::{Region, Release};
use std::cell::Cell;

pub static TRACKER: Lock<Tracker> = Lock::new(Tracker::new());

thread_local! {
    /// The outermost intercepted call in progress. One allocation can pass several hooks on its
    /// way down to the driver, and is recorded by the outermost alone.
    static OUTER_CALL: Cell<Option<&'static str>> = const { Cell::new(None) };
    /// The address that the latest hook on this thread added.
    static JUST_ADDED: Cell<u64> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
pub struct Block {
    pub memory: Memory,
    /// The CUDA context or module whose end frees it.
    pub holder: Option<u64>,
    /// Host-plugin memory that only stands for pinned or managed memory; a real GPU cannot use it.
    pub emulated: bool,
    /// The id of its `region` record. The OpenMP runtime's own blocks have none.
    pub recorded: Option<u64>,
}

impl Block {
    pub fn new(memory: Memory, holder: Option<u64>) -> Self {
        Self {
            memory,
            holder,
            emulated: false,
            recorded: None,
        }
    }
}

/// Peer access from a context of one CUDA device to another context.
#[derive(Clone, Copy, PartialEq)]
pub struct Peer {
    pub ordinal: i32,
    pub from: u64,
    pub to: u64,
}

/// A `__managed__` variable, whose address appears in `cell` some time after its registration.
pub struct ManagedVariable {
    pub name: Option<String>,
    pub cell: crate::hook::Passed<u64>,
    pub size: u64,
    pub module: u64,
}

pub struct Tracker {
    pub regions: RegionMap<Block>,
    pub peers: Vec<Peer>,
    pub pools: Map<u64, Grants>,
    /// Each CUDA device's primary context.
    pub primaries: Map<i32, u64>,
    pub managed_variables: Vec<ManagedVariable>,
    /// Calls in progress that may be freeing whole contexts; until they end, the driver knows best.
    pub teardowns: u32,
    next_id: u64,
}

impl Tracker {
    const fn new() -> Self {
        Self {
            regions: RegionMap::new(),
            peers: Vec::new(),
            pools: new_map(),
            primaries: new_map(),
            managed_variables: Vec::new(),
            teardowns: 0,
            next_id: 0,
        }
    }

    /// CUDA does not survive a fork; the host plugin's memory does.
    pub fn forked(&mut self) {
        let mut regions = std::mem::take(&mut self.regions);
        regions.remove_if(|block| !block.emulated);
        regions.values_mut().for_each(|block| block.recorded = None);
        *self = Self {
            regions,
            ..Self::new()
        };
    }

    /// Adds a region and writes its record.
    pub fn add(
        &mut self,
        span: Span,
        block: Block,
        call: &str,
        stack: &[u64],
        variable: Option<String>,
    ) {
        let id = self.next_id;
        self.next_id += 1;
        record_releases(
            &self.regions.insert(
                span,
                Block {
                    recorded: Some(id),
                    ..block
                },
            ),
            "unseen",
        );
        trace::with(|recorder| {
            let stack = stack
                .iter()
                .filter_map(|address| recorder.code(*address))
                .collect();
            let (at, kind, begin, size) =
                (recorder.now(), block.memory.into(), span.begin, span.len());
            recorder.write(Region {
                id,
                at,
                kind,
                begin,
                size,
                call: call.into(),
                stack,
                variable,
            });
        });
    }

    /// Removes everything that ended with a context or module.
    pub fn end_holder(&mut self, holder: u64, call: &'static str) {
        self.peers
            .retain(|peer| peer.from != holder && peer.to != holder);
        self.managed_variables
            .retain(|variable| variable.module != holder);
        record_releases(
            &self.regions.remove_if(|block| block.holder == Some(holder)),
            call,
        );
    }
}

pub fn record_releases(regions: &[(Span, Block)], call: &'static str) {
    let call = OUTER_CALL.get().unwrap_or(call);
    for region in regions.iter().filter_map(|(_, block)| block.recorded) {
        trace::with(|recorder| {
            recorder.write(Release {
                region,
                at: recorder.now(),
                call: call.into(),
            })
        });
    }
}

pub fn is_inner_call() -> bool {
    OUTER_CALL.get().is_some()
}

/// The name under which constructs and registrations are forwarded.
pub const RUNTIME: &str = "the OpenMP runtime";

pub fn is_inside_runtime() -> bool {
    OUTER_CALL.get() == Some(RUNTIME)
}

/// Runs a forwarded call as the outer one of any hooks that it reaches.
pub fn as_outer_call<R>(call: &'static str, forward: impl FnOnce() -> R) -> R {
    let outer = OUTER_CALL.get();
    OUTER_CALL.set(outer.or(Some(call)));
    let result = forward();
    OUTER_CALL.set(outer);
    result
}

/// Forwards an allocation, and tracks what `describe` makes of its result. The region is
/// attributed to `caller`, or without one to the whole stack.
pub fn allocate<R: Copy>(
    call: &'static str,
    caller: Option<u64>,
    forward: impl FnOnce() -> R,
    describe: impl FnOnce(R) -> Option<(Span, Block)>,
) -> R {
    JUST_ADDED.set(0);
    let result = as_outer_call(call, forward);
    own(|| {
        let (span, block) =
            describe(result).filter(|(span, _)| span.begin != 0 && !span.is_empty())?;
        let stack =
            (!is_inner_call()).then(|| caller.map_or_else(linker::callers, |caller| vec![caller]));
        let mut tracker = TRACKER.lock();
        // The hook closest to the driver knows the memory best.
        let inner = tracker
            .regions
            .get(span.begin)
            .filter(|_| JUST_ADDED.get() == span.begin);
        let block = inner.map_or(block, |(_, block)| *block);
        JUST_ADDED.set(span.begin);
        match stack {
            Some(stack) => tracker.add(span, block, call, &stack, None),
            None => record_releases(&tracker.regions.insert(span, block), "unseen"),
        }
        Some(())
    });
    result
}

/// What a release leaves at the address.
#[derive(Clone, Copy, PartialEq)]
pub enum Remains {
    Nothing,
    /// The driver may go on reporting the block, because a cache or a stream holds it.
    FreedBlock,
}

/// Forwards the release of the region at `address`. `forward` gives 0 for success.
pub fn release(
    call: &'static str,
    address: u64,
    remains: Remains,
    forward: impl FnOnce() -> i32,
) -> i32 {
    release_taken(call, forward, |regions| {
        let taken = regions.remove(address);
        if let Some((span, block)) =
            taken.filter(|(_, block)| remains == Remains::FreedBlock && !block.emulated)
        {
            regions.insert(span, Block::new(Memory::Freed, block.holder));
        }
        taken.into_iter().collect()
    })
}

/// Forwards a release of the regions that `take` removes, and puts them back if it fails.
pub fn release_taken(
    call: &'static str,
    forward: impl FnOnce() -> i32,
    take: impl FnOnce(&mut RegionMap<Block>) -> Vec<(Span, Block)>,
) -> i32 {
    let taken = own(|| Some(take(&mut TRACKER.lock().regions))).unwrap_or_default();
    let status = as_outer_call(call, forward);
    own(|| {
        if status == 0 {
            record_releases(&taken, call);
        } else {
            let mut tracker = TRACKER.lock();
            taken
                .into_iter()
                .for_each(|(span, block)| drop(tracker.regions.insert(span, block)));
        }
        Some(())
    });
    status
}
