//! The model of the running program's mappings. Only `--deep` and `--sanitize` need one here; the
//! inspector plays its own from the trace.

use super::overlaps::Overlaps;
use crate::base::lock::{self, Lock};
use crate::checks::{bytes, host, kernels};
use crate::process::runtime::Runtime;
use crate::process::{device_memory, settings};
use omplens_core::model::{Global, Mapping, Model};
use omplens_core::requires::Requirements;
use omplens_core::span::Span;

/// Held during our own copies, so that no other thread's construct starts on memory being filled.
pub static TABLE: Lock<Option<Table>> = Lock::new(None);

pub struct Table {
    runtime: &'static Runtime,
    pub(super) model: Model,
    pub(super) overlaps: Overlaps,
    pub(super) bytes: bytes::Checker,
    /// The `declare target` variables whose device copies have yet to be found.
    unplaced: Vec<Mapping>,
}

/// Runs `work` in deep mode only.
pub(super) fn with<T>(runtime: &'static Runtime, work: impl FnOnce(&mut Table) -> T) -> Option<T> {
    if !settings::get().deep {
        return None;
    }
    let mut table = TABLE.lock();
    let table = table.get_or_insert_with(|| Table {
        runtime,
        model: Model::new(runtime.behaviour),
        overlaps: Overlaps::default(),
        bytes: bytes::Checker::new(runtime),
        unplaced: Vec::new(),
    });
    Some(lock::slowly(|| work(table)))
}

impl Table {
    pub(super) fn use_device(&mut self, device: i64) {
        for variable in self.model.use_device(device) {
            self.variable_mapped(&variable);
        }
    }

    /// Finds a mapping's device block.
    pub(super) fn place(&self, mapping: &Mapping) {
        let device = mapping.device as i32;
        if let Some(address) = self.runtime.device_address(device, mapping.span.begin) {
            device_memory::mapped(mapping, address);
        }
    }

    /// Some runtimes load an image only for its first kernel.
    pub(super) fn place_variables(&mut self, device: i64) {
        let due = Vec::from_iter(self.unplaced.extract_if(.., |it| it.device == device));
        for variable in &due {
            self.place(variable);
            host::mapped(variable);
        }
    }

    fn variable_mapped(&mut self, variable: &Mapping) {
        if settings::get().sanitize {
            self.unplaced.push(*variable);
        }
        self.bytes.variable_mapped(variable);
    }
}

pub(super) fn required(runtime: &'static Runtime, flags: Requirements) {
    with(runtime, |table| table.model.require(flags));
}

pub(super) fn variable_registered(runtime: &'static Runtime, global: Global) {
    with(runtime, |table| {
        table.bytes.variable_registered(global.span);
        for variable in table.model.add_global(global) {
            table.variable_mapped(&variable);
        }
    });
}

/// A kernel is about to use a `declare target` variable, whose device copy is at `copy`.
pub(super) fn variable_touched(variable: &Mapping, copy: Span) {
    if let Some(table) = TABLE.lock().as_ref() {
        table.bytes.compare_variable(variable, copy);
    }
}

/// This is the last chance to look at what is still mapped.
pub(super) fn last_module_unloading(runtime: &'static Runtime) {
    with(runtime, |table| {
        if !table.overlaps.is_empty() {
            return;
        }
        for mapping in table.model.live().filter(|it| !it.is_permanent()) {
            kernels::write_usage_at_exit(mapping);
            table.bytes.mapping_outlives_program(mapping);
        }
    });
}

pub(super) fn module_unloaded(runtime: &'static Runtime, module: u32) {
    with(runtime, |table| {
        for variable in table.model.unload(module) {
            table.unplaced.retain(|it| it.id != variable.id);
            kernels::write_usage_at_exit(&variable);
            table.bytes.variable_unloaded(&variable);
            device_memory::variable_unloaded(&variable);
        }
    });
}

/// Without a device address, it ends an association.
pub fn associated(runtime: &'static Runtime, device: i32, span: Span, device_address: Option<u64>) {
    with(runtime, |table| {
        table.use_device(device.into());
        if let Some(address) = device_address {
            table.model.associate(device.into(), span, address);
        } else if let Some(mapping) = table.model.disassociate(device.into(), span.begin) {
            table.bytes.mapping_ended(&mapping);
        }
    });
}

pub(super) fn address_revealed(device: i32, host: u64) {
    if let Some(table) = TABLE.lock().as_mut()
        && let Some(mapping) = table.model.find(device.into(), host)
    {
        table.bytes.address_revealed(mapping);
    }
}

pub(super) fn forked() {
    if let Some(table) = TABLE.lock().as_mut() {
        table.overlaps.clear();
        table.bytes.forked();
    }
}

/// For a mapping that was made without a copy.
pub fn has_host_changed(mapping: &Mapping) -> bool {
    let table = TABLE.lock();
    table
        .as_ref()
        .is_some_and(|it| it.bytes.has_host_changed(mapping))
}
