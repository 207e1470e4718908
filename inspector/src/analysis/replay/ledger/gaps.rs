//! The parts of a run in which a fault could have happened and left no sign. One is enough to take
//! away the report's right to count errors.

use crate::analysis::replay::clause::Site;
use crate::analysis::replay::known::Known;
use crate::analysis::replay::step::Step;
use crate::input::names::demangled;
use crate::input::place::Place;
use omplens_core::trace::{Obstacle, Record, Unchecked};
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const FOR_HOST_PLUGIN: &str = "build it for the host plugin with the options that `omplens flags` \
                               prints, or use --deep in place of --sanitize";
const USE_DEEP: &str = "use --deep in place of --sanitize here";
const RUN_AGAIN: &str = "run it again";

#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub cause: String,
    pub cure: String,
    /// That of the kernel, if it is about one.
    #[serde(flatten)]
    pub place: Place,
    /// The user has silenced it.
    pub accepted: bool,
}

impl Gap {
    pub fn new(cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            cure: cure.into(),
            place: Place::default(),
            accepted: false,
        }
    }

    pub fn of_damage() -> Self {
        Self::new("records are missing from the trace", RUN_AGAIN)
    }

    fn at(self, site: &Site) -> Self {
        let place = site.place.clone();
        Self { place, ..self }
    }
}

/// Where a launch was sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Venue {
    Device,
    /// A device was there in both of these cases.
    HostByDefault,
    HostOnRequest,
    NoDevice,
}

#[derive(Default)]
pub struct Gaps {
    gaps: Vec<Gap>,
    known: FxHashSet<(usize, Obstacle)>,
    /// The launches that were sent to the host although a device was there, by their sites' ids.
    on_host: BTreeMap<usize, OnHost>,
    offloaded: FxHashSet<usize>,
}

struct OnHost {
    site: Rc<Site>,
    is_by_default: bool,
}

impl Gaps {
    pub fn add(&mut self, gap: Gap) {
        let is_same = |it: &Gap| it.cause == gap.cause && it.place == gap.place;
        if !self.gaps.iter().any(is_same) {
            self.gaps.push(gap);
        }
    }

    pub fn note_record(&mut self, program: &str, record: &Record) {
        const MORE_ROOM: &str = "raise OMPLENS_MAX_SIZE, give the trace a disk with more room, or \
                                 run a smaller case";
        match record {
            Record::Untraced(untraced) => self.add(Gap::new(
                format!("{program} was not traced: {}", untraced.reason),
                "omplens follows what clang and flang build for LLVM's libomptarget",
            )),
            Record::Skipped(_) => self.add(Gap::new(
                "the trace was nearly full, so constructs that looked like earlier ones were left \
                 out",
                MORE_ROOM,
            )),
            Record::Dropped(dropped) => self.add(Gap::new(
                format!("recording stopped early: {}", dropped.reason),
                format!("if the trace was full, {MORE_ROOM}"),
            )),
            Record::End(end) if end.dropped > 0 && self.gaps.is_empty() => {
                self.add(Gap::of_damage())
            }
            _ => {}
        }
    }

    pub fn note_launch_begun(&mut self, site: &Rc<Site>, venue: Venue) {
        match venue {
            Venue::Device => {
                self.offloaded.insert(site.id);
            }
            Venue::HostByDefault | Venue::HostOnRequest => {
                self.on_host.entry(site.id).or_insert_with(|| OnHost {
                    site: site.clone(),
                    is_by_default: venue == Venue::HostByDefault,
                });
            }
            Venue::NoDevice => {}
        }
    }

    /// For a launch whose accesses should have been checked.
    pub fn note_due_launch(&mut self, step: &Step) {
        if step.accesses == Known::Seen {
            return;
        }
        let site = step.site();
        for unchecked in &step.unchecked {
            if self.known.insert((site.id, unchecked.cause)) {
                self.add(of_kernel(unchecked).at(site));
            }
        }
        if step.unchecked.is_empty() && self.known.insert((site.id, Obstacle::Other)) {
            let gap = if step.is_dry {
                Gap::new(
                    "--sanitize cannot check kernels in a dry run",
                    FOR_HOST_PLUGIN,
                )
            } else {
                unknown_obstacle()
            };
            self.add(gap.at(site));
        }
    }

    pub fn finish(mut self, are_checks_due: bool, notices: &mut BTreeSet<String>) -> Vec<Gap> {
        const CHOOSE: &str =
            "check OMP_DEFAULT_DEVICE, `omp_set_default_device` and the `device` clauses";
        for (id, kernel) in std::mem::take(&mut self.on_host) {
            if self.offloaded.is_empty() {
                let cause = "a device was there, but every kernel ran on the host";
                self.add(Gap::new(cause, CHOOSE).at(&kernel.site));
            } else if self.offloaded.contains(&id) {
                continue;
            } else if kernel.is_by_default && are_checks_due {
                let cause = "the default device was the host, where kernels are not checked";
                self.add(Gap::new(cause, CHOOSE).at(&kernel.site));
            } else {
                notices.insert(format!(
                    "{}: this kernel ran only on the host, so it was not judged",
                    kernel.site.place
                ));
            }
        }
        self.gaps
    }
}

fn unknown_obstacle() -> Gap {
    Gap::new("--sanitize did not check the kernels", RUN_AGAIN)
}

fn of_kernel(unchecked: &Unchecked) -> Gap {
    match unchecked.cause {
        Obstacle::Processor => Gap::new(
            "--sanitize needs an x86-64 processor, and the library loaded at start-up",
            USE_DEEP,
        ),
        Obstacle::Protection => Gap::new(
            "--sanitize could not check the kernels, because this system forbids executable \
             mappings",
            USE_DEEP,
        ),
        Obstacle::UntestedRuntime => Gap::new(
            "--sanitize could not check the kernels, because omplens was never tested on this \
             runtime",
            "use a release of LLVM from 14 to 23, or --deep in place of --sanitize",
        ),
        Obstacle::NotHostPlugin => Gap::new(
            "--sanitize can check kernels only on the host plugin",
            FOR_HOST_PLUGIN,
        ),
        Obstacle::AddressSpace => Gap::new(
            "--sanitize could not check the kernels, because there is not enough address space",
            "lift the limits with `ulimit -v unlimited -d unlimited`; each device reserves 4 TiB",
        ),
        Obstacle::LargeBlock => Gap::new(
            "a device block of more than a third of this machine's memory could not be checked",
            "run a smaller case",
        ),
        Obstacle::NotEntered => Gap::new(
            "the kernel ran without its checks, because its code was not recognised or cannot be \
             moved",
            "build it with clang or flang 14 to 23, without inline assembly or -march=native",
        ),
        Obstacle::Function => Gap::new(
            format!(
                "`{}` ran without checks, because omplens cannot move its code",
                demangled(unchecked.function.as_deref().unwrap_or_default())
            ),
            "build it with -O0, without inline assembly or -march=native",
        ),
        Obstacle::Exception => Gap::new(
            "the kernel threw an exception, and the code that caught it ran without checks",
            "a GPU has no exceptions, so take them out of the kernel",
        ),
        Obstacle::HostFunction => Gap::new(
            "the kernel called a function by its host address, and that ran without checks",
            "take the function's address inside the kernel",
        ),
        Obstacle::Other => unknown_obstacle(),
    }
}
