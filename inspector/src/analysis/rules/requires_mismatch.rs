//! Modules disagree on `requires`, or a device cannot meet it.

use super::findings::{Findings, Subject};
use super::rule::{Check, Needs, Rule};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Event, Process, Step};
use crate::analysis::severity::Severity;
use crate::input::place::file_name;
use omplens_core::requires::{Disagreement, Registration, Requirements};
use omplens_core::trace::{Record, Requires};

pub static RULE: Rule = Rule {
    name: "requires-mismatch",
    manual: include_str!("manual/requires-mismatch.md"),
    needs: Needs::Calls,
    rests_on: &[],
    new: || Box::<RequiresMismatch>::default(),
};

#[derive(Default)]
struct RequiresMismatch {
    /// The first module with each set of flags.
    registered: Vec<Registration<Requires>>,
}

impl Check for RequiresMismatch {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Record(Record::Requires(requires)) => self.register(process, requires, findings),
            Event::Step(step) if process.model.shares_memory() => {
                self.check_device(process, step, findings)
            }
            _ => {}
        }
    }
}

impl RequiresMismatch {
    fn register(&mut self, process: &Process, requires: &Requires, findings: &mut Findings) {
        let new = Registration {
            module: requires.clone(),
            flags: requires.flags,
        };
        for disagreement in new.disagreements(&self.registered) {
            let subject = Subject {
                site: &process.catalog.call_site(Some(disagreement.lacking.code)),
                name: &disagreement.clause.into(),
                device: None,
            };
            findings.report(Severity::Error, subject, || {
                disagree(process, &disagreement)
            });
        }
        if self.registered.iter().all(|known| known.flags != new.flags) {
            self.registered.push(new);
        }
    }

    fn check_device(&self, process: &Process, step: &Step, findings: &mut Findings) {
        let device = step.device;
        let pageable = process.device(device).and_then(|it| it.pageable);
        if pageable != Some(false) {
            return;
        }
        let asks = |it: &&Registration<_>| it.flags.has(Requirements::UNIFIED_SHARED_MEMORY);
        let Some(asker) = self.registered.iter().find(asks) else {
            return;
        };
        let subject = Subject {
            site: &process.catalog.call_site(Some(asker.module.code)),
            name: &"unified_shared_memory".into(),
            device: Some(device),
        };
        let reported = findings.report(Severity::Error, subject, || {
            unmet(process, &asker.module, device)
        });
        findings[reported].relate(&step.site().place, "runs on that device");
    }
}

fn unmet(process: &Process, asker: &Requires, device: i64) -> Finding {
    let message = format!(
        "{} requires unified shared memory, but device {device} cannot reach ordinary memory",
        module(process, asker)
    );
    let help = "remove the directive or -fopenmp-force-usm and map the data, or run on a GPU with \
                HMM or ATS";
    Finding::new(message, help).note(
        "the runtime keeps the device and stops copying mapped data, so kernels get host addresses",
    )
}

fn disagree(process: &Process, disagreement: &Disagreement<Requires>) -> Finding {
    let Disagreement {
        clause,
        requiring,
        lacking,
    } = disagreement;
    let asker = module(process, requiring);
    let other = if requiring.code.module == lacking.code.module {
        "another file in it".into()
    } else {
        module(process, lacking)
    };
    let outcome = if lacking.implied {
        "carries on, and applies it to both without a word"
    } else {
        "aborts at start-up without naming either"
    };
    let message = format!("{asker} requires `{clause}`, but {other} does not");
    let help = format!(
        "put `#pragma omp requires {clause}` in every file that has a target construct, or in none"
    );
    Finding::new(message, help)
        .note(format!("{} {outcome}", process.behaviour().llvm))
        .also(
            &process.catalog.call_site(Some(requiring.code)),
            "requires it",
        )
}

fn module(process: &Process, requires: &Requires) -> String {
    let module = process.catalog.module(requires.code.module);
    format!("`{}`", module.map_or("a module", |it| file_name(&it.path)))
}
