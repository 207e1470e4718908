//! Memory that the device could already access is copied.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::waste::Cost;
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Event, Process, Topic};
use omplens_core::trace::RegionKind;

pub static RULE: Rule = Rule {
    name: "needless-copy",
    manual: include_str!("manual/needless-copy.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Device],
    new: || Box::<NeedlessCopy>::default(),
};

#[derive(Default)]
struct NeedlessCopy;

impl Check for NeedlessCopy {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for copy in step.copies() {
            if let Some(region) = process.regions.get(copy.span.begin)
                && region.span.covers(copy.span)
                && let Some(caveat) = caveat(region.value.kind)
            {
                Cost::of(step, copy).report(findings, &copy.clause, step.device, || {
                    describe(&copy.clause, region.value.kind, caveat)
                });
            }
        }
    }
}

/// What it costs to use this memory in place, if that is worth advising.
fn caveat(kind: RegionKind) -> Option<&'static str> {
    match kind {
        RegionKind::Managed => {
            Some("its pages then move to the device when a kernel first touches them")
        }
        RegionKind::Pinned => {
            Some("every access then crosses the bus, so a copy pays off if kernels read it often")
        }
        _ => None,
    }
}

fn describe(clause: &Clause, kind: RegionKind, caveat: &str) -> Finding {
    Finding::new(
        format!(
            "`{}` is copied, although it is {} memory that the device can already access",
            clause.label(),
            kind.name()
        ),
        format!("drop the map, and pass its pointer with `is_device_ptr`; {caveat}"),
    )
}
