//! Finds the arguments that a kernel takes as they are, and that are addresses of the wrong side.
//!
//! The list does not say which were meant as device addresses. The inspector reads that in the
//! directive.

use crate::arch::Caller;
use crate::deep::heap;
use crate::openmp::Runtime;
use crate::{linker, query, sys, trace};
use omplens_core::POINTER_SIZE;
use omplens_core::access::Reason;
use omplens_core::map::{Entry, Flags};
use omplens_core::trace::{Argument, Whereabouts};

pub fn may_be_address(entry: &Entry) -> bool {
    entry.has(Flags::LITERAL) && entry.has(Flags::TARGET_PARAM) && entry.size == POINTER_SIZE as i64
}

pub fn check(runtime: &Runtime, caller: Caller, device: i32, entry: usize, value: u64) {
    if !sys::USER_ADDRESSES.contains(value) {
        return;
    }
    let points_to = match query::ask(caller, value, 1, device).reason {
        Reason::OtherDevice => Whereabouts::OtherDevice,
        Reason::Ordinary if runtime.device_address(device, value).is_some() => {
            Whereabouts::MappedHost
        }
        Reason::Ordinary if is_the_hosts(value) => Whereabouts::Host,
        _ => return,
    };
    trace::write(Argument {
        thread: trace::thread(),
        entry: entry as u32,
        points_to,
    });
}

/// On the host plugin, other ordinary memory may be what a kernel allocated. Without `--sanitize`
/// that holds for known heap blocks too.
fn is_the_hosts(address: u64) -> bool {
    sys::live_stack().contains(address)
        || linker::with_object_at(address, |object| !object.is_device_image()) == Some(true)
        || (crate::settings::get().sanitize && heap::block_at(address).is_some())
}
