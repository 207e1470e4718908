//! What a replay offers to those who observe it.

use super::host::{HostTouch, Race};
use super::mapping::Mapping;
use super::process::Process;
use super::step::Step;
use super::summary::Summary;
use omplens_core::model::Action;
use omplens_core::trace::{Difference, Record, Usage};
use std::rc::Rc;

pub enum Event<'a> {
    Step(&'a Step),
    /// A record that is not part of a construct, after the process has taken it in.
    Record(&'a Record),
    /// Deep mode's comparison of a mapping that outlives the program.
    DifferenceAtExit {
        mapping: &'a Mapping,
        difference: &'a Difference,
        usage: Option<&'a Usage>,
    },
    /// What kernels did with a mapping that outlives the program.
    UsageAtExit {
        mapping: &'a Mapping,
        usage: &'a Usage,
    },

    HostTouch(&'a HostTouch),
    /// It follows the construct that it is about.
    Race(&'a Race),
    /// A `declare target` variable or an association was `Created` or `Removed`.
    Permanent {
        action: Action,
        mapping: &'a Rc<Mapping>,
    },
    /// The trace of this process has no more to say.
    Finished,
}

/// Something that is worked out for each process.
pub trait Analysis {
    type Output: Send;
    /// Looking them up is most of the work for a large program.
    const NEEDS_TYPES: bool = true;

    fn observe(&mut self, process: &Process, event: &Event);
    fn output(self) -> Self::Output;
}

/// A process, and what an analysis made of it.
pub struct Analysed<Output> {
    pub summary: Summary,
    pub output: Output,
}

impl Analysis for () {
    type Output = ();

    fn observe(&mut self, _: &Process, _: &Event) {}
    fn output(self) {}
}
