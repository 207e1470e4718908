//! Our own questions to the CUDA driver. None of them initialises it: before `cuInit` they all
//! fail.

use super::regions::{Block, SUCCESS, TRACKER};
use crate::base::arch::Caller;
use crate::base::{linker, sys};
use omplens_core::access::{Attachment, Gpu, Grants, Memory, Owner};
use omplens_core::regions::Region;
use omplens_core::span::Span;

/// Calls a driver function, and says whether it exists and succeeded.
macro_rules! call {
    ($name:literal $(, $value:expr => $ty:ty)* $(,)?) => {
        linker::definition(Caller::NONE, $name).is_some_and(|address| {
            // SAFETY: the types are those of the function's prototype, and its outputs are live
            // locals.
            let function: extern "C" fn($($ty),*) -> i32 = unsafe { linker::function(address) };
            function($($value),*) == SUCCESS
        })
    };
}

/// `CUdevice_attribute`.
mod device {
    pub const UNIFIED_ADDRESSING: i32 = 41;
    pub const MANAGED_MEMORY: i32 = 83;
    pub const PAGEABLE_MEMORY_ACCESS: i32 = 88;
    pub const CONCURRENT_MANAGED_ACCESS: i32 = 89;
    pub const HOST_POINTER_FOR_REGISTERED_MEMORY: i32 = 91;
}

/// `CUpointer_attribute`.
mod pointer {
    pub const CONTEXT: i32 = 1;
    pub const MEMORY_TYPE: i32 = 2;
    pub const DEVICE_POINTER: i32 = 3;
    pub const IS_MANAGED: i32 = 8;
    pub const ORDINAL: i32 = 9;
    pub const RANGE_START: i32 = 11;
    pub const RANGE_SIZE: i32 = 12;
    pub const POOL: i32 = 17;
}

/// `CUmemorytype`.
mod memory_type {
    pub const UNKNOWN: u64 = 0;
    pub const HOST: u64 = 1;
}

const NO_CONTEXT: u64 = 0;

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    kind: i32,
    id: i32,
}

impl Location {
    const DEVICE: i32 = 1;

    pub fn ordinal(self) -> Option<i32> {
        (self.kind == Self::DEVICE).then_some(self.id)
    }
}

pub fn device_count() -> Option<i32> {
    let mut count = 0;
    call!("cuDeviceGetCount", &mut count => &mut i32).then_some(count)
}

pub fn gpu(ordinal: i32) -> Gpu {
    let has = |attribute: i32| {
        let mut value = 0;
        call!("cuDeviceGetAttribute", &mut value => &mut i32, attribute => i32, ordinal => i32)
            && value != 0
    };
    Gpu {
        identity: Owner::Cuda { ordinal },
        unified_addressing: has(device::UNIFIED_ADDRESSING),
        managed: has(device::MANAGED_MEMORY),
        pageable: has(device::PAGEABLE_MEMORY_ACCESS),
        concurrent_managed: has(device::CONCURRENT_MANAGED_ACCESS),
        registered_at_host_address: has(device::HOST_POINTER_FOR_REGISTERED_MEMORY),
    }
}

pub fn current_context() -> u64 {
    let mut context = NO_CONTEXT;
    let _ = call!("cuCtxGetCurrent", &mut context => &mut u64);
    context
}

pub fn set_current_context(context: u64) {
    let _ = call!("cuCtxSetCurrent", context => u64);
}

pub fn current_ordinal() -> Option<i32> {
    let mut ordinal = 0;
    call!("cuCtxGetDevice", &mut ordinal => &mut i32).then_some(ordinal)
}

pub fn is_primary_context_active(ordinal: i32) -> Option<bool> {
    let mut flags = 0;
    let mut active = 0;
    let is_known = call!(
        "cuDevicePrimaryCtxGetState",
        ordinal => i32,
        &mut flags => &mut u32,
        &mut active => &mut i32,
    );
    is_known.then_some(active != 0)
}

