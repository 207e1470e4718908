//! What the HTML report shows of a process, beside its findings.

use super::history::{self, Gathered};
use super::layout::collector::{self, Drawn};
use super::profile::{self, Measured};
use super::replay::{Analysis, Event, Process};
use super::timeline::{self, Timeline};

pub struct Drawings {
    pub layouts: Vec<Drawn>,
    pub timeline: Timeline,
    pub costs: Measured,
    pub histories: Gathered,
}

#[derive(Default)]
pub struct Collector {
    layouts: collector::Collector,
    timeline: timeline::Collector,
    costs: profile::Collector,
    histories: history::Collector,
}

impl Analysis for Collector {
    type Output = Drawings;

    fn observe(&mut self, process: &Process, event: &Event) {
        self.layouts.observe(process, event);
        self.timeline.observe(process, event);
        self.costs.observe(process, event);
        self.histories.observe(process, event);
    }

    fn output(self) -> Drawings {
        Drawings {
            layouts: self.layouts.output(),
            timeline: self.timeline.output(),
            costs: self.costs.output(),
            histories: self.histories.output(),
        }
    }
}
