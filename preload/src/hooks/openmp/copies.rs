//! Records what the OpenMP routines copy and set. Each function forwards its call.

use crate::base::arch::Caller;
use crate::base::guard::own;
use crate::hooks::declare::Hooked;
use crate::observe::tasks;
use crate::process::device_memory::{self, arena};
use crate::process::regions::SUCCESS;
use crate::process::runtime::{Runtime, devices};
use crate::process::{trace, unseen_writers};
use omplens_core::span::Span;
use omplens_core::trace::{Code, Memcpy, Memset, Record};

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

/// Where and when a call was made.
struct Occasion {
    code: Option<Code>,
    at: u64,
    took: u64,
}

pub fn copy<Real>(call: Hooked<Real, impl FnOnce() -> i32>, copy: Copy) -> i32 {
    let name = call.name;
    let Copy { to, from, size } = copy;
    let describe = |Occasion { code, at, took }| Memcpy {
        thread: trace::thread(),
        code,
        at,
        took,
        size,
        to: to.address,
        to_device: to.device,
        from: from.address,
        from_device: from.device,
        routine: (name != Memcpy::PLAIN).then(|| name.into()),
    };
    let status = record(call, &[to, from], |status| *status == SUCCESS, describe);
    let is_between_blocks = arena::holds(from.address) && arena::holds(to.address);
    if is_between_blocks && status == SUCCESS && name == Memcpy::PLAIN {
        own(|| device_memory::copied_between(Span::sized(from.address, size), to.address));
    }
    status
}

pub fn set<Real>(call: Hooked<Real, impl FnOnce() -> u64>, to: Side, size: u64) -> u64 {
    let name = call.name;
    let describe = |Occasion { code, at, took }| Memset {
        thread: trace::thread(),
        code,
        at,
        took,
        size,
        to: to.address,
        to_device: to.device,
        routine: name.into(),
    };
    record(call, &[to], |address| *address != 0, describe)
}

fn record<Real, Answer, Described: Into<Record>>(
    call: Hooked<Real, impl FnOnce() -> Answer>,
    sides: &[Side],
    is_success: fn(&Answer) -> bool,
    describe: impl FnOnce(Occasion) -> Described,
) -> Answer {
    let caller = call.caller;
    let began = own(|| begin(caller, sides)).flatten();
    let answer = tasks::in_routine(caller, call.forward);
    // No device block shows what the runtime does within the host's memory.
    if !sides.iter().any(|it| arena::holds(it.address)) {
        unseen_writers::library_called();
    }
    if is_success(&answer)
        && let Some(at) = began
    {
        let write = |recorder: &mut trace::Recorder| {
            let code = recorder.code(caller.address());
            let took = recorder.now().saturating_sub(at);
            recorder.write(describe(Occasion { code, at, took }));
        };
        own(|| trace::with(write));
    }
    answer
}

/// The time, unless the call is not to be recorded. Some builds of the runtime reach our hooks when
/// one routine uses another.
fn begin(caller: Caller, sides: &[Side]) -> Option<u64> {
    let runtime = Runtime::serving(caller)?;
    if runtime.is_itself(caller) {
        return None;
    }
    for side in sides {
        devices::prepare(runtime, side.device);
    }
    trace::with(|recorder| recorder.now())
}
