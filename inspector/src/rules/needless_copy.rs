//! Memory that the device could already access is copied.

use super::waste::Cost;
use super::{Check, Rule};
use crate::finding::{Finding, Findings};
use crate::replay::{Event, Process};
use omplens_core::trace::RegionKind;

pub static RULE: Rule = Rule {
    name: "needless-copy",
    manual: include_str!("manual/needless-copy.md"),
    needs_deep: false,
    needs_history: false,
    new: || Box::<NeedlessCopy>::default(),
};

#[derive(Default)]
struct NeedlessCopy;

impl Check for NeedlessCopy {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for copy in step.changes.iter().filter(|change| change.is_copy()) {
            let (kind, caveat) = match process
                .regions
                .get(copy.span.begin)
                .filter(|(region, _)| region.covers(copy.span))
            {
                Some((_, RegionKind::Managed)) => (
                    "managed",
                    "its pages then move to the device when a kernel first touches them",
                ),
                Some((_, RegionKind::Pinned)) => (
                    "pinned",
                    "every access then crosses the bus, so a copy pays off if kernels read it often",
                ),
                _ => continue,
            };
            Cost::of(step, copy).report(findings, &copy.clause, step.device, || {
                let message = format!(
                    "`{}` is copied, although it is {kind} memory that the device can already access",
                    copy.clause.label()
                );
                Finding::new(
                    message,
                    format!("drop the map, and pass its pointer with `is_device_ptr`; {caveat}"),
                )
            });
        }
    }
}
