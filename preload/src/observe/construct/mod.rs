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
mod records;
mod stopwatch;
mod watch;

pub use call::Call;

use crate::base::guard::own;
use crate::base::user_pointer::Text;
use crate::process::runtime::abi::{Arrays, Item};
use crate::process::{device_memory, regions};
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
    if own(|| begin(call, frame)) != Some(true) {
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
    let finished = IN_FLIGHT.with_borrow_mut(|stack| {
        let finished = stack.pop();
        // A thread that ends must leave no buffer behind.
        stack.shrink_to_fit();
        finished
    });
    if let Some(construct) = finished {
        own(|| construct.finish());
    }
    result
}

/// Whether the call has become this thread's current construct.
fn begin(call: Call, frame: u64) -> bool {
    // Some of the runtime's entry points call others.
    if with_current(|outer| outer.is_reentered_by(&call)) == Some(true) {
        return false;
    }
    let Some(mut construct) = InFlight::begin(call, frame) else {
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
    own(|| with_current(|construct| construct.list.mappers.push(component)));
}

extern "C-unwind" fn marker(_: u64, _: u64, _: u64, _: i64, _: u64, _: Text) {
    own(|| with_current(InFlight::marker_called));
}
