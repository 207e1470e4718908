//! What stands behind an OpenMP device number.

use super::{Runtime, STATE};
use crate::process::{cuda_driver, trace};
use omplens_core::access::{Gpu, Owner};
use omplens_core::requires::Requirements;
use omplens_core::span::Span;
use omplens_core::trace::{self as records, DeviceKind, Devices, ZeroCopy};

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// This many of the device addresses that the program has asked for are remembered.
const MOST_REVEALED: usize = 64;
/// No mapping is larger than the address space.
const ADDRESS_BITS: u32 = 48;

#[derive(Clone, Copy)]
pub enum Device {
    Host,
    Missing,
    /// A CUDA device, or a host-plugin device as the GPU that it stands for.
    Gpu(Gpu),
    Other,
}

impl Device {
    pub fn offloads(self) -> bool {
        matches!(self, Self::Gpu(_) | Self::Other)
    }

    pub fn is_host_plugin(self) -> bool {
        match self {
            Self::Gpu(gpu) => matches!(gpu.identity, Owner::OpenMp { .. }),
            _ => false,
        }
    }
}

/// Whether a directive for this device is judged in a dry run, as if a discrete GPU were there.
pub fn is_imagined(runtime: &Runtime, number: i32) -> bool {
    let census = census(runtime);
    if !census.is_dry() {
        return false;
    }
    STATE.lock().has_run_dry = true;
    census.is_imagined(number.into())
}

/// Whether the runtime runs everything on the host.
pub fn is_dry(runtime: &Runtime) -> bool {
    census(runtime).is_dry()
}

/// Whether a `device` clause with this number can have meant the host.
pub fn may_be_host(runtime: &Runtime, number: i64) -> bool {
    number == i64::from(census(runtime).count) && STATE.lock().knows_hosts_number
}

/// Identifies a device, and tells the trace about it the first time.
pub fn device(runtime: &Runtime, number: i32) -> Device {
    let state = STATE.lock();
    let counted = state.census;
    let shares_memory = state.requirements.shares_memory();
    let known = state.devices.get(number as usize).copied().flatten();
    drop(state);

    let count = counted.unwrap_or_else(|| count_devices(runtime)).count;
    if number == count {
        return Device::Host;
    }
    if !(0..count).contains(&number) {
        return Device::Missing;
    }
    let mut device = known.unwrap_or_else(|| identify(runtime, number));
    if device.is_host_plugin()
        && let Device::Gpu(gpu) = &mut device
    {
        gpu.pageable = shares_memory;
    }
    device
}

fn census(runtime: &Runtime) -> Devices {
    let known = STATE.lock().census;
    known.unwrap_or_else(|| count_devices(runtime))
}

fn count_devices(runtime: &Runtime) -> Devices {
    let count = runtime.device_count();
    let is_disabled = runtime.is_disabled();
    let mut state = STATE.lock();
    let census = Devices {
        count,
        disabled: is_disabled || (state.has_run_dry && count > 0),
        is_asked_for: state.counts_devices && (is_disabled || count == 0),
    };
    state.census = Some(census);
    if state.devices.len() != count as usize || count == 0 {
        state.devices.resize(count.max(0) as usize, None);
        trace::write_lasting(census);
    }
    census
}

/// A mapped item has no device copy. No hook sees the runtime turn to automatic zero-copy, so the
/// first such item makes us try it.
pub fn has_turned_to_zero_copy(runtime: &Runtime, number: i32) -> bool {
    if std::mem::replace(&mut STATE.lock().was_probed, true) || !runtime.maps_in_place(number) {
        return false;
    }
    let flags = Requirements::AUTOMATIC_ZERO_COPY;
    STATE.lock().requirements.merge(flags);
    trace::write_lasting(ZeroCopy {});
    true
}

