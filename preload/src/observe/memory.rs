//! Memory that comes, goes or changes hands outside any map clause.

use super::mappings;
use crate::base::guard::own;
use crate::checks::kernels::{self, Checking};
use crate::checks::{host, races};
use crate::process::heap::{self, Holder};
use crate::process::runtime::{Runtime, devices};
use crate::process::{areas, device_memory, regions, settings, trace};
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
        heap::add(block, Holder::Library);
        kernels::add_block(block);
        races::allocated(block);
    } else if !is_the_programs {
        heap::add(block, Holder::Library);
    } else if regions::is_inside_runtime() {
        heap::evict_live(block);
    } else {
        heap::add(block, Holder::Program);
    }
}

/// The same for memory from `mmap` or OpenMP's allocators.
pub fn area_allocated(area: Span) {
    if !kernels::is_in_kernel() {
        own(|| areas::add(area));
        kernels::remove_part(area);
    }
}

/// The same, before it is freed or resized. Gives it if it is the program's.
pub fn heap_block_taken(begin: u64) -> Option<heap::Block> {
    kernels::remove_block(begin);
    let block = heap::take(begin)?;
    if (block.is_told && host::is_on()) || host::may_have_marks(block.span) {
        own(|| host::released(block.span));
    }
    Some(block)
}
