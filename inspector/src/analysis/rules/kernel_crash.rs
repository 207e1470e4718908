//! The process died of a fault inside a construct.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Copies;
use crate::analysis::replay::{Clause, Clauses, CodeSource, Event, Known, Process, Step, Topic};
use crate::analysis::severity::Severity;
use crate::input::place::Place;
use crate::text::bytes;
use nix::sys::signal::Signal;
use omplens_core::map::Flags;
use omplens_core::model::Action;
use omplens_core::trace::{Cause, Crash, DeviceFault, Record};
use std::rc::Rc;

pub static RULE: Rule = Rule {
    name: "kernel-crash",
    manual: include_str!("manual/kernel-crash.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Device],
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
const ITEMS_SHOWN: usize = 8;
const DEFERRED_KEPT: usize = 4;
const ON_HOST_PLUGIN: &str = "build it for the host plugin with the options that `omplens flags` \
                              prints, and run it with --sanitize";

#[derive(Default)]
struct KernelCrash {
    /// Until a construct has been blamed for it.
    crash: Option<Crash>,
    /// One that the runtime met outside any construct.
    late_fault: Option<DeviceFault>,
    /// The latest `nowait` launches of different kernels, oldest first. A GPU runs them later.
    deferred: Vec<Launch>,
    /// What follows a fault is only its consequence.
    is_reported: bool,
}

#[derive(Clone)]
struct Launch {
    clauses: Rc<Clauses>,
    device: i64,
}

impl Check for KernelCrash {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            _ if self.is_reported => {}
            Event::Record(Record::Crash(crash)) => self.crash = Some(*crash),
            Event::Record(Record::DeviceFault(fault)) => self.late_fault = Some(fault.clone()),
            Event::Step(step) => self.check_step(process, step, findings),
            Event::Finished if !process.exited => {
                if let Some(fault) = self.late_fault.take()
                    && let Some(launch) = self.deferred.pop()
                {
                    self.report_on_gpu(&launch, &fault, findings);
                }
            }
            _ => {}
        }
    }
}

impl KernelCrash {
    fn check_step(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        let own = || Launch {
            clauses: step.clauses.clone(),
            device: step.device,
        };
        if let Some(fault) = &step.device_fault {
            let earlier = self.deferred.pop_if(|_| !step.is_launch());
            self.report_on_gpu(&earlier.unwrap_or_else(own), fault, findings);
        } else if step.took.is_none() && !process.exited {
            if let Some(crash) = self.crash.take_if(|it| is_to_blame(process, step, it)) {
                self.is_reported = true;
                report_signal(process, step, &crash, findings);
            }
        } else if step.is_launch() && step.site().nowait {
            let id = step.site().id;
            self.deferred.retain(|it| it.clauses.site.id != id);
            if self.deferred.len() == DEFERRED_KEPT {
                self.deferred.remove(0);
            }
            self.deferred.push(own());
        }
    }

    fn report_on_gpu(&mut self, launch: &Launch, fault: &DeviceFault, findings: &mut Findings) {
        self.is_reported = true;
        let site = &launch.clauses.site;
        let place = match site.directive() {
            "kernel" => "in this kernel".into(),
            other => format!("in a kernel before this {other}"),
        };
        let message = format!(
            "the GPU stopped with `{}` (CUDA error {}) {place}",
            fault.text, fault.status
        );
        let mut finding = Finding::new(message, ON_HOST_PLUGIN).maybe_note(mapped(&launch.clauses));
        for other in &self.deferred {
            if other.clauses.site.id != site.id {
                let doubt = "this `nowait` kernel may have been running too";
                finding = finding.also(&other.clauses.site, doubt);
            }
        }
        let name = "kernel".into();
        let subject = super::findings::Subject {
            site,
            name: &name,
            device: Some(launch.device),
        };
        findings.report(Severity::Error, subject, || finding);
    }
}

fn is_to_blame(process: &Process, step: &Step, crash: &Crash) -> bool {
    let is_its_thread = step.thread == crash.thread;
    match crash.cause {
        Cause::Kernel => {
            step.is_launch() && (is_its_thread || !process.was_in_flight(crash.thread))
        }
        // Another vendor's runtime aborts on a thread of its own when a kernel faults.
        Cause::Host => is_its_thread || (is_abort(crash) && process.is_foreign(step.device)),
        Cause::Unknown => process.offloads_to(step.device),
        Cause::Sent => false,
    }
}

fn is_abort(crash: &Crash) -> bool {
    crash.signal == Signal::SIGABRT as i32
}

