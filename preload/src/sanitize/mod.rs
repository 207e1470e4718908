//! `--sanitize`: checks what kernels on the host plugin touch.
//!
//! `plugin` serves the runtime's device blocks from an `arena`, in which each byte has a mark.
//! `install` puts a checked copy of each device image's code in place of the original. What its
//! checks cannot settle by themselves goes to `judge`.

#[allow(unsafe_code)]
mod arena;
mod blocks;
mod coverage;
#[allow(unsafe_code)]
mod debugger;
mod descriptor;
mod elf;
mod host;
mod image;
#[allow(unsafe_code)]
mod install;
mod judge;
mod launch;
#[allow(unsafe_code)]
mod plugin;
mod provenance;
mod report;
mod usage;
mod values;

pub use arena::holds as is_in_an_arena;
pub use coverage::write_unchecked;
pub use host::{is_on_main_stack, kernel_allocated};
pub use image::FATES;
pub use launch::{Plan, Running, is_in_kernel};
pub use plugin::{is_runtime, serving};

use crate::images::Loaded;
use crate::lock::{Lock, Map, new_map};
use crate::openmp::{Device, Runtime};
use crate::{images, settings, sys, trace};
use blocks::Blocks;
use omplens_core::marks;
use omplens_core::model::Mapping;
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;
use omplens_core::trace::{Checked, DeviceBlock, Difference, Obstacle};
use once_cell::race::OnceBox;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Nothing that takes another lock of ours, except `FATES` and the trace's, runs under this one.
pub static STATE: Lock<State> = Lock::new(State {
    blocks: Blocks::new(),
    running: Vec::new(),
    opened: Vec::new(),
    first_writes: Vec::new(),
    reported: report::Reported::new(),
    kernel_heap: RegionMap::new(),
    indirect_functions: BTreeSet::new(),
    accounts: new_map(),
    unchecked_runs: 0,
    image_obstacle: Obstacle::NotEntered,
    has_unmarked_block: false,
});

pub struct State {
    blocks: Blocks,
    running: Vec<Arc<launch::Launch>>,
    /// The sites that have trapped since the latest launch began.
    opened: Vec<image::OpenSite>,
    /// The blocks that the running kernels were the first to write to.
    first_writes: Vec<u64>,
    reported: report::Reported,
    /// The large blocks that kernels have allocated. Some may have been freed since.
    kernel_heap: RegionMap<()>,
    /// The host addresses of the functions that a GPU would translate for a call.
    indirect_functions: BTreeSet<u64>,
    /// By the number of a running launch.
    accounts: Map<u64, coverage::Account>,
    /// Rises whenever a launch runs code without checks.
    unchecked_runs: u64,
    /// Why a kernel's checked copy may not start.
    image_obstacle: Obstacle,
    /// A device block was too large for marks.
    has_unmarked_block: bool,
}

/// What keeps all kernels of this process from being checked.
fn general_obstacle() -> Option<Obstacle> {
    static OBSTACLE: OnceBox<Option<Obstacle>> = OnceBox::new();
    let find = || {
        if !omplens_rewriter::is_supported() {
            return Some(Obstacle::Processor);
        }
        (!install::is_allowed()).then_some(Obstacle::Protection)
    };
    *OBSTACLE.get_or_init(|| Box::new(find()))
}

/// Whether it was asked for, and can work here.
fn is_on() -> bool {
    settings::get().sanitize && general_obstacle().is_none()
}

