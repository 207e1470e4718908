//! Follows what the program asks of the runtime, records it, and tells the checkers.

pub mod construct;
#[allow(unsafe_code)]
mod crash;
pub mod mappings;
pub mod memory;
mod overlaps;
pub mod registration;
pub mod tasks;

use crate::base::{fibres, linker};
use crate::checks::{host, kernels, races};
use crate::process::{
    areas, device_memory, heap, images, realign, regions, runtime, touches, trace,
};
use std::any::Any;

/// In the order in which they nest everywhere else.
pub fn take_every_lock() -> Vec<Box<dyn Any>> {
    vec![
        Box::new(images::IMAGES.lock()),
        Box::new(mappings::TABLE.lock()),
        Box::new(heap::LARGE_BLOCKS.lock()),
        Box::new(areas::AREAS.lock()),
        Box::new(runtime::STATE.lock()),
        Box::new(regions::TRACKER.lock()),
        Box::new(host::STATE.lock()),
        Box::new(kernels::STATE.lock()),
        Box::new(device_memory::MEMORY.lock()),
        Box::new(kernels::USES.lock()),
        Box::new(races::KERNELS.lock()),
        Box::new(fibres::STOCK.lock()),
        Box::new(touches::TOLD.lock()),
        Box::new(trace::RECORDER.lock()),
        Box::new(linker::LINKER.lock()),
        Box::new(realign::pool::POOL.lock()),
    ]
}

/// This is the child of a `fork`. Its trace knows nothing yet, and its other threads are gone.
pub fn forked() {
    mappings::forked();
    heap::forked();
    kernels::forked();
    host::forked();
    regions::TRACKER.lock().forked();
    trace::forked();
}
