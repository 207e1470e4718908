//! Two things touch the same bytes with no synchronisation, and one of them writes.
//!
//! In `waits`, one of them is a `nowait` construct. In `threads`, both are threads of one kernel.

mod cure;
mod threads;
pub mod waits;

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use crate::analysis::replay::{Event, Process, Topic};

pub static RULE: Rule = Rule {
    name: "data-race",
    manual: include_str!("../manual/data-race.md"),
    needs: Needs::Sanitize,
    rests_on: &[Topic::Device],
    new: || Box::<DataRace>::default(),
};

#[derive(Default)]
struct DataRace(threads::Variables);

impl Check for DataRace {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Race(race) if !race.seen.is_release => waits::report(process, race, findings),
            Event::Step(step) => self.0.gather(step),
            Event::Finished => self.0.report(process, findings),
            _ => {}
        }
    }
}