/// A module with code for the host plugin is about to register.
pub fn before_registration() {
    if is_on() {
        // The runtime's pool would hand out a block again without our seeing it.
        sys::set_variable(c"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", c"0");
        host::note_main_stack();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Checking {
    /// It was not asked for, or the device is the host.
    Off,
    /// The device's blocks come from an arena.
    On,
    Impossible(Obstacle),
}

/// A device's first use tries to make its arena.
pub fn checking(runtime: &Runtime, device: i32, target: Device) -> Checking {
    if !target.offloads() || !settings::get().sanitize {
        return Checking::Off;
    }
    if !target.is_host_plugin() {
        return Checking::Impossible(Obstacle::NotHostPlugin);
    }
    if !runtime.is_tested() {
        return Checking::Impossible(Obstacle::UntestedRuntime);
    }
    if let Some(obstacle) = general_obstacle() {
        return Checking::Impossible(obstacle);
    }
    plugin::follow();

    let mut state = STATE.lock();
    if !state.blocks.knows_device(device) && state.blocks.add_device(device) {
        trace::write_lasting(Checked { device });
    }
    match state.blocks.arena_of(device) {
        Some(_) => Checking::On,
        None => Checking::Impossible(Obstacle::AddressSpace),
    }
}

pub fn image_loaded(image: &'static Loaded) {
    let is_wanted = STATE.lock().blocks.has_an_arena();
    if is_wanted && let Err(obstacle) = image::rewrite(image) {
        STATE.lock().image_obstacle = obstacle;
    }
}

/// The code and symbols of an image that has not been patched.
pub fn read_image(image: &Loaded) -> Option<omplens_rewriter::Image> {
    Some(elf::parse(image)?.image)
}

pub fn allow_calls_of(address: u64) {
    STATE.lock().indirect_functions.insert(address);
}

/// The device copy of a mapping's first byte is at `address`.
pub fn mapped(mapping: &Mapping, address: u64) {
    let mut state = STATE.lock();
    if is_in_an_arena(address) {
        state.blocks.link(mapping, address);
    } else if mapping.is_permanent() && images::holding(address).is_some() {
        let unchecked_runs = state.unchecked_runs;
        state.blocks.add_global(mapping, address, unchecked_runs);
    }
}

/// What kernels have written to a mapping, and no copy has fetched.
pub struct Results {
    /// The whole device copy.
    pub copy: Span,
    /// The host addresses of the first such bytes.
    pub first_run: Span,
}

pub fn results(mapping: &Mapping) -> Option<Results> {
    let mut state = STATE.lock();
    let block = state.blocks.of_mapping(mapping)?;
    let start = block
        .marks_of_host(mapping.span)
        .position(|word| word & marks::WRITTEN)?;
    let rest = Span::between(mapping.span.begin + start as u64, mapping.span.end);
    let length = block
        .marks_of_host(rest)
        .position(|word| !word & marks::WRITTEN);
    Some(Results {
        copy: block.span,
        first_run: rest.first(length.map_or(u64::MAX, |it| it as u64)),
    })
}

pub fn global_unloaded(mapping: &Mapping) {
    STATE.lock().blocks.remove_global(mapping);
}

/// Forgets which bytes of a mapping were stale, before they are compared again.
pub fn freshen(mapping: &Mapping, host: Span) {
    if let Some(block) = STATE.lock().blocks.of_mapping(mapping)
        && block.has_stale_bytes
    {
        block.marks_of_host(host).update(marks::made_fresh);
        block.has_stale_bytes = !host.covers(mapping.span);
    }
}

/// `find` names each run of host bytes that the device lacks.
pub fn mark_stale(mapping: &Mapping, find: impl FnOnce(&mut dyn FnMut(Span))) {
    if let Some(block) = STATE.lock().blocks.of_mapping(mapping) {
        block.has_stale_bytes = true;
        block.usage.host_changed = true;
        find(&mut |run| block.marks_of_host(run).update(marks::made_stale));
    }
}

/// The same for a `declare target` variable, which a kernel may have given a value of its own.
pub fn mark_unsent(mapping: &Mapping, find: impl FnOnce(&mut dyn FnMut(Span))) {
    if let Some(block) = STATE.lock().blocks.of_mapping(mapping) {
        block.has_stale_bytes = true;
        block.usage.host_changed = true;
        find(&mut |run| {
            let marks = block.marks_of_host(run);
            if !marks.any_has(marks::WRITTEN) {
                marks.update(marks::made_stale);
            }
        });
    }
}

/// For a mapping that outlives the program.
pub fn write_usage_at_exit(mapping: &Mapping) {
    let mut state = STATE.lock();
    if let Some(begin) = state.blocks.of_mapping(mapping).map(|it| it.span.begin) {
        state.write_usage(begin, Difference::AT_EXIT);
    }
}

/// The program has learnt a device address, and can hand it to anything.
pub fn escaped(address: u64) {
    if let Some(block) = STATE.lock().blocks.holding(address) {
        block.usage.lent = true;
    }
}

/// The live block in an arena that holds an address.
pub fn block_at(address: u64) -> Option<DeviceBlock> {
    if !is_in_an_arena(address) {
        return None;
    }
    Some(STATE.lock().blocks.holding(address)?.describe())
}

/// The runtime frees a block, or the program does, which the host plugin forgives.
pub fn release(address: u64) {
    let mut state = STATE.lock();
    state.write_usage(address, trace::thread());
    state.blocks.free(address);
}

pub fn forked() {
    let mut state = STATE.lock();
    state.running.clear();
    state.accounts.clear();
    state.reported = report::Reported::new();
    launch::forked();
}
