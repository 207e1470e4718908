//! Records what the OpenMP routines allocate, associate and find.

use crate::base::arch::Caller;
use crate::base::guard::own;
use crate::hooks::declare::Hooked;
use crate::observe::mappings;
use crate::observe::memory;
use crate::process::device_memory;
use crate::process::regions::{self, Attribution, Block, Remains, SUCCESS};
use crate::process::runtime::{Device, Runtime, devices};
use crate::process::{cuda_driver, trace};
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
    let prepare = || Some(memory::is_checked(Runtime::serving(caller)?, device));
    let is_checked = own(prepare).flatten() == Some(true);
    let mut served = None;
    if is_checked && matches!(allocation, Allocation::OnDevice) {
        served = Some(device);
    }
    let forward = || device_memory::serving(served, call.forward);
    regions::allocate(call.name, attribution, forward, |address| {
        let block = describe(caller, allocation, address, device)?;
        Some(block.at(Span::sized(address, size)))
    })
}

fn describe(caller: Caller, allocation: Allocation, address: u64, number: i32) -> Option<Block> {
    let device = devices::device(Runtime::serving(caller)?, number);
    if !device.offloads() {
        return None;
    }
    if matches!(device, Device::Gpu(_)) && !device.is_host_plugin() {
        return Some(cuda_driver::describe(address)?.value);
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
    regions::release(call.name, address, Remains::FreedBlock, || {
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
            mappings::associated(runtime, device, span, device_address);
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
    memory::address_revealed(device, host, address);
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
