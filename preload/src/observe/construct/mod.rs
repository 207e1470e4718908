//! Records one construct around its forwarded call.
//!
//! The runtime calls us back in two ways. Each user-defined mapper is replaced by
//! [`traced_mapper`], which learns its components. A launch that is observed gets one more entry
//! whose mapper, [`marker`], runs when everything is mapped and again before anything is unmapped.

mod arguments;
mod call;
pub mod dry;
mod in_flight;
mod list;
mod mappers;
mod placement;
mod realigning;
mod records;
mod stopwatch;
mod watch;

pub use call::Call;

use crate::base::guard::own;
use crate::base::stacks;
use crate::base::user_pointer::Text;
use crate::process::runtime::Runtime;
use crate::process::runtime::abi::{Arrays, Item};
use crate::process::{device_memory, realign, regions, settings};
use call::Setting;
use in_flight::InFlight;
use std::cell::RefCell;
use std::mem::ManuallyDrop;

/// A list to give the runtime in place of the program's.
pub struct Replacement {
    pub count: i32,
    pub arrays: Arrays,
}

thread_local! {
    /// A stack, because the runtime may run another task while a construct waits. It has no
    /// destructor, so it still works in exit handlers.
    static IN_FLIGHT: RefCell<ManuallyDrop<Vec<InFlight>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

fn with_current<T>(work: impl FnOnce(&mut InFlight) -> T) -> Option<T> {
    IN_FLIGHT.with(|stack| stack.try_borrow_mut().ok()?.last_mut().map(work))
}

/// Calls `forward` exactly once.
pub fn record<R>(call: Call, forward: impl FnOnce(Option<Replacement>) -> R) -> R {
    let frame = &raw const forward as u64;
    let list = call.list;
    let mut realigned = None;
    let is_current = own(|| begin(call, frame, &mut realigned)) == Some(true);
    let forward = |replacement| match realigned {
        Some(device) => realign::placing(device, list, || forward(replacement)),
        None => forward(replacement),
    };
    if !is_current {
        return forward(None);
    }
    dry::call_mappers();
    let replacement = with_current(|construct| {
        let substitute = construct.substitute.as_ref()?;
        Some(Replacement {
            count: substitute.count(),
            arrays: substitute.arrays(),
        })
    });
    let served = with_current(|construct| construct.checked_device()).flatten();
    let forward = || device_memory::serving(served, || forward(replacement.flatten()));
    let result = regions::as_outer_call(regions::RUNTIME, forward);
    if own(|| end_current(InFlight::finish)).is_none() {
        end_current(drop);
    }
    result
}

/// Inlined, it would put a whole construct on the program's stack for the length of the call.
#[inline(never)]
fn end_current(end: fn(InFlight)) {
    let finished = IN_FLIGHT.with_borrow_mut(|stack| {
        let finished = stack.pop();
        // A thread that ends must leave no buffer behind.
        stack.shrink_to_fit();
        finished
    });
    if let Some(construct) = finished {
        end(construct);
    }
}

/// Whether the call has become this thread's current construct. Even if not, `realigned` may get its
/// device.
fn begin(call: Call, frame: u64, realigned: &mut Option<i32>) -> bool {
    // Some of the runtime's entry points call others.
    if with_current(|outer| outer.is_reentered_by(&call)) == Some(true) {
        return false;
    }
    // Once the stack is known, our work need not borrow another.
    stacks::whole_stack();
    let Some(runtime) = Runtime::offloading(call.caller) else {
        return false;
    };
    let settings = settings::get();
    if settings.folder.is_none() && !settings.realign {
        return false;
    }
    let setting = Setting::of(&call, runtime);
    if settings.realign {
        *realigned = realigning::device_of(setting);
    }
    let Some(mut construct) = InFlight::begin(call, setting, frame) else {
        return false;
    };
    construct.prepare_substitute(traced_mapper, marker);
    IN_FLIGHT.with_borrow_mut(|stack| {
        stack.reserve_exact(1);
        stack.push(construct);
    });
    true
}

extern "C-unwind" fn traced_mapper(
    handle: u64,
    base: u64,
    begin: u64,
    size: i64,
    map_type: u64,
    name: Text,
) {
    // Outside `own`: the program's mapper must run even after a fault of ours.
    let Some(turn) = with_current(|construct| construct.list.mappers.next_turn(begin)) else {
        return;
    };
    (turn.function)(handle, base, begin, size, map_type, name);
    own(|| with_current(|construct| construct.mapper_returned(turn)));
}

pub fn component_pushed(component: Item) {
    realign::component_pushed(component.mapped());
    own(|| with_current(|construct| construct.list.mappers.push(component)));
}

extern "C-unwind" fn marker(_: u64, _: u64, _: u64, _: i64, _: u64, _: Text) {
    own(|| with_current(InFlight::marker_called));
}
