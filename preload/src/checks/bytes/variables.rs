//! Compares the `declare target` variables that a kernel uses without any clause naming them.
//!
//! On the host plugin, the kernel's code tells which those are. On a GPU all are compared, at the
//! launches that are sampled. `--sanitize` sees the accesses themselves, and needs none of this.

use super::checker::Checker;
use super::compare::Comparison;
use super::pointers::is_host_address;
use crate::base::lock::Map;
use crate::base::peek;
use crate::checks::{Construct, Moment};
use crate::process::images::elf;
use crate::process::{images, runtime};
use omplens_core::POINTER_SIZE;
use omplens_core::model::{Mapping, MappingId, PerMapping, Tenure};
use omplens_core::shadow::Found;
use omplens_core::span::Span;
use omplens_core::trace::{Difference, DifferenceKind};
use omplens_rewriter::{Image, Reference};

#[derive(Default)]
pub struct Variables {
    all: Vec<Mapping>,
    used: Map<Kernel, Vec<Use>>,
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

#[derive(Clone, Copy)]
struct Use {
    variable: Mapping,
    may_read: bool,
}

/// The variables of one launch.
#[derive(Default)]
pub struct Watched {
    all: Vec<Mapping>,
    /// Those that no entry names, and that the host has changed.
    unsent: Vec<Mapping>,
}

impl Watched {
    /// The `named` ones have been compared like any other entry.
    pub fn before_kernel(checker: &mut Checker, moment: &Moment, named: Vec<Mapping>) -> Self {
        let construct = moment.construct;
        if checker.variables.all.is_empty() || construct.is_checked || moment.model.shares_memory()
        {
            return Self::default();
        }
        let mut unnamed = used_by(checker, construct);
        unnamed.retain(|it| !named.contains(&it.variable));
        let mut all = named;
        all.extend(unnamed.iter().map(|it| it.variable));
        for variable in &all {
            start_following(checker, variable);
        }
        let mut unsent = Vec::new();
        for Use { variable, .. } in unnamed.iter().filter(|it| it.may_read) {
            match Unsent::of(checker, variable) {
                // A kernel that follows the old pointer may not return.
                Some(pointer) if pointer.is_pointer => pointer.write(),
                Some(_) => unsent.push(*variable),
                None => {}
            }
        }
        Self { all, unsent }
    }

    pub fn after_kernel(&self, checker: &mut Checker, site: u32) {
        // What the kernel has overwritten, it may not have read.
        for variable in &self.unsent {
            if let Some(unsent) = Unsent::of(checker, variable) {
                unsent.write();
            }
        }
        for variable in &self.all {
            note_results(checker, variable, site);
        }
    }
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
}

fn used_by(checker: &mut Checker, construct: &Construct) -> Vec<Use> {
    let variables = &mut checker.variables;
    let device = construct.device;
    let on_device = variables
        .all
        .iter()
        .filter(|it| it.device == i64::from(device));
    if !construct.target.is_host_plugin() {
        let due = on_device.filter(|_| construct.is_sampled);
        return due
            .map(|&variable| Use {
                variable,
                may_read: true,
            })
            .collect();
    }
    let kernel = Kernel {
        region: construct.region,
        device,
    };
    let used = variables.used.entry(kernel).or_insert_with(|| {
        let symbol = runtime::kernel_symbol(construct.region).unwrap_or_default();
        let mut used = Vec::new();
        let mut by_image: Map<u64, Vec<Reference>> = Map::default();
        for &variable in on_device {
            let Some(copy) = construct
                .runtime
                .device_address(device, variable.span.begin)
            else {
                continue;
            };
            let Some(loaded) = images::holding(copy) else {
                continue;
            };
            let references = by_image.entry(loaded.span.begin).or_insert_with(|| {
                let image = variables.images.entry(loaded.span.begin);
                let image = image.or_insert_with(|| Some(elf::parse(loaded)?.image));
                image
                    .as_ref()
                    .map_or(Vec::new(), |it| references_of(it, &symbol))
            });
            let copy = Span::sized(copy, variable.span.len());
            let own = references.iter().filter(|it| copy.contains(it.address));
            if let Some(may_read) = own.map(|it| it.may_read).max() {
                used.push(Use { variable, may_read });
            }
        }
        used
    });
    used.clone()
}

/// Code that loads an address from the table of global offsets refers to that address.
fn references_of(image: &Image, symbol: &str) -> Vec<Reference> {
    let mut references = image.references_of(symbol);
    for reference in &mut references {
        if !image.variables.contains(reference.address) {
            reference.address = peek::word(reference.address).unwrap_or(0);
        }
    }
    references
}

/// What a device's own constructors did to a variable is no kernel's result.
fn start_following(checker: &mut Checker, variable: &Mapping) {
    if variable.tenure != Tenure::Global || checker.variables.results.get(variable.id).is_some() {
        return;
    }
    checker.variables.results.at(variable.id);
    let mut constructed = Vec::new();
    if let Some(shadowed) = checker.shadowed(variable) {
        shadowed.where_device_changed(variable.span, false, &mut |view| {
            view.device_newer(&mut |run| constructed.push(run));
        });
    }
    if let Some(shadow) = checker.shadows.get_mut(variable.id) {
        for run in constructed {
            shadow.forget(run);
        }
    }
}

/// The bytes that the host has changed and the device has not.
struct Unsent {
    comparison: Comparison,
    found: Found,
    is_pointer: bool,
}

impl Unsent {
    fn of(checker: &Checker, variable: &Mapping) -> Option<Self> {
        let mut found = Found::default();
        let mut first = None;
        let shadowed = checker.shadowed(variable)?;
        shadowed.where_host_changed(variable.span, false, &mut |view| {
            view.unsent(&mut |run| {
                first.get_or_insert(run.begin);
                found.add(run);
            });
        });
        let word = peek::word(first? / POINTER_SIZE * POINTER_SIZE);
        Some(Self {
            comparison: Comparison::new(variable, variable.span),
            found,
            is_pointer: word.is_some_and(is_host_address),
        })
    }

    fn write(self) {
        let kind = if self.is_pointer {
            DifferenceKind::UnsentPointer
        } else {
            DifferenceKind::Unsent
        };
        self.comparison.report(kind, self.found);
    }
}

/// Looks now, because at exit the device may be gone.
fn note_results(checker: &mut Checker, variable: &Mapping, site: u32) {
    let known = checker.variables.results.get(variable.id);
    if known.is_none_or(|results| results.found.bytes > 0) {
        return;
    }
    let mut found = Found::default();
    if let Some(shadowed) = checker.shadowed(variable) {
        shadowed.where_device_changed(variable.span, false, &mut |view| {
            view.device_newer(&mut |run| found.add(run));
        });
    }
    checker
        .variables
        .results
        .insert(variable.id, Results { found, site });
}
