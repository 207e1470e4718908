//! Prepares a device for `--realign` at its first construct.

use super::call::Setting;
use crate::process::realign::{self, Allocator};
use crate::process::runtime::{Device, STATE};
use crate::process::trace;

/// Gives the device's number if its new mappings can be moved.
pub fn device_of(setting: Setting) -> Option<i32> {
    if !setting.enters() || setting.is_dry {
        return None;
    }
    let device = setting.device;
    let known = STATE.lock().realigned.get(&device).copied();
    let can_move = known.unwrap_or_else(|| prepare(setting));
    can_move.then_some(device)
}

fn prepare(setting: Setting) -> bool {
    let device = setting.device;
    let allocator = match setting.target {
        target if target.is_host_plugin() => Some(Allocator::HostPlugin),
        Device::Gpu(_) => Some(Allocator::Cuda),
        _ => None,
    };
    let can_move = allocator.is_some_and(|it| realign::calibrate(setting.runtime, device, it));
    let mut state = STATE.lock();
    state.realigned.insert(device, can_move);
    // Where memory is shared, there is nothing to move.
    if !can_move && !state.requirements.shares_memory() {
        trace::notice(format!(
            "--realign moves nothing on device {device}, whose allocations it cannot follow"
        ));
    }
    can_move
}
