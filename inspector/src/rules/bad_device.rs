//! A construct or query names a device that does not exist.

use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity, Subject};
use crate::replay::{Event, Process, Site};
use crate::text::counted;
use omplens_core::access::Reason;
use omplens_core::trace::Record;

pub static RULE: Rule = Rule {
    name: "bad-device",
    manual: include_str!("manual/bad-device.md"),
    needs_deep: false,
    needs_history: false,
    new: || Box::new(BadDevice),
};

struct BadDevice;

impl Check for BadDevice {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let count = i64::from(process.device_count);
        match event {
            // With no device at all, as under OMP_TARGET_OFFLOAD=disabled, running on the host is intended.
            Event::Step(step)
                if !(0..=count).contains(&step.device) && (count > 0 || step.took.is_none()) =>
            {
                report(process, step.site(), step.device, "the directive", findings);
            }
            Event::Record(Record::Query(query)) if query.reason == Reason::NoSuchDevice => {
                let site = process.catalog.call_site(query.code);
                let position = report(
                    process,
                    &site,
                    query.device.into(),
                    "`omp_target_is_accessible`",
                    findings,
                );
                let finding = &mut findings.found[position];
                finding.count = finding.count.saturating_add(query.count.saturating_sub(1));
            }
            _ => {}
        }
    }
}

fn report(
    process: &Process,
    site: &Site,
    device: i64,
    what: &str,
    findings: &mut Findings,
) -> usize {
    let name = format!("device {device}").into();
    findings.report(Severity::Error, Subject { site, name: Some(&name), device: None }, || {
        let finding = Finding::new(
            format!("{what} names device {device}, which does not exist"),
            "choose among the devices that are there, as in `rank % omp_get_num_devices()`, and check OMP_DEFAULT_DEVICE",
        );
        match (process.llvm, process.device_count) {
            (Some(_), count) => finding.note(format!("the runtime has {}, numbered from 0; the host is {count}", counted(count, "device"))),
            (None, _) => finding,
        }
    })
}