fn report_signal(process: &Process, step: &Step, crash: &Crash, findings: &mut Findings) {
    let signal = Signal::try_from(crash.signal).map_or("a fault", Signal::as_str);
    if let Some(item) = copied_item(step, crash) {
        findings.report(Severity::Error, item.on(step.device), || {
            bad_copy(step, &item, signal)
        });
        return;
    }

    let help = if is_abort(crash) && crash.cause != Cause::Kernel {
        "the runtime's own message on standard error says why; a device may have run out of memory"
    } else if !step.is_launch() {
        "check that the host memory which it names is still there"
    } else if process.ledger.accesses_on(step.device) == Known::Seen {
        "look at that line in a debugger, and at the pointers and divisors that it uses"
    } else if process.is_host_plugin(step.device) {
        "run it with --sanitize, which checks each access before it happens"
    } else {
        ON_HOST_PLUGIN
    };
    let directive = step.site().directive();
    let message = format!("the program died of {signal} inside this {directive}");
    let mut finding = Finding::new(message, help);
    if crash.address.is_some_and(|address| address < NEAR_NULL) {
        finding = finding.note("it followed a null pointer");
    }
    finding = finding.maybe_note(mapped(&step.clauses));

    let name = directive.into();
    let reported = findings.report(Severity::Error, step.about(&name), || finding);
    if let Some(code) = crash.code {
        let source = CodeSource::new(&process.catalog, Some(step.site()), &[code]);
        findings[reported].relate(&source.place, "it died here");
    }
}

/// The item in whose copy the runtime met the fault.
fn copied_item(step: &Step, crash: &Crash) -> Option<Clause> {
    if crash.cause == Cause::Kernel || is_abort(crash) {
        return None;
    }
    let Some(address) = crash.address else {
        return step
            .read_only
            .iter()
            .find(|it| is_fetched(step, it))
            .cloned();
    };
    let mut clauses = step.clauses.iter();
    clauses.find(|it| {
        it.entry().is_mapped() && !it.map().combined && it.entry().span().contains(address)
    })
}

/// A launch that never returned has not been played to its end.
fn is_fetched(step: &Step, clause: &Clause) -> bool {
    let does = |action| {
        step.with(action)
            .any(|it| it.span.overlaps(clause.entry().span()))
    };
    does(Action::CopiedOut) || does(Action::Created) || clause.has(Flags::ALWAYS)
}

fn bad_copy(step: &Step, item: &Clause, signal: &str) -> Finding {
    let name = item.label();
    if step.read_only.iter().all(|it| it.index != item.index) {
        return Finding::new(
            format!("the program died of {signal} while the runtime copied `{name}`"),
            format!(
                "check that all of `{}` is there on the host, and that it is writable if it is \
                 copied back",
                item.text()
            ),
        );
    }

    let copies = Copies {
        from: false,
        ..item.copies()
    };
    let help = match step.site().directive() {
        "update" => format!("leave `{name}` out of this update"),
        _ => format!("it cannot change, so write `{}`", item.remapped(copies)),
    };
    let message =
        format!("`{name}` is read-only, and its copy back to the host killed the program");
    let implied = "no clause lists it, so it is mapped `tofrom`";
    Finding::new(message, help).maybe_note(item.has(Flags::IMPLICIT).then(|| implied.into()))
}

fn mapped(clauses: &Rc<Clauses>) -> Option<String> {
    let mut items = Vec::new();
    for clause in clauses.iter() {
        let entry = clause.entry();
        if entry.is_mapped() && !clause.map().combined && !clause.item().is_pointer {
            items.push(match entry.span().len() {
                0 => format!("the pointer `{}`", clause.label()),
                size => format!(
                    "`{}` ({}, {})",
                    clause.text(),
                    clause.map_type(),
                    bytes(size)
                ),
            });
        }
    }
    if items.len() > ITEMS_SHOWN {
        let more = items.len() - ITEMS_SHOWN;
        items.truncate(ITEMS_SHOWN);
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| format!("it maps {}", items.join(", ")))
}

/// Drops a crash if another finding is about the same construct, and can explain it.
pub fn drop_explained(findings: &mut Vec<Finding>) {
    let is_crash = |finding: &Finding| finding.rule == RULE.name;
    let Some(position) = findings.iter().position(is_crash) else {
        return;
    };
    let construct: Place = findings[position].place.clone();
    let what_happened = findings[position].message.clone();
    let explains = |finding: &&mut Finding| {
        let can_crash = finding.severity == Severity::Error
            || (finding.severity == Severity::Warning && CAUSES.contains(&finding.rule));
        !is_crash(finding) && can_crash && finding.mentions(&construct)
    };
    if let Some(cause) = findings.iter_mut().find(explains) {
        cause.relate(&construct, &what_happened);
        findings.remove(position);
    }
}
