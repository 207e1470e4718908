//! A kernel's bad access, joined with its source and with the mappings as they were.

use super::clause::Site;
use super::process::Process;
use super::step::Mapping;
use crate::input::debuginfo::model::Type;
use crate::input::names::is_outlined;
use crate::input::place::Place;
use omplens_core::model::Tenure;
use omplens_core::span::Span;
use omplens_core::trace::{Access, Code, DeviceBlock, Provenance};
use std::rc::Rc;
use std::sync::Arc;

pub struct Touch {
    pub seen: Access,
    pub source: KernelSource,
    /// The live mapping whose block it is about.
    pub mapping: Option<Rc<Mapping>>,
    /// The mapping that holds the pointer which led there.
    pub holder: Option<Rc<Mapping>>,
    /// The type of the mapped variable, where its clause has none: it is global, or of variable
    /// length.
    pub variable_type: Option<Arc<Type>>,
}

/// An instruction of a kernel, in the user's terms.
pub struct KernelSource {
    /// The innermost line that is the user's own.
    pub place: Place,
    /// The library function that was called there, if the instruction lies inside one.
    pub callee: Option<String>,
    /// The calls that led to `place`, inlined or not, from the innermost outwards.
    pub calls: Vec<Call>,
}

pub struct Call {
    pub place: Place,
    pub callee: String,
}

impl Touch {
    pub(super) fn new(process: &Process, launch: &Site, device: i64, mut seen: Access) -> Self {
        if let Some(block) = &mut seen.block
            && block.origin.is_none()
        {
            block.origin = associated_origin(process, block);
        }
        let holder = match seen.pointer {
            Some(Provenance::HeldAt(address)) => process.find(device, address).cloned(),
            _ => None,
        };
        let mapping = seen.block.and_then(|block| mapping_of(process, &block));
        let mut variable_type = None;
        if let Some(origin) = mapping.as_ref().map(|it| &it.origin)
            && origin.object().is_none()
        {
            variable_type = process.catalog.type_of(launch, origin.label());
        }
        Self {
            source: KernelSource::new(process, launch, &seen.stack),
            mapping,
            holder,
            variable_type,
            seen,
        }
    }

    /// The host address that corresponds to its first byte.
    pub fn host_address(&self) -> Option<u64> {
        self.seen.block?.to_host(self.seen.span.begin)
    }
}

/// For a block that `omp_target_associate_ptr` has given to one mapping.
fn associated_origin(process: &Process, block: &DeviceBlock) -> Option<u64> {
    let mut origins = Vec::new();
    for mapping in process.live() {
        if let Tenure::Associated { device_address } = mapping.tenure
            && block.span.contains(device_address)
        {
            origins.push(
                mapping
                    .span
                    .begin
                    .wrapping_sub(device_address - block.span.begin),
            );
        }
    }
    match origins[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn mapping_of(process: &Process, block: &DeviceBlock) -> Option<Rc<Mapping>> {
    let host = Span::sized(block.origin?, block.span.len());
    // Padding may reach into the mapping before.
    process
        .overlapping(block.device.into(), host)
        .last()
        .cloned()
}

impl KernelSource {
    pub fn new(process: &Process, launch: &Site, stack: &[Code]) -> Self {
        let frames = process.catalog.frames_with_source(stack);
        let own = frames.iter().position(Place::is_users).unwrap_or(0);
        let mut place = frames.get(own).cloned().unwrap_or_default();
        let mut calls = Vec::new();
        for pair in frames.get(own..).unwrap_or_default().windows(2) {
            match &pair[0].function {
                Some(callee) if !is_outlined(callee) => calls.push(Call {
                    place: pair[1].clone(),
                    callee: callee.clone(),
                }),
                _ => break,
            }
        }
        if place.line.is_some() && place.function.as_deref().is_some_and(is_outlined) {
            place.function = launch.place.function.clone();
        }
        let callee = own
            .checked_sub(1)
            .and_then(|it| frames[it].function.clone());
        Self {
            place,
            callee: callee.filter(|it| !is_outlined(it)),
            calls,
        }
    }
}
