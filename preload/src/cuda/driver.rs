//! Our own questions to the CUDA driver. None of them initialises it: before `cuInit` they all fail.

use crate::arch::Caller;
use crate::tracker::{Block, TRACKER};
use crate::{hook, linker};
use omplens_core::access::{Attachment, Gpu, Grants, Memory, Owner};
use omplens_core::span::Span;

/// Calls a driver function that exists and succeeds, or gives `None`.
macro_rules! call {
    ($name:literal $(, $value:expr => $ty:ty)*) => {
        linker::definition(Caller::NONE, $name).and_then(|address| {
            // SAFETY: the types are those of the function's prototype, and its outputs are live locals.
            let function: extern "C" fn($($ty),*) -> i32 = unsafe { hook::function(address) };
            (function($($value),*) == 0).then_some(())
        })
    };
}

mod pointer {
    pub const CONTEXT: i32 = 1;
    pub const MEMORY_TYPE: i32 = 2;
    pub const DEVICE_POINTER: i32 = 3;
    pub const IS_MANAGED: i32 = 8;
    pub const ORDINAL: i32 = 9;
    pub const RANGE_START: i32 = 11;
    pub const RANGE_SIZE: i32 = 12;
    pub const POOL: i32 = 17;
    pub const TYPE_HOST: u64 = 1;
}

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
    call!("cuDeviceGetCount", &mut count => &mut i32).map(|()| count)
}

pub fn gpu(ordinal: i32) -> Gpu {
    let has = |attribute: i32| {
        let mut value = 0;
        call!("cuDeviceGetAttribute", &mut value => &mut i32, attribute => i32, ordinal => i32)
            .is_some()
            && value != 0
    };
    Gpu {
        identity: Owner::Cuda { ordinal },
        unified_addressing: has(41),
        managed: has(83),
        pageable: has(88),
        concurrent_managed: has(89),
        registered_at_host_address: has(91),
    }
}

/// 0 if there is none.
pub fn current_context() -> u64 {
    let mut context = 0;
    call!("cuCtxGetCurrent", &mut context => &mut u64);
    context
}

pub fn set_current_context(context: u64) {
    call!("cuCtxSetCurrent", context => u64);
}

pub fn current_ordinal() -> Option<i32> {
    let mut ordinal = 0;
    call!("cuCtxGetDevice", &mut ordinal => &mut i32).map(|()| ordinal)
}

pub fn is_primary_context_active(ordinal: i32) -> Option<bool> {
    let mut active = 0;
    call!("cuDevicePrimaryCtxGetState", ordinal => i32, &mut 0 => &mut u32, &mut active => &mut i32)
        .map(|()| active != 0)
}

/// Whether kernels reach page-locked host memory at its host address, if the driver says.
pub fn keeps_address(host: u64) -> Option<bool> {
    let mut device = 0;
    let asked =
        call!("cuMemHostGetDevicePointer_v2", &mut device => &mut u64, host => u64, 0 => u32)
            .map(|()| [device]);
    let [device] = asked.or_else(|| attributes(host, [pointer::DEVICE_POINTER]))?;
    (device != 0).then_some(device == host)
}

pub fn pool_of(address: u64) -> Option<u64> {
    attributes(address, [pointer::POOL])
        .map(|[pool]| pool)
        .filter(|pool| *pool != 0)
}

/// The CUDA device whose memory holds `address`.
pub fn ordinal_of(address: u64) -> Option<i32> {
    let [kind, ordinal] = attributes(address, [pointer::MEMORY_TYPE, pointer::ORDINAL])?;
    (kind != 0).then_some(ordinal as i32)
}

/// What the driver knows of the allocation that holds `address`.
pub fn describe(address: u64) -> Option<(Span, Block)> {
    use pointer::*;
    let [context, kind, managed, ordinal, start, size] = attributes(
        address,
        [
            CONTEXT,
            MEMORY_TYPE,
            IS_MANAGED,
            ORDINAL,
            RANGE_START,
            RANGE_SIZE,
        ],
    )?;
    let (span, ordinal) = (Span::sized(start, size), ordinal as i32);
    if kind == 0 || !span.contains(address) {
        return None;
    }
    let memory = if managed != 0 {
        Memory::Managed(Attachment::Global)
    } else if let Some(pool) = pool_of(address) {
        Memory::Pool {
            pool,
            grants: pool_grants(pool, (kind != TYPE_HOST).then_some(ordinal)),
        }
    } else if let Some(mapped) = (context == 0).then(|| virtual_mapping(address)).flatten() {
        return Some(mapped);
    } else if kind == TYPE_HOST {
        Memory::Pinned {
            same_address: keeps_address(address).unwrap_or(true),
        }
    } else {
        Memory::Device {
            owner: Owner::Cuda { ordinal },
            context,
        }
    };
    let survives_context = matches!(memory, Memory::Pool { .. });
    Some((
        span,
        Block::new(memory, (!survives_context).then_some(context)),
    ))
}

/// A pool's own device, and those that were granted access.
pub fn pool_grants(pool: u64, home: Option<i32>) -> Grants {
    let mut grants = TRACKER.lock().pools.get(&pool).copied().unwrap_or_default();
    home.into_iter()
        .for_each(|ordinal| grants.set(ordinal, true));
    grants
}

/// The range attributes of virtual memory cover the whole reservation, mapped or not.
fn virtual_mapping(address: u64) -> Option<(Span, Block)> {
    let (mut start, mut size, mut grants) = (0, 0, Grants::default());
    for id in 0..device_count()? {
        let (mut rights, location) = (
            0,
            Location {
                kind: Location::DEVICE,
                id,
            },
        );
        call!("cuMemGetAccess", &mut rights => &mut u64, &location => &Location, address => u64)?;
        grants.set(id, rights != 0);
    }
    call!("cuMemGetAddressRange_v2", &mut start => &mut u64, &mut size => &mut u64, address => u64);
    let span = Some(Span::sized(start, size)).filter(|span| span.contains(address));
    Some((
        span.unwrap_or(Span::sized(address, 4096 - address % 4096)),
        Block::new(Memory::Virtual(grants), None),
    ))
}

/// Values narrower than 64 bits land in the low bytes of zeroed words.
fn attributes<const N: usize>(address: u64, which: [i32; N]) -> Option<[u64; N]> {
    let mut values = [0u64; N];
    let outputs = values.each_mut().map(std::ptr::from_mut);
    call!("cuPointerGetAttributes", N as u32 => u32, &which => &[i32; N], &outputs => &[*mut u64; N], address => u64)?;
    Some(values)
}
