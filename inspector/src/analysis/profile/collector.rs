//! Adds up one process's costs.

use super::memory::DeviceMemory;
use super::{Cost, Directive, Measured};
use crate::analysis::replay::{Analysis, Event, Process, Site, Step};
use crate::analysis::traffic::Traffic;
use omplens_core::model::Action;
use omplens_core::trace::{Memcpy, Record};
use std::collections::BTreeSet;

const DRY: &str = "a dry run copies nothing and has no times: the bytes are those that a discrete \
                   GPU would get";
const DEEP: &str = "the times include the work of --deep or --sanitize; for the program's own, \
                    record without them";
const NOWAIT: &str = "on a GPU a `nowait` construct may return before its work ends, and the rest \
                      of its time is not seen";
const OVERLAP: &str = "kernels overlapped, and the peak counts what they mapped for themselves one \
                       after another, so the true one may be higher";
const ON_HOST: &str = "some constructs ran on the host, and are left out";

#[derive(Default)]
pub struct Collector {
    /// By the site's id.
    directives: Vec<Option<Directive>>,
    memory: DeviceMemory,
    /// When the latest launch with mappings of its own ended.
    busy_until: u64,
    notices: BTreeSet<&'static str>,
}

impl Analysis for Collector {
    type Output = Measured;

    fn observe(&mut self, process: &Process, event: &Event) {
        self.memory.observe(process, event);
        match event {
            Event::Step(step) if step.is_offloaded => self.add_step(process, step),
            Event::Step(_) => {
                self.notices.insert(ON_HOST);
            }
            Event::Record(Record::Memcpy(copy)) => self.add_memcpy(process, copy),
            Event::Finished if process.is_dry() => {
                self.notices.insert(DRY);
            }
            Event::Finished if process.header.deep => {
                self.notices.insert(DEEP);
            }
            _ => {}
        }
    }

    fn output(self) -> Measured {
        Measured {
            directives: self.directives.into_iter().flatten().collect(),
            peaks: self.memory.peaks(),
            notices: self.notices,
        }
    }
}

impl Collector {
    fn cost_of(&mut self, site: &Site, kind: &str) -> &mut Cost {
        if self.directives.len() <= site.id {
            self.directives.resize(site.id + 1, None);
        }
        let directive = self.directives[site.id].get_or_insert_with(|| Directive {
            directive: kind.into(),
            place: site.place.clone(),
            cost: Cost::default(),
        });
        &mut directive.cost
    }

    fn add_step(&mut self, process: &Process, step: &Step) {
        self.cost_of(step.site(), step.site().directive())
            .add(&cost_of_step(step));
        if step.site().nowait && !step.is_dry && !process.is_host_plugin(step.device) {
            self.notices.insert(NOWAIT);
        }
        if step.is_launch() && step.with(Action::Removed).next().is_some() {
            if step.at < self.busy_until {
                self.notices.insert(OVERLAP);
            }
            self.busy_until = step.end();
        }
    }

    fn add_memcpy(&mut self, process: &Process, copy: &Memcpy) {
        let cost = Cost {
            runs: 1,
            data: Traffic::of_memcpy(process, copy),
            mapping_nanoseconds: copy.took,
            ..Cost::default()
        };
        let site = process.catalog.call_site(copy.code);
        self.cost_of(&site, copy.routine()).add(&cost);
    }
}

fn cost_of_step(step: &Step) -> Cost {
    let mut cost = Cost {
        runs: 1,
        launches: step.is_launch().into(),
        ..Cost::default()
    };
    let mut has_work = false;
    for change in &step.changes {
        match change.action {
            _ if change.is_copy() && change.is_pointer() => cost.pointers += Traffic::of(change),
            _ if change.is_copy() => cost.data += Traffic::of(change),
            Action::Attached => cost.attachments += 1,
            Action::Created => cost.allocations += 1,
            _ => continue,
        }
        has_work = true;
    }
    let took = step.took.filter(|_| !step.is_dry).unwrap_or(0);
    match step.mapping_time() {
        Some(mapping) => {
            cost.mapping_nanoseconds = mapping;
            cost.kernel_nanoseconds = took.saturating_sub(mapping);
        }
        None if has_work => cost.unsplit_nanoseconds = took,
        None => cost.kernel_nanoseconds = took,
    }
    cost
}
