//! The process died of a fault inside a kernel.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::replay::{Event, KernelSource, Process, Step};
use crate::input::place::Place;
use nix::sys::signal::Signal;
use omplens_core::trace::{Cause, Crash, Record};

pub static RULE: Rule = Rule {
    name: "kernel-crash",
    manual: include_str!("manual/kernel-crash.md"),
    needs: Needs::Calls,
    needs_history: false,
    needs_device: true,
    new: || Box::<KernelCrash>::default(),
};

/// Their warnings can be why a kernel crashes, as any error can.
const CAUSES: [&str; 5] = [
    "stale-on-device",
    "misaligned",
    "unattached-pointer",
    "uninitialized-read",
    "dangling",
];
/// No program has memory below this address.
const NEAR_NULL: u64 = 64 << 10;

#[derive(Default)]
struct KernelCrash {
    /// Until a kernel has been blamed for it.
    crash: Option<Crash>,
}

impl Check for KernelCrash {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Record(Record::Crash(crash)) => self.crash = Some(*crash),
            Event::Step(step) if step.took.is_none() && step.is_launch() && !process.exited => {
                if let Some(crash) = self.crash.take_if(|it| is_to_blame(process, step, it)) {
                    report(process, step, &crash, findings);
                }
            }
            _ => {}
        }
    }
}

fn is_to_blame(process: &Process, step: &Step, crash: &Crash) -> bool {
    match crash.cause {
        Cause::Kernel => step.thread == crash.thread || !process.was_in_flight(crash.thread),
        // On a GPU, a kernel's fault does not end the process with a signal of its own.
        Cause::Unknown => process.is_host_plugin(step.device) && step.fatal.is_none(),
        Cause::Host | Cause::Sent => false,
    }
}

fn report(process: &Process, step: &Step, crash: &Crash, findings: &mut Findings) {
    let signal = Signal::try_from(crash.signal).map_or("a fault", Signal::as_str);
    let help = if process.is_checked(step.device) {
        "look at that line in a debugger, and at the pointers and divisors that it uses"
    } else {
        "run it with --sanitize, which checks each access before it happens"
    };
    let mut finding = Finding::new(
        format!("the program died of {signal} inside this kernel"),
        help,
    );
    if crash.address.is_some_and(|address| address < NEAR_NULL) {
        finding = finding.note("it followed a null pointer");
    }
    let reported = findings.report(Severity::Error, step.about(&"kernel".into()), || finding);
    if let Some(code) = crash.code {
        let source = KernelSource::new(process, step.site(), &[code]);
        findings[reported].relate(&source.place, "it died here");
    }
}

/// Drops a crash if another finding is about the same kernel, and can explain it.
pub fn drop_explained(findings: &mut Vec<Finding>) {
    let is_crash = |finding: &Finding| finding.rule == RULE.name;
    let Some(position) = findings.iter().position(is_crash) else {
        return;
    };
    let kernel: Place = findings[position].place.clone();
    let explains = |finding: &&mut Finding| {
        let can_crash = finding.severity == Severity::Error
            || (finding.severity == Severity::Warning && CAUSES.contains(&finding.rule));
        !is_crash(finding) && can_crash && finding.mentions(&kernel)
    };
    if let Some(cause) = findings.iter_mut().find(explains) {
        cause
            .notes
            .push("the program crashed in this kernel".into());
        findings.remove(position);
    }
}
