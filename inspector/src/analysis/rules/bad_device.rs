//! A construct or query names a device that does not exist.

use super::findings::{Findings, Reported, Subject};
use super::rule::{Check, Needs, Rule};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Event, Process, Site, Step, Topic};
use crate::analysis::severity::Severity;
use crate::text::counted;
use omplens_core::access::Reason;
use omplens_core::trace::Record;

pub static RULE: Rule = Rule {
    name: "bad-device",
    manual: include_str!("manual/bad-device.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Device],
    new: || Box::new(BadDevice),
};

struct BadDevice;

impl Check for BadDevice {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) if is_bad(process, step) => {
                report(process, step.site(), step.device, "the directive", findings);
            }
            Event::Record(Record::Query(query)) if query.reason == Reason::NoSuchDevice => {
                let site = process.catalog.call_site(query.code);
                let what = "`omp_target_is_accessible`";
                let reported = report(process, &site, query.device.into(), what, findings);
                let finding = &mut findings[reported];
                finding.count = finding.count.saturating_add(query.count.saturating_sub(1));
            }
            _ => {}
        }
    }
}

fn is_bad(process: &Process, step: &Step) -> bool {
    !(0..=process.device_count().into()).contains(&step.device)
}

fn report(
    process: &Process,
    site: &Site,
    device: i64,
    what: &str,
    findings: &mut Findings,
) -> Reported {
    let subject = Subject {
        site,
        name: &format!("device {device}").into(),
        device: None,
    };
    findings.report(Severity::Error, subject, || describe(process, device, what))
}

fn describe(process: &Process, device: i64, what: &str) -> Finding {
    let finding = Finding::new(
        format!("{what} names device {device}, which does not exist"),
        "choose among the devices that are there, as in `rank % omp_get_num_devices()`, and check \
         OMP_DEFAULT_DEVICE",
    );
    if process.lineage.is_none() {
        return finding;
    }
    let count = process.device_count();
    finding.note(format!(
        "the runtime has {}, numbered from 0; the host is {count}",
        counted(count, "device")
    ))
}
