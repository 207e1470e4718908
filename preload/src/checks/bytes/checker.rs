//! What is remembered from one construct to the next.

use super::compare::{DeviceSide, Shadowed, due_parts};
use super::endings;
use super::host_hashes::HostHashes;
use super::shadows::Shadows;
use super::variables::Variables;
use crate::base::lock::Map;
use crate::base::{memory, peek};
use crate::process::runtime::Runtime;
use crate::process::{device_memory, unobserved};
use omplens_core::device::marks::WRITTEN;
use omplens_core::model::Mapping;
use omplens_core::shadow::{Bytes, Shadow, View};
use omplens_core::span::Span;
use omplens_core::trace::Blindness;

pub struct Checker {
    pub(super) runtime: &'static Runtime,
    pub(super) shadows: Shadows,
    pub(super) host_hashes: HostHashes,
    pub(super) variables: Variables,
    /// What each `declare target` variable held when it was registered, by its address.
    initial_shadows: Map<u64, Shadow>,
}

impl Checker {
    pub fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            shadows: Shadows::default(),
            host_hashes: HostHashes::default(),
            variables: Variables::default(),
            initial_shadows: Map::default(),
        }
    }

    pub fn variable_registered(&mut self, span: Span) {
        if let Some(initial) = self.shadows.of_host_bytes(span) {
            self.initial_shadows.insert(span.begin, initial);
        }
    }

    pub fn variable_mapped(&mut self, variable: &Mapping) {
        self.variables.add(*variable);
        let initial = self.initial_shadows.get(&variable.span.begin);
        let fitting = initial.filter(|it| memory::can_spare(it.kept_bytes() * Shadow::COST));
        self.shadows.insert(variable, fitting.cloned());
    }

    /// Marks the bytes that the host has changed, in the variable's device copy at `copy`.
    pub fn compare_variable(&self, variable: &Mapping, copy: Span) {
        let Some(mut shadowed) = self.shadowed(variable) else {
            return;
        };
        shadowed.device = DeviceSide::At(copy.begin);
        device_memory::with_copy_of(variable, |block| block.make_fresh(variable.span));
        let mut mark = |view: View| {
            device_memory::with_copy_of(variable, |block| {
                view.host_newer(&mut |run| {
                    block.usage.host_changed = true;
                    if let Some(vigil) = &mut block.vigil {
                        vigil.suspect(run);
                    }
                });
                view.unsent(&mut |run| {
                    // A kernel may have given it a value of its own.
                    if !block.marks_of_host(run).any_has(WRITTEN) {
                        block.make_stale(run, true);
                    }
                });
            });
        };
        for part in due_parts(variable, variable.span) {
            shadowed.where_host_changed(part, false, &mut mark);
        }
    }

    pub fn variable_unloaded(&mut self, variable: &Mapping) {
        self.variables.remove(variable);
        endings::checked_variable_at_exit(self, variable);
        self.mapping_ended(variable);
        self.initial_shadows.remove(&variable.span.begin);
    }

    pub fn mapping_outlives_program(&self, mapping: &Mapping) {
        endings::at_exit(self, mapping);
    }

    /// For a mapping that was made without a copy.
    pub fn has_host_changed(&self, mapping: &Mapping) -> bool {
        self.host_hashes.has_changed(mapping)
    }

    pub fn mapping_ended(&mut self, mapping: &Mapping) {
        self.shadows.end(mapping.id);
        self.host_hashes.end(mapping);
    }

    /// With a mapping's device address, the program can move its data in ways that we do not see.
    pub fn address_revealed(&mut self, mapping: &Mapping) {
        self.shadows.abandon(mapping, Blindness::AddressTaken);
        self.variables.forget_results(mapping.id);
    }

    /// The child's trace knows nothing of inherited mappings.
    pub fn forked(&mut self) {
        self.shadows = Shadows::default();
        self.variables = Variables::default();
    }

    /// The device's bytes for part of a mapping.
    pub(super) fn read_device(&self, mapping: &Mapping, span: Span) -> Option<Vec<u8>> {
        self.runtime
            .device_copy(mapping.device as i32, span)?
            .read()
    }

    pub(super) fn shadowed<'a>(&'a self, mapping: &'a Mapping) -> Option<Shadowed<'a>> {
        Some(Shadowed {
            mapping,
            shadow: self.shadows.get(mapping.id)?,
            device: DeviceSide::ThroughRuntime(self),
        })
    }

    /// Something may be about to happen to `span` alone, after which a hash would say nothing of
    /// the rest of its first and last page.
    pub(super) fn split_pages(&mut self, mapping: &Mapping, span: Span) {
        let Some(shadow) = self.shadows.get_mut(mapping.id) else {
            return;
        };
        for page in shadow.split_pages(span) {
            let mut restore = |bytes: Option<Vec<u8>>| {
                bytes.is_some_and(|bytes| shadow.restore(Bytes::new(page.begin, &bytes)))
            };
            let on_device = || {
                self.runtime
                    .device_copy(mapping.device as i32, page)?
                    .read()
            };
            if !restore(peek::bytes(page)) && !restore(on_device()) {
                unobserved::mapping(mapping, Blindness::HashedPage);
            }
        }
    }
}
