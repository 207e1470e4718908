//! What stands behind an OpenMP device number.

use super::{Runtime, STATE};
use crate::cuda::driver;
use crate::trace;
use omplens_core::access::{Gpu, Owner};
use omplens_core::span::Span;
use omplens_core::trace::{self as records, DeviceKind, Devices};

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
        matches!(
            self,
            Self::Gpu(Gpu {
                identity: Owner::OpenMp { .. },
                ..
            })
        )
    }
}

/// Identifies a device, and tells the trace about it the first time.
pub fn device(runtime: &Runtime, number: i32) -> Device {
    let state = STATE.lock();
    let (count, shares_memory) = (state.device_count, state.requirements.shares_memory());
    let known = usize::try_from(number)
        .ok()
        .and_then(|index| *state.devices.get(index)?);
    drop(state);
    match (count.unwrap_or_else(|| count_devices(runtime)), known) {
        (count, _) if number == count => Device::Host,
        (count, _) if !(0..count).contains(&number) => Device::Missing,
        (_, known) => match known.unwrap_or_else(|| identify(runtime, number)) {
            device if device.is_host_plugin() => Device::Gpu(Gpu::discrete(
                Owner::OpenMp { device: number },
                shares_memory,
            )),
            device => device,
        },
    }
}

fn count_devices(runtime: &Runtime) -> i32 {
    let count = (runtime.device_count)();
    let mut state = STATE.lock();
    state.device_count = Some(count);
    if state.devices.len() != count as usize || count == 0 {
        state.devices.resize(count.max(0) as usize, None);
        trace::with(|recorder| recorder.write_lasting(Devices { count }));
    }
    count
}

fn identify(runtime: &Runtime, number: i32) -> Device {
    let images = STATE.lock().images.clone();
    let ordinal = if images == [DeviceKind::HostPlugin] {
        None
    } else {
        cuda_ordinal(runtime, number)
    };
    let gpu = ordinal.map(driver::gpu);
    let (kind, device) = match gpu {
        Some(gpu) => (DeviceKind::Cuda, Device::Gpu(gpu)),
        None if images.contains(&DeviceKind::HostPlugin)
            && !images.contains(&DeviceKind::Other) =>
        {
            (
                DeviceKind::HostPlugin,
                Device::Gpu(Gpu::discrete(Owner::OpenMp { device: number }, false)),
            )
        }
        None => (DeviceKind::Other, Device::Other),
    };
    let record = records::Device {
        number,
        kind,
        ordinal,
        pageable: gpu.map(|gpu| gpu.pageable),
    };
    if STATE
        .lock()
        .devices
        .get_mut(number as usize)
        .is_some_and(|known| known.replace(device).is_none())
    {
        trace::with(|recorder| recorder.write_lasting(record));
    }
    device
}

/// OpenMP numbers only the devices that it has code for, so the way to an ordinal is to ask the
/// driver whose memory the device's is.
fn cuda_ordinal(runtime: &Runtime, number: i32) -> Option<i32> {
    driver::device_count()?;
    let context = driver::current_context();
    let byte = (runtime.allocate)(1, number);
    let ordinal = driver::ordinal_of(byte);
    (runtime.free)(byte, number);
    driver::set_current_context(context);
    ordinal
}

/// Notes that the program has learnt a mapping's device address, and so may ask about it.
pub fn reveal(device: i32, host: u64, device_address: u64) -> Option<()> {
    const REMEMBERED: usize = 64;
    crate::deep::escaped(device, host);
    let shift = (device, device_address.wrapping_sub(host));
    let shifts = &mut STATE.lock().revealed_shifts;
    (device_address != 0 && device_address != host && !shifts.contains(&shift)).then(|| {
        shifts.insert(0, shift);
        shifts.truncate(REMEMBERED);
    })
}

/// The rest of the device copy of a mapping, if `address` lies in one that is still there.
pub fn device_copy_at(runtime: &Runtime, device: i32, address: u64) -> Option<Span> {
    let shifts = STATE.lock().revealed_shifts.clone();
    shifts
        .into_iter()
        .filter(|(number, _)| *number == device)
        .find_map(|(_, shift)| {
            let is_copy =
                |at: u64| runtime.device_address(device, at.wrapping_sub(shift)) == Some(at);
            let extend = |last: u64, power: u32| {
                last.checked_add(1 << power)
                    .filter(|at| is_copy(*at))
                    .unwrap_or(last)
            };
            is_copy(address).then(|| Span {
                begin: address,
                end: (0..48).rev().fold(address, extend) + 1,
            })
        })
}
