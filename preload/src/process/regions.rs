//! The regions of special memory that exist now.
//!
//! A region is added after the real allocation and removed before the real release, so an address
//! that another thread reuses at once is never taken for the old one.

use super::trace;
use crate::base::guard::own;
use crate::base::lock::{Lock, Map, new_map};
use crate::base::sys;
use crate::base::user_pointer::UserPointer;
use crate::base::{linker, memory};
use omplens_core::access::{Attachment, Grants, Memory};
use omplens_core::regions::{Region, RegionMap};
use omplens_core::span::Span;
use omplens_core::trace::{self as records, Release};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub static TRACKER: Lock<Tracker> = Lock::new(Tracker::new());

/// A fork handler has released something while the tracker was locked.
static MISSED_A_RELEASE: AtomicBool = AtomicBool::new(false);

/// What both CUDA interfaces return for success.
pub const SUCCESS: i32 = 0;
/// The name under which constructs and registrations are forwarded.
pub const RUNTIME: &str = "the OpenMP runtime";
/// The name of a release that shows only when its address is used again.
const UNSEEN: &str = "unseen";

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

    pub fn at(self, span: Span) -> Region<Self> {
        Region { span, value: self }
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
    pub cell: UserPointer<u64>,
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
    /// Calls in progress that may be freeing whole contexts.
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
        for block in regions.values_mut() {
            block.recorded = None;
        }
        *self = Self::new();
        self.regions = regions;
    }

    /// Whether a block may be gone without our knowing, so that the driver has to be asked.
    pub fn doubts(&self, block: &Block) -> bool {
        let is_drivers = block.holder.is_some() && block.memory != Memory::Shadow;
        is_drivers && (self.teardowns > 0 || MISSED_A_RELEASE.load(Relaxed))
    }

    /// Adds a region that gets no record.
    pub fn insert(&mut self, region: Region<Block>) {
        memory::require_reserved(self.regions.try_reserve());
        let evicted = self.regions.insert(region.span, region.value);
        record_releases(&evicted, UNSEEN);
    }

    /// Adds a region and writes its record.
    pub fn add(
        &mut self,
        mut region: Region<Block>,
        call: &str,
        stack: &[u64],
        variable: Option<String>,
    ) {
        let id = self.next_id;
        self.next_id += 1;
        region.value.recorded = Some(id);
        self.insert(region);
        trace::with(|recorder| {
            let stack = recorder.stack(stack);
            recorder.write(records::Region {
                id,
                at: recorder.now(),
                kind: region.value.memory.into(),
                begin: region.span.begin,
                size: region.span.len(),
                call: call.into(),
                stack,
                variable,
                device: region.value.memory.host_plugin_device(),
            });
        });
    }

    /// Removes everything that ended with a context or module.
    pub fn end_holder(&mut self, holder: u64, call: &'static str) {
        self.peers
            .retain(|peer| peer.from != holder && peer.to != holder);
        self.managed_variables
            .retain(|variable| variable.module != holder);
        let ended = self.regions.remove_if(|block| block.holder == Some(holder));
        record_releases(&ended, call);
    }
}

fn record_releases(regions: &[Region<Block>], call: &'static str) {
    let call = OUTER_CALL.get().unwrap_or(call);
    for region in regions.iter().filter_map(|region| region.value.recorded) {
        trace::with(|recorder| {
            recorder.write(Release {
                region,
                at: recorder.now(),
                call: call.into(),
            });
        });
    }
}

pub fn is_inner_call() -> bool {
    OUTER_CALL.get().is_some()
}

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

/// What a region's record names as its origin.
pub enum Attribution {
    WholeStack,
    /// For allocations so fast that walking the stack would show.
    Caller(u64),
}

/// Forwards an allocation, and tracks what `describe` makes of its result.
pub fn allocate<R: Copy>(
    call: &'static str,
    attribution: Attribution,
    forward: impl FnOnce() -> R,
    describe: impl FnOnce(R) -> Option<Region<Block>>,
) -> R {
    JUST_ADDED.set(0);
    let result = as_outer_call(call, forward);
    own(|| {
        if let Some(region) = describe(result)
            && region.span.begin != 0
            && !region.span.is_empty()
        {
            allocated(region, call, attribution);
        }
    });
    result
}

fn allocated(mut region: Region<Block>, call: &str, attribution: Attribution) {
    let begin = region.span.begin;
    // The hook closest to the driver knows the memory best.
    if JUST_ADDED.replace(begin) == begin
        && let Some(inner) = TRACKER.lock().regions.get(begin)
    {
        region.value = inner.value;
    }
    if is_inner_call() {
        TRACKER.lock().insert(region);
        return;
    }
    let stack = match attribution {
        Attribution::WholeStack => linker::callers(),
        Attribution::Caller(caller) => vec![caller],
    };
    TRACKER.lock().add(region, call, &stack, None);
}

/// What a release leaves at the address.
#[derive(Clone, Copy, PartialEq)]
pub enum Remains {
    Nothing,
    /// The driver may go on reporting the block, because a cache or a stream holds it.
    FreedBlock,
}

/// Forwards the release of the region at `address`.
pub fn release(
    call: &'static str,
    address: u64,
    remains: Remains,
    forward: impl FnOnce() -> i32,
) -> i32 {
    release_taken(call, forward, |regions| {
        let Some(taken) = regions.remove(address) else {
            return Vec::new();
        };
        if remains == Remains::FreedBlock && !taken.value.emulated {
            regions.insert(taken.span, Block::new(Memory::Freed, taken.value.holder));
        }
        vec![taken]
    })
}

/// Forwards a release of the regions that `take` removes, and puts them back if it fails.
pub fn release_taken(
    call: &'static str,
    forward: impl FnOnce() -> i32,
    take: impl FnOnce(&mut RegionMap<Block>) -> Vec<Region<Block>>,
) -> i32 {
    if sys::is_forking() {
        MISSED_A_RELEASE.store(true, Relaxed);
    }
    let taken = own(|| take(&mut TRACKER.lock().regions)).unwrap_or_default();
    let status = as_outer_call(call, forward);
    own(|| {
        if status == SUCCESS {
            record_releases(&taken, call);
            return;
        }
        let mut tracker = TRACKER.lock();
        for region in taken {
            tracker.insert(region);
        }
    });
    status
}

/// Turns the `__managed__` variables that have got an address into regions. True if there were any.
pub fn adopt_managed_variables() -> bool {
    let mut tracker = TRACKER.lock();
    let has_address = |variable: &mut ManagedVariable| variable.cell.get() != Some(0);
    let ready: Vec<_> = tracker
        .managed_variables
        .extract_if(.., has_address)
        .collect();
    let any = !ready.is_empty();
    for variable in ready {
        let span = Span::sized(variable.cell.get().unwrap_or(0), variable.size);
        let region =
            Block::new(Memory::Managed(Attachment::Global), Some(variable.module)).at(span);
        tracker.add(region, "__cudaRegisterManagedVar", &[], variable.name);
    }
    any
}
