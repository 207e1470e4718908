//! Records what the OpenMP routines do. Each function forwards its call.

use super::{Device, Runtime, devices};
use crate::arch::Caller;
use crate::cuda::driver;
use crate::guard::own;
use crate::hook::Hooked;
use crate::tracker::{self, Attribution, Block, Remains, SUCCESS};
use crate::{deep, sanitize, settings, trace};
use omplens_core::access::{Attachment, Memory, Owner};
use omplens_core::span::Span;
use omplens_core::trace::{Association, Memcpy};

#[derive(Clone, Copy)]
pub enum Allocation {
    OnDevice,
    Pinned,
    Managed,
}

pub fn allocate<Real>(
    call: Hooked<Real, impl FnOnce() -> u64>,
    allocation: Allocation,
    size: u64,
    device: i32,
) -> u64 {
    let caller = call.caller;
    let attribution = match allocation {
        Allocation::OnDevice => Attribution::Caller(caller.address()),
        Allocation::Pinned | Allocation::Managed => Attribution::WholeStack,
    };
    let mut served = None;
    if matches!(allocation, Allocation::OnDevice)
        && own(|| is_checked(caller, device)) == Some(true)
    {
        served = Some(device);
    }
    let forward = || sanitize::serving(served, call.forward);
    tracker::allocate(call.name, attribution, forward, |address| {
        let block = describe(caller, allocation, address, device)?;
        Some(block.at(Span::sized(address, size)))
    })
}

fn is_checked(caller: Caller, number: i32) -> bool {
    if !settings::get().sanitize {
        return false;
    }
    let Some(runtime) = Runtime::serving(caller) else {
        return false;
    };
    sanitize::checks(number, devices::device(runtime, number))
}

fn describe(caller: Caller, allocation: Allocation, address: u64, number: i32) -> Option<Block> {
    let device = devices::device(Runtime::serving(caller)?, number);
    if !device.offloads() {
        return None;
    }
    if matches!(device, Device::Gpu(_)) && !device.is_host_plugin() {
        return Some(driver::describe(address)?.value);
    }
    let memory = match allocation {
        Allocation::Pinned => Memory::Pinned { same_address: true },
        Allocation::Managed => Memory::Managed(Attachment::Global),
        Allocation::OnDevice => Memory::Device {
            owner: Owner::OpenMp { device: number },
            context: 0,
        },
    };
    Some(Block {
        emulated: true,
        ..Block::new(memory, None)
    })
}

pub fn free<Real>(call: Hooked<Real, impl FnOnce()>, address: u64) {
    tracker::release(call.name, address, Remains::FreedBlock, || {
        call.forward();
        SUCCESS
    });
}

/// Without a device address, it disassociates.
pub fn associate<Real>(
    call: Hooked<Real, impl FnOnce() -> i32>,
    device: i32,
    span: Span,
    device_address: Option<u64>,
) -> i32 {
    let caller = call.caller;
    let status = call.forward();
    if status != SUCCESS {
        return status;
    }
    own(|| {
        let Some(runtime) = Runtime::serving(caller) else {
            return;
        };
        devices::device(runtime, device);
        deep::associated(runtime, device, span, device_address);
        trace::with(|recorder| {
            let code = recorder.code(caller.address());
            recorder.write(Association {
                code,
                device,
                begin: span.begin,
                size: span.len(),
                device_address,
            });
        });
    });
    status
}

pub struct Side {
    pub device: i32,
    pub address: u64,
}

pub struct Copy {
    pub to: Side,
    pub from: Side,
    pub size: u64,
}

pub fn copy<Real>(call: Hooked<Real, impl FnOnce() -> i32>, copy: Copy) -> i32 {
    let caller = call.caller;
    let began = own(|| {
        let runtime = Runtime::serving(caller)?;
        devices::device(runtime, copy.to.device);
        devices::device(runtime, copy.from.device);
        trace::with(|recorder| recorder.now())
    });
    let status = call.forward();
    if status == SUCCESS
        && let Some(at) = began.flatten()
    {
        own(|| write_copy(caller, at, &copy));
    }
    status
}

fn write_copy(caller: Caller, at: u64, copy: &Copy) {
    trace::with(|recorder| {
        let record = Memcpy {
            thread: trace::thread(),
            code: recorder.code(caller.address()),
            at,
            took: recorder.now().saturating_sub(at),
            size: copy.size,
            to: copy.to.address,
            to_device: copy.to.device,
            from: copy.from.address,
            from_device: copy.from.device,
        };
        recorder.write(record);
    });
}
