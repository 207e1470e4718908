//! The device blocks of the host plugin under `--sanitize`, with a mark for each of their bytes.

#[allow(unsafe_code)]
pub mod arena;
#[allow(unsafe_code)]
mod lazy_fill;

use super::{images, regions};
use crate::base::lock::Lock;
use crate::base::{memory, sys};
use omplens_core::device::marks::{self, Marks};
use omplens_core::device::{Block, Blocks, Placement};
use omplens_core::model::Mapping;
use omplens_core::span::Span;
use omplens_core::trace::DeviceBlock;
use omplens_rewriter::WIDEST_ACCESS;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

/// The host's copy, the device's and its marks must all fit in memory.
const COPIES: u64 = 3;

pub static MEMORY: Lock<DeviceMemory> = Lock::new(DeviceMemory {
    blocks: Blocks::new(),
    arenas: BTreeMap::new(),
    has_unmarked_block: false,
});

pub struct DeviceMemory {
    pub blocks: Blocks,
    /// `None` for a device that could not have one.
    arenas: BTreeMap<i32, Option<Placement>>,
    /// A block was too large for marks.
    pub has_unmarked_block: bool,
}

impl DeviceMemory {
    /// Whether the device has got an arena just now. Each gets one try.
    pub fn reserve_arena(&mut self, device: i32) -> bool {
        !self.arenas.contains_key(&device) && {
            let placement = arena::reserve().map(Placement::new);
            self.arenas.entry(device).or_insert(placement).is_some()
        }
    }

    pub fn arena_of(&self, device: i32) -> Option<Span> {
        Some(self.arenas.get(&device)?.as_ref()?.arena)
    }

    pub fn has_an_arena(&self) -> bool {
        self.arenas.values().any(Option::is_some)
    }

    /// The blocks, on any device, that have a copy of some of a host range, by their addresses.
    pub fn copies_of(&self, span: Span) -> Vec<u64> {
        let devices = self.arenas.keys();
        devices
            .flat_map(|device| self.blocks.copies_of(*device, span))
            .collect()
    }

    /// One of the mappings that hold a host address.
    pub fn mapping_at(&self, address: u64) -> Option<Mapping> {
        let mut devices = self.arenas.keys();
        devices.find_map(|device| Some(self.blocks.copy_of(*device, address)?.link?.mapping))
    }

    /// A block in which a kernel has written the copy of a host address.
    pub fn newest_copy_of(&self, address: u64) -> Option<&Block> {
        let mut copies = self
            .arenas
            .keys()
            .filter_map(|device| self.blocks.copy_of(*device, address));
        copies.find(|it| {
            it.marks_of_host(Span::sized(address, 1))
                .any_has(marks::WRITTEN)
        })
    }

    fn allocate(&mut self, device: i32, size: u64, offset: u64) -> Option<Span> {
        if size > sys::physical_memory() / COPIES {
            return None;
        }
        let span = self
            .arenas
            .get_mut(&device)?
            .as_mut()?
            .allocate(size, offset)?;
        self.blocks.add(device, span, arena::marks(span));
        Some(span)
    }
}

thread_local! {
    static SERVED: Cell<Option<i32>> = const { Cell::new(None) };
}

/// Runs a forwarded call that may allocate on a device. With `None`, it only runs it.
pub fn serving<R>(device: Option<i32>, forward: impl FnOnce() -> R) -> R {
    if device.is_none() {
        return forward();
    }
    let outer = SERVED.replace(device);
    let result = forward();
    SERVED.set(outer);
    result
}

/// The device for which this thread is in the runtime, if it has an arena.
pub fn served() -> Option<i32> {
    SERVED.get()
}

/// The block begins `offset` bytes past an aligned address.
pub fn allocate(device: i32, size: u64, offset: u64) -> Option<u64> {
    let mut memory = MEMORY.lock();
    let block = memory.allocate(device, size, offset);
    memory.has_unmarked_block |= block.is_none();
    // Filling takes long, and no other thread knows of the block yet.
    drop(memory);
    // A mapping's block is compared with the host's bytes, and so is read in any case.
    arena::fill(block?, !regions::is_inside_runtime());
    Some(block?.begin)
}

/// Freeing a block twice does nothing.
pub fn free(begin: u64) {
    let mut all = MEMORY.lock();
    if let Some(block) = all.blocks.free(begin)
        && let Some(Some(placement)) = all.arenas.get_mut(&block.device)
    {
        arena::clear(block.span);
        memory::require_reserved(placement.free(block.span));
    }
}

/// The device copy of a mapping's first byte is at `address`.
pub fn mapped(mapping: &Mapping, address: u64) {
    if arena::holds(address) {
        MEMORY.lock().blocks.link(mapping, address);
    } else if mapping.is_permanent() && images::holding(address).is_some() {
        let span = Span::sized(address, mapping.span.len());
        let marks = marks_for_variable(span.len());
        let blocks = &mut MEMORY.lock().blocks;
        blocks.add(mapping.device as i32, span, marks).is_variable = true;
        blocks.link(mapping, address);
    }
}

/// They are never freed, because the threads' caches may still lead there.
fn marks_for_variable(size: u64) -> Marks<'static> {
    let count = (size + WIDEST_ACCESS).div_ceil(size_of::<u64>() as u64) as usize;
    let mut words = Vec::new();
    memory::require_reserved(words.try_reserve_exact(count));
    words.resize_with(count, AtomicU64::default);
    let marks = Marks::new(words.leak(), 0..size as usize);
    marks.update(|_| marks::after_copy_in(marks::VALID));
    marks
}

pub fn variable_unloaded(variable: &Mapping) {
    MEMORY.lock().blocks.remove_variable(variable);
}

/// `None` unless the mapping's device has an arena.
pub fn with_copy_of<T>(mapping: &Mapping, work: impl FnOnce(&mut Block) -> T) -> Option<T> {
    MEMORY.lock().blocks.of_mapping(mapping).map(work)
}

/// Takes no lock.
pub fn holds(address: u64) -> bool {
    arena::holds(address) || images::holding(address).is_some()
}

/// The runtime is about to copy, with a device block on either side or on both.
pub fn copied(from: Span, to: Span) {
    let blocks = &mut MEMORY.lock().blocks;
    if let Some(block) = blocks.holding(from.begin) {
        block.copied_out(from);
    }
    if let Some(block) = blocks.holding(to.begin) {
        block.copied_in(to);
    }
}

/// The runtime has copied from one block to another, by way of the host. Bytes without a value stay so.
pub fn copied_between(from: Span, to: u64) {
    let blocks = &MEMORY.lock().blocks;
    if let Some(source) = blocks.live_at(from.begin).filter(|it| !blocks.is_lent(it))
        && let Some(destination) = blocks.live_at(to)
    {
        for run in source.marks(from).runs(marks::unset) {
            let unset = Span::sized(to + run.start as u64, run.len() as u64);
            destination.marks(unset).update(marks::made_unset);
        }
    }
}

/// Code that is not checked may use the block that holds an address.
pub fn lend(address: u64) {
    if let Some(block) = MEMORY.lock().blocks.holding(address) {
        block.usage.lent = true;
    }
}

/// The live block in an arena that holds an address.
pub fn block_at(address: u64) -> Option<DeviceBlock> {
    if !arena::holds(address) {
        return None;
    }
    Some(MEMORY.lock().blocks.holding(address)?.describe())
}
