//! Records what the OpenMP routines copy and set. Each function forwards its call.

use super::{Runtime, devices};
use crate::arch::Caller;
use crate::guard::own;
use crate::hook::Hooked;
use crate::trace;
use crate::tracker::SUCCESS;
use omplens_core::trace::{Memcpy, Memset};

#[derive(Clone, Copy)]
pub struct Side {
    pub device: i32,
    pub address: u64,
}

impl Side {
    pub fn new(device: i32, base: u64, offset: u64) -> Self {
        let address = base.wrapping_add(offset);
        Self { device, address }
    }
}

pub struct Copy {
    pub to: Side,
    pub from: Side,
    pub size: u64,
}

pub fn copy<Real>(call: Hooked<Real, impl FnOnce() -> i32>, copy: Copy) -> i32 {
    let Hooked { caller, name, .. } = call;
    let Copy { to, from, size } = copy;
    let began = own(|| begin(caller, &[to, from])).flatten();
    let status = call.forward();
    if status == SUCCESS
        && let Some(at) = began
    {
        let write = |recorder: &mut trace::Recorder| {
            let record = Memcpy {
                thread: trace::thread(),
                code: recorder.code(caller.address()),
                at,
                took: recorder.now().saturating_sub(at),
                size,
                to: to.address,
                to_device: to.device,
                from: from.address,
                from_device: from.device,
                routine: (name != Memcpy::PLAIN).then(|| name.into()),
            };
            recorder.write(record);
        };
        own(|| trace::with(write));
    }
    status
}

pub fn set<Real>(call: Hooked<Real, impl FnOnce() -> u64>, to: Side, size: u64) -> u64 {
    let Hooked { caller, name, .. } = call;
    let began = own(|| begin(caller, &[to])).flatten();
    let result = call.forward();
    if result != 0
        && let Some(at) = began
    {
        let write = |recorder: &mut trace::Recorder| {
            let record = Memset {
                thread: trace::thread(),
                code: recorder.code(caller.address()),
                at,
                took: recorder.now().saturating_sub(at),
                size,
                to: to.address,
                to_device: to.device,
                routine: name.into(),
            };
            recorder.write(record);
        };
        own(|| trace::with(write));
    }
    result
}

/// The time, unless the call is not to be recorded. Some builds of the runtime reach our hooks when
/// one routine uses another.
fn begin(caller: Caller, sides: &[Side]) -> Option<u64> {
    let runtime = Runtime::serving(caller)?;
    if runtime.is_itself(caller) {
        return None;
    }
    for side in sides {
        devices::device(runtime, side.device);
    }
    trace::with(|recorder| recorder.now())
}