fn identify(runtime: &Runtime, number: i32) -> Device {
    let images = STATE.lock().images.clone();
    let mut record = records::Device {
        number,
        kind: DeviceKind::Other,
        ordinal: None,
        pageable: None,
    };
    let mut device = Device::Other;
    if images != [DeviceKind::HostPlugin]
        && let Some(ordinal) = cuda_ordinal(runtime, number)
    {
        let gpu = cuda_driver::gpu(ordinal);
        record.kind = DeviceKind::Cuda;
        record.ordinal = Some(ordinal);
        record.pageable = Some(gpu.pageable);
        device = Device::Gpu(gpu);
    } else if images.contains(&DeviceKind::HostPlugin) && !images.contains(&DeviceKind::Other) {
        record.kind = DeviceKind::HostPlugin;
        device = Device::Gpu(Gpu::discrete(Owner::OpenMp { device: number }));
    }

    // Another thread may have done the same meanwhile.
    if let Some(known @ None) = STATE.lock().devices.get_mut(number as usize) {
        *known = Some(device);
        trace::write_lasting(record);
    }
    device
}

/// OpenMP numbers only the devices that it has code for, so the way to an ordinal is to ask the
/// driver whose memory the device's is.
fn cuda_ordinal(runtime: &Runtime, number: i32) -> Option<i32> {
    cuda_driver::device_count()?;
    let context = cuda_driver::current_context();
    let ordinal = runtime.with_one_byte(number, cuda_driver::ordinal_of);
    if ordinal.is_some() {
        let context = cuda_driver::current_context();
        let owed = OwedContext { number, context };
        STATE.lock().owed_contexts.push(owed);
        IS_ANY_CONTEXT_OWED.store(true, Relaxed);
    }
    cuda_driver::set_current_context(context);
    ordinal
}

/// The first use of a CUDA device makes its context current, and from LLVM 22 a launch relies on
/// that. Where our probe was the first use, the program's own has to get the same.
pub struct OwedContext {
    number: i32,
    context: u64,
}

static IS_ANY_CONTEXT_OWED: AtomicBool = AtomicBool::new(false);

/// Identifies a device that the program is about to use.
pub fn prepare(runtime: &Runtime, number: i32) -> Device {
    let device = device(runtime, number);
    if IS_ANY_CONTEXT_OWED.load(Relaxed) {
        let mut state = STATE.lock();
        let owed = state
            .owed_contexts
            .extract_if(.., |it| it.number == number)
            .last();
        IS_ANY_CONTEXT_OWED.store(!state.owed_contexts.is_empty(), Relaxed);
        drop(state);
        if let Some(owed) = owed {
            cuda_driver::set_current_context(owed.context);
        }
    }
    device
}

/// A mapping whose device address the program knows, and so may ask about.
#[derive(Clone, Copy, PartialEq)]
pub struct Revealed {
    device: i32,
    /// Its device address minus its host address.
    shift: u64,
}

pub fn reveal(device: i32, host: u64, device_address: u64) {
    if device_address == 0 || device_address == host {
        return;
    }
    let shift = device_address.wrapping_sub(host);
    let revealed = Revealed { device, shift };
    let mut state = STATE.lock();
    if !state.revealed.contains(&revealed) {
        state.revealed.insert(0, revealed);
        state.revealed.truncate(MOST_REVEALED);
    }
}

/// The rest of the device copy of a mapping, if `address` lies in one that is still there.
pub fn device_copy_at(runtime: &Runtime, device: i32, address: u64) -> Option<Span> {
    let revealed = STATE.lock().revealed.clone();
    let is_copy =
        |at: u64, shift: u64| runtime.device_address(device, at.wrapping_sub(shift)) == Some(at);
    let mut on_device = revealed.iter().filter(|it| it.device == device);
    let shift = on_device.find(|it| is_copy(address, it.shift))?.shift;

    // A binary search for its last byte.
    let mut last = address;
    for power in (0..ADDRESS_BITS).rev() {
        if let Some(further) = last.checked_add(1 << power)
            && is_copy(further, shift)
        {
            last = further;
        }
    }
    Some(Span::between(address, last + 1))
}
