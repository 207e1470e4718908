//! Records what the OpenMP routines allocate, associate and find.

use super::{Device, Runtime, devices};
use crate::arch::Caller;
use crate::cuda::driver;
use crate::guard::own;
use crate::hook::Hooked;
use crate::sanitize::Checking;
use crate::tracker::{self, Attribution, Block, Remains, SUCCESS};
use crate::{deep, sanitize, trace};
use omplens_core::access::{Attachment, Memory, Owner};
use omplens_core::span::Span;
use omplens_core::trace::{Association, Lookup};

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
    let is_checked = own(|| prepare(caller, device)) == Some(true);
    let mut served = None;
    if is_checked && matches!(allocation, Allocation::OnDevice) {
        served = Some(device);
    }
    let forward = || sanitize::serving(served, call.forward);
    tracker::allocate(call.name, attribution, forward, |address| {
        let block = describe(caller, allocation, address, device)?;
        Some(block.at(Span::sized(address, size)))
    })
}

/// Says whether `--sanitize` works on the device.
fn prepare(caller: Caller, number: i32) -> bool {
    let Some(runtime) = Runtime::serving(caller) else {
        return false;
    };
    sanitize::checking(runtime, number, devices::prepare(runtime, number)) == Checking::On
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

/// Without a device address, it disassociates. A dry run records what a device would have allowed.
pub fn associate<Real>(
    call: Hooked<Real, impl FnOnce() -> i32>,
    device: i32,
    span: Span,
    device_address: Option<u64>,
) -> i32 {
    let caller = call.caller;
    let status = call.forward();
    own(|| {
        let Some(runtime) = Runtime::serving(caller) else {
            return;
        };
        if status == SUCCESS {
            devices::device(runtime, device);
            deep::associated(runtime, device, span, device_address);
        } else if !devices::is_dry(runtime) {
            return;
        }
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

/// `omp_get_mapped_ptr` gave `address`.
pub fn revealed(caller: Caller, device: i32, host: u64, address: u64) {
    devices::reveal(device, host, address);
    if address != 0 && Runtime::serving(caller).is_some() {
        write_lookup(caller, device, host, true);
    }
}

/// Without a device everything is present, so the program may take another path than with one.
pub fn found_present(caller: Caller, device: i32, host: u64) {
    if Runtime::serving(caller).is_some_and(devices::is_dry) {
        write_lookup(caller, device, host, false);
    }
}

fn write_lookup(caller: Caller, device: i32, address: u64, reveals: bool) {
    trace::with(|recorder| {
        let code = recorder.code(caller.address());
        recorder.write(Lookup {
            code,
            device,
            address,
            reveals,
        });
    });
}
