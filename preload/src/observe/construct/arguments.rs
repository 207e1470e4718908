//! Finds the arguments that a kernel takes as they are, and that are addresses of the wrong side.
//!
//! The list does not say which were meant as device addresses. The inspector reads that in the
//! directive.

use super::call::{Call, Setting};
use crate::base::arch::Caller;
use crate::base::{linker, stacks, sys};
use crate::process::runtime::Runtime;
use crate::process::{accessibility, heap, trace};
use omplens_core::POINTER_SIZE;
use omplens_core::access::Reason;
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::trace::{Argument, Whereabouts};

fn may_be_address(entry: &Entry) -> bool {
    entry.has(Flags::LITERAL) && entry.has(Flags::TARGET_PARAM) && entry.size == POINTER_SIZE as i64
}

/// The entries, with the value of each such argument as its `begin`.
pub fn with_values(call: &Call, maps: &[Map]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for map in maps {
        let mut entry = map.entry.clone();
        if may_be_address(&entry) {
            entry.begin = call.list.base(map.listed_at).unwrap_or(0);
        }
        entries.push(entry);
    }
    entries
}

pub fn check(call: &Call, setting: Setting, maps: &[Map]) {
    for (index, map) in maps.iter().enumerate() {
        if may_be_address(&map.entry)
            && let Some(value) = call.list.base(map.listed_at)
        {
            check_value(setting.runtime, call.caller, setting.device, index, value);
        }
    }
}

fn check_value(runtime: &Runtime, caller: Caller, device: i32, entry: usize, value: u64) {
    if !sys::USER_ADDRESSES.contains(value) {
        return;
    }
    let points_to = match accessibility::ask(caller, value, 1, device).reason {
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
    stacks::live_stack().contains(address)
        || linker::with_object_at(address, |object| !object.is_device_image()) == Some(true)
        || (crate::process::settings::get().sanitize && heap::block_at(address).is_some())
}
