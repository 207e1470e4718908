//! Where time, bytes and device memory go. This is also the JSON form.

mod collector;
pub mod memory;

pub use collector::Collector;

use super::replay::Summary;
use super::traffic::Traffic;
use crate::input::names::without_arguments;
use crate::input::place::Place;
use memory::Peak;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize)]
pub struct Profile {
    #[serde(flatten)]
    pub total: Total,
    /// Those of the process with the highest.
    pub peaks: Vec<Peak>,
    #[serde(skip)]
    pub peak_process: String,
    /// The slowest first.
    pub kernels: Vec<Kernel>,
    /// Those that allocate or copy, the costliest first.
    pub directives: Vec<Directive>,
    /// What the directives of each function cost together, the slowest first.
    pub functions: Vec<Function>,
    pub processes: Vec<ProcessCost>,
    pub notices: BTreeSet<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Cost {
    pub runs: u64,
    pub launches: u64,
    #[serde(flatten)]
    pub data: Traffic,
    /// Pointers and descriptors, which `data` leaves out.
    pub pointers: Traffic,
    pub attachments: u64,
    pub allocations: u64,
    pub kernel_nanoseconds: u64,
    /// Allocating, copying and looking up.
    pub mapping_nanoseconds: u64,
    /// Of the launches in which the two were not told apart.
    pub unsplit_nanoseconds: u64,
}

/// Of a process, or of all.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Total {
    #[serde(flatten)]
    pub cost: Cost,
    /// The most that one process had on one device.
    pub peak_device_bytes: u64,
}

#[derive(Clone, Serialize)]
pub struct Directive {
    /// Its kind, or the name of a routine.
    pub directive: String,
    #[serde(flatten)]
    pub place: Place,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct Kernel {
    #[serde(flatten)]
    pub place: Place,
    pub launches: u64,
    /// Its launches' time, less what their maps were measured to take.
    pub nanoseconds: u64,
    /// The part of that which may still hold maps.
    pub unsplit_nanoseconds: u64,
}

#[derive(Serialize)]
pub struct Function {
    pub function: Option<String>,
    pub file: Option<String>,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct ProcessCost {
    #[serde(skip)]
    pub title: String,
    pub pid: u32,
    pub rank: Option<u32>,
    #[serde(flatten)]
    pub total: Total,
}

/// One process's part.
pub struct Measured {
    directives: Vec<Directive>,
    peaks: Vec<Peak>,
    notices: BTreeSet<&'static str>,
}

impl Cost {
    /// All the time that was spent in the runtime.
    pub fn nanoseconds(&self) -> u64 {
        self.launch_nanoseconds()
            .saturating_add(self.mapping_nanoseconds)
    }

    pub fn launch_nanoseconds(&self) -> u64 {
        self.kernel_nanoseconds
            .saturating_add(self.unsplit_nanoseconds)
    }

    fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.launches += other.launches;
        self.data += other.data;
        self.pointers += other.pointers;
        self.attachments += other.attachments;
        self.allocations += other.allocations;
        grow(&mut self.kernel_nanoseconds, other.kernel_nanoseconds);
        grow(&mut self.mapping_nanoseconds, other.mapping_nanoseconds);
        grow(&mut self.unsplit_nanoseconds, other.unsplit_nanoseconds);
    }
}

/// A damaged trace can hold any number.
fn grow(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

impl Profile {
    /// `costs` are those of `processes`, in their order.
    pub fn new(processes: &[Summary], costs: Vec<Measured>) -> Self {
        let mut profile = Self {
            total: Total::default(),
            peaks: Vec::new(),
            peak_process: String::new(),
            kernels: Vec::new(),
            directives: Vec::new(),
            functions: Vec::new(),
            processes: Vec::new(),
            notices: BTreeSet::new(),
        };
        for (summary, measured) in processes.iter().zip(costs) {
            profile.add(summary, measured);
        }
        profile.processes.sort_by_key(|it| (it.rank, it.pid));

        let mut directives = merged(std::mem::take(&mut profile.directives));
        profile.functions = by_function(&directives);
        for Directive { place, cost, .. } in directives.iter().filter(|it| it.cost.launches > 0) {
            profile.kernels.push(Kernel {
                place: place.clone(),
                launches: cost.launches,
                nanoseconds: cost.launch_nanoseconds(),
                unsplit_nanoseconds: cost.unsplit_nanoseconds,
            });
        }
        profile
            .kernels
            .sort_by_key(|it| Reverse((it.nanoseconds, it.launches)));

        directives.retain(|it| {
            it.cost.launches == 0 || it.cost.allocations > 0 || it.cost.data.copies() > 0
        });
        // Times would put the launches that were not split last, whatever they copy.
        if profile.total.cost.unsplit_nanoseconds > profile.total.cost.mapping_nanoseconds {
            directives.sort_by_key(|it| Reverse(it.cost.data.bytes()));
        } else {
            directives
                .sort_by_key(|it| Reverse((it.cost.mapping_nanoseconds, it.cost.data.bytes())));
        }
        profile.directives = directives;
        profile
    }

    fn add(&mut self, summary: &Summary, measured: Measured) {
        self.notices
            .extend(measured.notices.into_iter().map(String::from));
        if measured.directives.is_empty() && measured.peaks.is_empty() {
            return;
        }
        let mut cost = Cost::default();
        for directive in &measured.directives {
            cost.add(&directive.cost);
        }
        self.total.cost.add(&cost);
        self.directives.extend(measured.directives);
        let peak = measured.peaks.first().map_or(0, |it| it.bytes);
        if peak > self.total.peak_device_bytes {
            self.total.peak_device_bytes = peak;
            self.peak_process = summary.title();
            self.peaks = measured.peaks;
        }
        self.processes.push(ProcessCost {
            title: summary.title(),
            pid: summary.pid,
            rank: summary.rank,
            total: Total {
                cost,
                peak_device_bytes: peak,
            },
        });
    }
}

fn by_function(directives: &[Directive]) -> Vec<Function> {
    let mut functions = BTreeMap::new();
    for Directive { place, cost, .. } in directives {
        // The compiler spells a C++ function with its parameters in one place, and without in another.
        let name = place.function.as_deref().map(without_arguments);
        let key = (place.whole_path(), name.clone());
        let function = functions.entry(key).or_insert_with(|| Function {
            function: name,
            file: place.file.clone(),
            cost: Cost::default(),
        });
        function.cost.add(cost);
    }
    let mut functions = Vec::from_iter(functions.into_values());
    functions.sort_by_key(|it| Reverse((it.cost.nanoseconds(), it.cost.data.bytes())));
    functions
}

/// Joins processes, and the copies of a directive that inlining makes.
fn merged(directives: Vec<Directive>) -> Vec<Directive> {
    let mut distinct: BTreeMap<_, Directive> = BTreeMap::new();
    for directive in directives {
        let place = &directive.place;
        let key = (
            place.whole_path(),
            place.line,
            place.function.clone(),
            directive.directive.clone(),
        );
        distinct
            .entry(key)
            .and_modify(|known| known.cost.add(&directive.cost))
            .or_insert(directive);
    }
    distinct.into_values().collect()
}
