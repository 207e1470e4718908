//! Records one construct around its forwarded call.
//!
//! The runtime calls us back in two ways. Each user-defined mapper is replaced by
//! [`traced_mapper`], which learns its components. A launch that is observed gets one more entry
//! whose mapper, [`marker`], runs when everything is mapped and again before anything is unmapped.

mod arguments;
pub mod dry;
mod in_flight;
mod mappers;
mod placement;
mod stopwatch;

use super::abi::{Arrays, Ident, Item, List};
use crate::arch::Caller;
use crate::guard::own;
use crate::passed::{Passed, Text};
use crate::trace::SiteKey;
use crate::{sanitize, tracker};
use in_flight::InFlight;
use omplens_core::trace::Construct;
use std::cell::RefCell;
use std::mem::ManuallyDrop;

/// The arguments of any data or launch entry point.
pub struct Call {
    pub kind: Construct,
    pub nowait: bool,
    pub caller: Caller,
    pub location: Passed<Ident>,
    pub device: i64,
    /// What identifies a launch's kernel; otherwise 0.
    pub region: u64,
    pub list: List,
    /// So many entries at its end must stay there.
    pub reserved_slots: usize,
}

impl Call {
    fn site_key(&self) -> SiteKey {
        SiteKey {
            kind: self.kind,
            caller: self.caller.address(),
            location: self.location.address(),
            region: self.region,
        }
    }
}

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
    let replacement = with_current(|construct| construct.replacement()).flatten();
    let served = with_current(|construct| construct.checked_device()).flatten();
    let forward = || sanitize::serving(served, || forward(replacement));
    let result = tracker::as_outer_call(tracker::RUNTIME, forward);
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
    construct.substitute(traced_mapper, marker);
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
    let Some(turn) = with_current(|construct| construct.mappers.next_turn(begin)) else {
        return;
    };
    (turn.function)(handle, base, begin, size, map_type, name);
    own(|| with_current(|construct| construct.mapper_returned(turn)));
}

pub fn component_pushed(component: Item) {
    own(|| with_current(|construct| construct.mappers.push(component)));
}

extern "C-unwind" fn marker(_: u64, _: u64, _: u64, _: i64, _: u64, _: Text) {
    own(|| with_current(InFlight::marker_called));
}
