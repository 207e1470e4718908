//! Compares the `declare target` variables that a kernel uses without any clause naming them.
//!
//! On the host plugin, the kernel's code tells which those are. On a GPU all are compared, at the
//! launches that are sampled. `--sanitize` sees the accesses themselves, and needs none of this.

use super::compare::Comparison;
use super::mirror::Mirror;
use super::pointers::is_host_address;
use super::watch::Construct;
use crate::lock::Map;
use crate::{images, sanitize, sys};
use omplens_core::POINTER_SIZE;
use omplens_core::model::{Mapping, MappingId, PerMapping, Tenure};
use omplens_core::shadow::Found;
use omplens_core::span::Span;
use omplens_core::trace::{Difference, DifferenceKind};
use omplens_rewriter::Image;

#[derive(Default)]
pub struct Variables {
    all: Vec<Mapping>,
    used: Map<Kernel, Vec<Mapping>>,
    /// By their first address.
    images: Map<u64, Option<Image>>,
    /// Present from a variable's first kernel on: what kernels changed, and no copy has fetched.
    results: PerMapping<Results>,
}

#[derive(Default)]
struct Results {
    found: Found,
    /// The launch after which they were found.
    site: u32,
}

#[derive(Eq, Hash, PartialEq)]
struct Kernel {
    region: u64,
    device: i32,
}

impl Variables {
    pub fn add(&mut self, variable: Mapping) {
        self.all.push(variable);
        self.used.clear();
    }

    /// Its module is being unloaded.
    pub fn remove(&mut self, variable: &Mapping) {
        self.all.retain(|it| it.id != variable.id);
        self.used.clear();
        self.images.clear();
        if let Some(results) = self.results.remove(variable.id) {
            let comparison = Comparison {
                thread: Difference::AT_EXIT,
                site: Some(results.site),
                ..Comparison::new(variable, variable.span)
            };
            comparison.report(DifferenceKind::DeviceNewer, results.found);
        }
    }

    /// It was copied, or the program has its device address.
    pub fn forget_results(&mut self, id: MappingId) {
        if let Some(results) = self.results.get_mut(id) {
            *results = Results::default();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

/// The variables to compare around a launch of the kernel with this symbol.
pub fn used_by(mirror: &mut Mirror, construct: &Construct, symbol: &str) -> Vec<Mapping> {
    let Mirror {
        variables, runtime, ..
    } = mirror;
    let device = construct.device;
    let on_device = variables
        .all
        .iter()
        .filter(|it| it.device == i64::from(device));
    if !construct.target.is_host_plugin() {
        return on_device
            .filter(|_| construct.is_sampled)
            .copied()
            .collect();
    }
    let kernel = Kernel {
        region: construct.region,
        device,
    };
    let used = variables.used.entry(kernel).or_insert_with(|| {
        let mut used = Vec::new();
        let mut references: Map<u64, Vec<u64>> = Map::default();
        for variable in on_device {
            let Some(copy) = runtime.device_address(device, variable.span.begin) else {
                continue;
            };
            let Some(loaded) = images::holding(copy) else {
                continue;
            };
            let start = loaded.span.begin;
            let image = variables.images.entry(start);
            let image = image.or_insert_with(|| sanitize::read_image(loaded));
            let references = references.entry(start);
            let references = references.or_insert_with(|| references_of(image.as_ref(), symbol));
            let copy = Span::sized(copy, variable.span.len());
            if references.iter().any(|address| copy.contains(*address)) {
                used.push(*variable);
            }
        }
        used
    });
    used.clone()
}

/// The addresses that a kernel's code names, or loads from the table of global offsets.
fn references_of(image: Option<&Image>, symbol: &str) -> Vec<u64> {
    let Some(image) = image else {
        return Vec::new();
    };
    let mut addresses = Vec::new();
    for address in image.data_used_by(symbol) {
        if image.variables.contains(address) {
            addresses.push(address);
        } else {
            addresses.extend(sys::read_word(address));
        }
    }
    addresses
}

/// What a device's own constructors did to a variable is no kernel's result.
pub fn start_following(mirror: &mut Mirror, variable: &Mapping) {
    if variable.tenure != Tenure::Global || mirror.variables.results.get(variable.id).is_some() {
        return;
    }
    mirror.variables.results.at(variable.id);
    let mut constructed = Vec::new();
    if let Some(shadowed) = mirror.shadowed(variable) {
        shadowed.where_device_changed(variable.span, false, &mut |view| {
            view.device_newer(&mut |run| constructed.push(run));
        });
    }
    if let Some(shadow) = mirror.shadows.get_mut(variable.id) {
        for run in constructed {
            shadow.forget(run);
        }
    }
}

/// The bytes that the host has changed and the device has not.
pub struct Unsent {
    comparison: Comparison,
    found: Found,
    pub is_pointer: bool,
}

impl Unsent {
    pub fn of(mirror: &Mirror, variable: &Mapping) -> Option<Self> {
        let mut found = Found::default();
        let mut first = None;
        let shadowed = mirror.shadowed(variable)?;
        shadowed.where_host_changed(variable.span, false, &mut |view| {
            view.unsent(&mut |run| {
                first.get_or_insert(run.begin);
                found.add(run);
            });
        });
        let word = sys::read_word(first? / POINTER_SIZE * POINTER_SIZE);
        Some(Self {
            comparison: Comparison::new(variable, variable.span),
            found,
            is_pointer: word.is_some_and(is_host_address),
        })
    }

    pub fn write(self) {
        let kind = if self.is_pointer {
            DifferenceKind::UnsentPointer
        } else {
            DifferenceKind::Unsent
        };
        self.comparison.report(kind, self.found);
    }
}

/// Looks now, because at exit the device may be gone.
pub fn note_results(mirror: &mut Mirror, variable: &Mapping, site: u32) {
    let known = mirror.variables.results.get(variable.id);
    if known.is_none_or(|results| results.found.bytes > 0) {
        return;
    }
    let mut found = Found::default();
    if let Some(shadowed) = mirror.shadowed(variable) {
        shadowed.where_device_changed(variable.span, false, &mut |view| {
            view.device_newer(&mut |run| found.add(run));
        });
    }
    mirror
        .variables
        .results
        .insert(variable.id, Results { found, site });
}
