//! Memory that comes, goes or changes hands outside any map clause.

use super::mappings;
use crate::base::guard::own;
use crate::checks::kernels::{self, Checking};
use crate::checks::{host, races};
use crate::process::runtime::{Runtime, devices};
use crate::process::{device_memory, heap, regions, settings, trace};
use omplens_core::span::Span;

/// Whether `--sanitize` places the blocks of a device that the program is about to use.
pub fn is_checked(runtime: &Runtime, device: i32) -> bool {
    let is_checked =
        kernels::checking(runtime, device, devices::prepare(runtime, device)) == Checking::On;
    if is_checked {
        host::device_used(device);
    }
    is_checked
}

/// The runtime is about to copy, with a device block on either side or on both.
pub fn copy_begins(from: Span, to: Span) {
    host::copy_begins(from, to);
    device_memory::copied(from, to);
}

/// The program has learnt a mapping's device address, and can hand that to anything.
pub fn address_revealed(device: i32, host: u64, device_address: u64) {
    mappings::address_revealed(device, host);
    if settings::get().sanitize {
        device_memory::lend(device_address);
    }
    devices::reveal(device, host, device_address);
}

/// The runtime frees a device block, or the program does, which the host plugin forgives.
pub fn device_block_freed(address: u64) {
    host::block_ends(address);
    kernels::write_usage(address, trace::thread());
    device_memory::free(address);
}

/// For the allocator's hooks, outside the guard. `is_the_programs` if its own code asked.
pub fn heap_block_allocated(block: Span, is_the_programs: bool) {
    if kernels::is_in_kernel() {
        heap::evict(block);
        kernels::kernel_allocated(block);
        races::allocated(block);
    } else if is_the_programs && !regions::is_inside_runtime() {
        heap::add(block);
    } else {
        heap::evict(block);
    }
}

/// The same.
pub fn heap_block_freed(begin: u64) {
    let Some(freed) = heap::take(begin) else {
        return;
    };
    heap_block_ends(freed.span, freed.is_told);
    if freed.is_told {
        own(|| freed.write_freed());
    }
}

/// The same, also for one that is about to be resized. `was_mapped` if a construct has used it.
pub fn heap_block_ends(block: Span, was_mapped: bool) {
    if (was_mapped && host::is_on()) || host::may_have_marks(block) {
        own(|| host::released(block));
    }
}
