//! No kernel runs while a mapping exists.

use super::waste::Cost;
use super::{Check, Rule};
use crate::finding::{Finding, Findings};
use crate::replay::{Event, PerMapping, Process};
use omplens_core::map::Flags;
use omplens_core::table::Action;

pub static RULE: Rule = Rule {
    name: "unused-allocation",
    manual: include_str!("manual/unused-allocation.md"),
    needs_deep: false,
    needs_history: true,
    new: || Box::<UnusedAllocation>::default(),
};

#[derive(Default)]
struct UnusedAllocation {
    /// `None` once the program has taken the device address, which a library may be using.
    costs: PerMapping<Option<Cost>>,
}

impl Check for UnusedAllocation {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for change in step.changes.iter().filter(|_| !step.is_launch()) {
            let (cost, origin) = (
                self.costs.at(process, change.slot),
                process.origin(change.slot),
            );
            match change.action {
                _ if change.clause.has(Flags::RETURN_PARAM) => *cost = None,
                Action::Created => *cost = Some(Cost::of(step, change)),
                Action::Removed if process.launches(step.device) == origin.launches_before => {
                    let message = || {
                        format!(
                            "`{}` is allocated and freed with no kernel in between",
                            origin.clause.label()
                        )
                    };
                    let describe = || {
                        Finding::new(
                            message(),
                            "remove the map, or make it only where a kernel follows",
                        )
                    };
                    cost.take().inspect(|cost| {
                        cost.report(findings, &origin.clause, step.device, describe)
                    });
                }
                _ => {}
            }
        }
    }
}
