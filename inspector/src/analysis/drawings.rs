//! What the HTML report draws of a process, beside its findings.

use super::layout::collector;
use super::layout::collector::Drawn;
use super::replay::{Analysis, Event, Process};
use super::timeline;
use super::timeline::Timeline;

pub struct Drawings {
    pub layouts: Vec<Drawn>,
    pub timeline: Timeline,
}

#[derive(Default)]
pub struct Collector {
    layouts: collector::Collector,
    timeline: timeline::Collector,
}

impl Analysis for Collector {
    type Output = Drawings;

    fn observe(&mut self, process: &Process, event: &Event) {
        self.layouts.observe(process, event);
        self.timeline.observe(process, event);
    }

    fn output(self) -> Drawings {
        Drawings {
            layouts: self.layouts.output(),
            timeline: self.timeline.output(),
        }
    }
}
