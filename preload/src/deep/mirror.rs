//! The model of the running program's mappings, with a shadow of their bytes.

use super::claims::Claims;
use super::compare::{DeviceSide, Shadowed};
use super::host_hashes::HostHashes;
use super::shadows::Shadows;
use super::variables::Variables;
use super::{endings, heap};
use crate::lock::{self, Lock, Map};
use crate::openmp::Runtime;
use crate::{memory, sanitize, settings, sys, unobserved};
use omplens_core::model::{Global, Mapping, Model};
use omplens_core::requires::Requirements;
use omplens_core::shadow::{Bytes, Shadow};
use omplens_core::span::Span;
use omplens_core::trace::Blindness;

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
    pub host_hashes: HostHashes,
    pub variables: Variables,
    /// What each `declare target` variable held when it was registered, by its address.
    initial_shadows: Map<u64, Shadow>,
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
            host_hashes: HostHashes::default(),
            variables: Variables::default(),
            initial_shadows: Map::default(),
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
        self.variables.add(*global);
        let initial = self.initial_shadows.get(&global.span.begin);
        let fitting = initial.filter(|it| memory::can_spare(it.kept_bytes() * Shadow::COST));
        self.shadows.insert(global, fitting.cloned());
    }

    /// The device's bytes for part of a mapping.
    pub fn read_device(&self, mapping: &Mapping, span: Span) -> Option<Vec<u8>> {
        self.runtime
            .device_copy(mapping.device as i32, span)?
            .read()
    }

    pub fn shadowed<'a>(&'a self, mapping: &'a Mapping) -> Option<Shadowed<'a>> {
        Some(Shadowed {
            mapping,
            shadow: self.shadows.get(mapping.id)?,
            device: DeviceSide::ThroughRuntime(self),
        })
    }

    /// Something may be about to happen to `span` alone, after which a hash would say nothing of
    /// the rest of its first and last page.
    pub fn split_pages(&mut self, device: i64, span: Span) {
        for mapping in self.model.overlapping(device, span) {
            let Some(shadow) = self.shadows.get_mut(mapping.id) else {
                continue;
            };
            for page in shadow.split_pages(span) {
                let mut restore = |bytes: Option<Vec<u8>>| {
                    bytes.is_some_and(|bytes| shadow.restore(Bytes::new(page.begin, &bytes)))
                };
                let on_device = || self.runtime.device_copy(device as i32, page)?.read();
                if !restore(sys::read_memory(page)) && !restore(on_device()) {
                    unobserved::mapping(mapping, Blindness::HashedPage);
                }
            }
        }
    }
}

pub fn required(runtime: &'static Runtime, flags: Requirements) {
    with(runtime, |mirror| mirror.model.require(flags));
}

pub fn global_registered(runtime: &'static Runtime, global: Global) {
    with(runtime, |mirror| {
        if let Some(initial) = mirror.shadows.of_host_bytes(global.span) {
            mirror.initial_shadows.insert(global.span.begin, initial);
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
                endings::at_exit(mirror, mapping);
            }
        }
    });
}

/// A kernel is about to use a `declare target` variable, whose device copy is at `copy`.
pub fn compare_variable(mapping: &Mapping, copy: Span) {
    let mirror = MIRROR.lock();
    let Some(mut shadowed) = mirror.as_ref().and_then(|it| it.shadowed(mapping)) else {
        return;
    };
    shadowed.device = DeviceSide::At(copy.begin);
    sanitize::freshen(mapping, mapping.span);
    shadowed.where_host_changed(mapping.span, false, &mut |view| {
        let mut has_changed = false;
        view.host_newer(&mut |_| has_changed = true);
        if has_changed {
            sanitize::mark_unsent(mapping, |mark| view.unsent(mark));
        }
    });
}

pub fn module_unloaded(runtime: &'static Runtime, module: u32) {
    with(runtime, |mirror| {
        for mapping in mirror.model.unload(module) {
            mirror.unplaced.retain(|it| it.id != mapping.id);
            mirror.variables.remove(&mapping);
            endings::checked_variable_at_exit(mirror, &mapping);
            sanitize::global_unloaded(&mapping);
            mirror.shadows.end(mapping.id);
            mirror.initial_shadows.remove(&mapping.span.begin);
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
        mirror.shadows.abandon(mapping, Blindness::AddressTaken);
        mirror.variables.forget_results(mapping.id);
    }
}

/// The child's trace knows nothing of inherited mappings, and its other threads are gone.
pub fn forked() {
    if let Some(mirror) = MIRROR.lock().as_mut() {
        mirror.claims.clear();
        mirror.shadows = Shadows::default();
        mirror.variables = Variables::default();
    }
    heap::forked();
}