/// Whether kernels reach page-locked host memory at its host address, if the driver says.
pub fn keeps_address(host: u64) -> Option<bool> {
    let mut device = 0;
    if !call!("cuMemHostGetDevicePointer_v2", &mut device => &mut u64, host => u64, 0 => u32) {
        [device] = attributes(host, [pointer::DEVICE_POINTER])?;
    }
    (device != 0).then_some(device == host)
}

fn pool_of(address: u64) -> Option<u64> {
    let [pool] = attributes(address, [pointer::POOL])?;
    (pool != 0).then_some(pool)
}

/// The CUDA device whose memory holds `address`.
pub fn ordinal_of(address: u64) -> Option<i32> {
    let [kind, ordinal] = attributes(address, [pointer::MEMORY_TYPE, pointer::ORDINAL])?;
    (kind != memory_type::UNKNOWN).then_some(ordinal as i32)
}

/// What the driver knows of the allocation that holds `address`.
pub fn describe(address: u64) -> Option<Region<Block>> {
    let wanted = [
        pointer::CONTEXT,
        pointer::MEMORY_TYPE,
        pointer::IS_MANAGED,
        pointer::ORDINAL,
        pointer::RANGE_START,
        pointer::RANGE_SIZE,
    ];
    let [context, kind, managed, ordinal, start, size] = attributes(address, wanted)?;
    let span = Span::sized(start, size);
    if kind == memory_type::UNKNOWN || !span.contains(address) {
        return None;
    }
    let ordinal = ordinal as i32;
    let in_context = |memory| Some(Block::new(memory, Some(context)).at(span));

    if managed != 0 {
        return in_context(Memory::Managed(Attachment::Global));
    }
    if let Some(pool) = pool_of(address) {
        let home = (kind != memory_type::HOST).then_some(ordinal);
        return Some(Block::new(pool_memory(pool, home), None).at(span));
    }
    if context == NO_CONTEXT
        && let Some(mapped) = virtual_mapping(address)
    {
        return Some(mapped);
    }
    if kind == memory_type::HOST {
        let same_address = keeps_address(address).unwrap_or(true);
        return in_context(Memory::Pinned { same_address });
    }
    let owner = Owner::Cuda { ordinal };
    in_context(Memory::Device { owner, context })
}

/// A pool's memory is open to its own device, and to those that were granted access.
pub fn pool_memory(pool: u64, home: Option<i32>) -> Memory {
    let mut grants = TRACKER.lock().pools.get(&pool).copied().unwrap_or_default();
    if let Some(ordinal) = home {
        grants.set(ordinal, true);
    }
    Memory::Pool { pool, grants }
}

/// The range attributes of virtual memory cover the whole reservation, mapped or not.
fn virtual_mapping(address: u64) -> Option<Region<Block>> {
    let mut grants = Grants::default();
    for id in 0..device_count()? {
        let mut rights = 0;
        let location = Location {
            kind: Location::DEVICE,
            id,
        };
        if !call!("cuMemGetAccess", &mut rights => &mut u64, &location => &Location, address => u64)
        {
            return None;
        }
        grants.set(id, rights != 0);
    }
    let mut start = 0;
    let mut size = 0;
    let _ = call!("cuMemGetAddressRange_v2", &mut start => &mut u64, &mut size => &mut u64, address => u64);
    let mut span = Span::sized(start, size);
    if !span.contains(address) {
        let page_size = sys::page_size();
        span = Span::sized(address, page_size - address % page_size);
    }
    Some(Block::new(Memory::Virtual(grants), None).at(span))
}

/// Values narrower than 64 bits land in the low bytes of zeroed words.
fn attributes<const N: usize>(address: u64, which: [i32; N]) -> Option<[u64; N]> {
    let mut values = [0u64; N];
    let outputs = values.each_mut().map(std::ptr::from_mut);
    let is_known = call!(
        "cuPointerGetAttributes",
        N as u32 => u32,
        &which => &[i32; N],
        &outputs => &[*mut u64; N],
        address => u64,
    );
    is_known.then_some(values)
}
