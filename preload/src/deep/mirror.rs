//! The model of the running program's mappings, with a shadow of their bytes.

use super::claims::Claims;
use super::shadows::{self, Shadows};
use super::{compare, heap};
use crate::lock::{self, Lock, Map};
use crate::openmp::Runtime;
use crate::{sanitize, settings, sys};
use omplens_core::model::{Global, Mapping, Model};
use omplens_core::requires::Requirements;
use omplens_core::shadow::Attachments;
use omplens_core::span::Span;

/// Held during our own copies, so that no other thread's construct starts on memory being filled.
pub static MIRROR: Lock<Option<Mirror>> = Lock::new(None);

/// Runs `work` in deep mode only.
pub fn with<T>(runtime: &'static Runtime, work: impl FnOnce(&mut Mirror) -> T) -> Option<T> {
    if !settings::get().deep {
        return None;
    }
    let mut mirror = MIRROR.lock();
    let mirror = mirror.get_or_insert_with(|| Mirror::new(runtime));
    Some(lock::slowly(|| work(mirror)))
}

pub struct Mirror {
    pub runtime: &'static Runtime,
    pub model: Model,
    pub claims: Claims,
    pub shadows: Shadows,
    /// What each `declare target` variable held when it was registered, by its address.
    initial_bytes: Map<u64, Vec<u8>>,
    /// The `declare target` variables whose device copies `--sanitize` has yet to be told of.
    unplaced: Vec<Mapping>,
}

impl Mirror {
    fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            model: Model::new(runtime.behaviour),
            claims: Claims::default(),
            shadows: Shadows::default(),
            initial_bytes: Map::default(),
            unplaced: Vec::new(),
        }
    }

    pub fn use_device(&mut self, device: i64) {
        for global in self.model.use_device(device) {
            self.shadow_global(&global);
        }
    }

    /// Tells `--sanitize` where a mapping's device copy is.
    pub fn place(&self, mapping: &Mapping) {
        let device = mapping.device as i32;
        if let Some(address) = self.runtime.device_address(device, mapping.span.begin) {
            sanitize::mapped(mapping, address);
        }
    }

    /// Some runtimes load an image only for its first kernel.
    pub fn place_globals(&mut self, device: i64) {
        let due: Vec<Mapping> = self
            .unplaced
            .extract_if(.., |it| it.device == device)
            .collect();
        for global in &due {
            self.place(global);
        }
    }

    fn shadow_global(&mut self, global: &Mapping) {
        if settings::get().sanitize {
            self.unplaced.push(*global);
        }
        if let Some(initial) = self.initial_bytes.get(&global.span.begin)
            && let Some(shadow) = self.shadows.start(global)
        {
            shadow.copied(global.span.begin, initial, Attachments::InDoubt);
        }
    }

    /// The device's bytes for part of a mapping.
    pub fn read_device(&self, mapping: &Mapping, span: Span) -> Option<Vec<u8>> {
        self.runtime
            .device_copy(mapping.device as i32, span)?
            .read()
    }

    /// The device's bytes for all of a mapping's shadow.
    pub fn snapshot(&self, mapping: &Mapping) -> Option<Vec<u8>> {
        self.read_device(mapping, self.shadows.get(mapping.id)?.span())
    }
}

pub fn required(runtime: &'static Runtime, flags: Requirements) {
    with(runtime, |mirror| mirror.model.require(flags));
}

pub fn global_registered(runtime: &'static Runtime, global: Global) {
    with(runtime, |mirror| {
        if let Some(initial) = sys::read_memory(global.span.first(shadows::WINDOW)) {
            mirror.initial_bytes.insert(global.span.begin, initial);
        }
        for mapping in mirror.model.add_global(global) {
            mirror.shadow_global(&mapping);
        }
    });
}

/// This is the last chance to look at what is still mapped.
pub fn last_module_unloading(runtime: &'static Runtime) {
    with(runtime, |mirror| {
        if !mirror.claims.is_empty() {
            return;
        }
        for mapping in mirror.model.live() {
            if !mapping.is_permanent() {
                compare::at_exit(mirror, mapping);
            }
        }
    });
}

/// A kernel is about to use a `declare target` variable, whose device copy is at `copy`.
pub fn compare_variable(mapping: &Mapping, copy: Span) {
    let mirror = MIRROR.lock();
    let Some(shadow) = mirror.as_ref().and_then(|it| it.shadows.get(mapping.id)) else {
        return;
    };
    let span = shadow.span();
    sanitize::freshen(mapping, span);
    if compare::host_has_changed(shadow, span)
        && let Some(host) = sys::read_memory(span)
        && let Some(device) = sys::read_memory(copy.first(span.len()))
    {
        sanitize::mark_unsent(mapping, |mark| shadow.visit_unsent(&host, &device, mark));
    }
}

pub fn module_unloaded(runtime: &'static Runtime, module: u32) {
    with(runtime, |mirror| {
        for mapping in mirror.model.unload(module) {
            mirror.unplaced.retain(|it| it.id != mapping.id);
            compare::variable_at_exit(mirror, &mapping);
            sanitize::global_unloaded(&mapping);
            mirror.shadows.end(mapping.id);
            mirror.initial_bytes.remove(&mapping.span.begin);
        }
    });
}

/// The program owns an associated block, so it gets no shadow.
pub fn associated(runtime: &'static Runtime, device: i32, span: Span, device_address: Option<u64>) {
    with(runtime, |mirror| {
        mirror.use_device(device.into());
        if let Some(address) = device_address {
            mirror.model.associate(device.into(), span, address);
        } else if let Some(mapping) = mirror.model.disassociate(device.into(), span.begin) {
            mirror.shadows.end(mapping.id);
        }
    });
}

/// With a mapping's device address, the program can move its data in ways that we do not see.
pub fn escaped(device: i32, host: u64) {
    if let Some(mirror) = MIRROR.lock().as_mut()
        && let Some(mapping) = mirror.model.find(device.into(), host)
    {
        mirror.shadows.end(mapping.id);
    }
}

/// The child's trace knows nothing of inherited mappings, and its other threads are gone.
pub fn forked() {
    if let Some(mirror) = MIRROR.lock().as_mut() {
        mirror.claims.clear();
        mirror.shadows = Shadows::default();
    }
    heap::forked();
}
