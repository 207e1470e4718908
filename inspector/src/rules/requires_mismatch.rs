//! Modules disagree on `requires`, or a device cannot meet it.

use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity, Subject};
use crate::place::file_name;
use crate::replay::{Event, Process, Step};
use omplens_core::trace::{Record, Requires};

pub static RULE: Rule = Rule {
    name: "requires-mismatch",
    manual: include_str!("manual/requires-mismatch.md"),
    needs_deep: false,
    needs_history: false,
    new: || Box::<RequiresMismatch>::default(),
};

#[derive(Default)]
struct RequiresMismatch {
    /// The first module with each set of flags.
    registered: Vec<Requires>,
}

impl Check for RequiresMismatch {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Record(Record::Requires(new)) => {
                for known in &self.registered {
                    compare(process, known, new, findings);
                    compare(process, new, known, findings);
                }
                if self.registered.iter().all(|known| known.flags != new.flags) {
                    self.registered.push(new.clone());
                }
            }
            Event::Step(step) if process.requirements.shares_memory() => {
                self.check_device(process, step, findings)
            }
            _ => {}
        }
    }
}

impl RequiresMismatch {
    fn check_device(&self, process: &Process, step: &Step, findings: &mut Findings) {
        let device = step.device;
        let asker = self
            .registered
            .iter()
            .find(|known| known.flags.shares_memory());
        let Some(asker) = asker.filter(|_| {
            process
                .device(device)
                .is_some_and(|it| it.pageable == Some(false))
        }) else {
            return;
        };
        let (site, name) = (
            process.catalog.call_site(Some(asker.code)),
            "unified_shared_memory".into(),
        );
        let position = findings.report(Severity::Error, Subject { site: &site, name: Some(&name), device: Some(device) }, || {
            Finding::new(
                format!("{} requires unified shared memory, but device {device} cannot reach ordinary memory", module(process, asker)),
                "remove the directive or -fopenmp-force-usm and map the data, or run on a GPU with HMM or ATS",
            )
            .note("the runtime keeps the device and stops copying mapped data, so kernels get host addresses")
        });
        findings.found[position].relate(&step.site().place, "runs on that device");
    }
}

/// Reports each clause that `with` requires and `without` does not.
fn compare(process: &Process, with: &Requires, without: &Requires, findings: &mut Findings) {
    for clause in with.flags.without(without.flags).clauses() {
        let (site, name) = (process.catalog.call_site(Some(without.code)), clause.into());
        findings.report(Severity::Error, Subject { site: &site, name: Some(&name), device: None }, || {
            let (asker, other) = (module(process, with), module(process, without));
            let other = if with.code.module == without.code.module { "another file in it".into() } else { other };
            let outcome = match without.implied {
                true => "carries on, and applies it to both without a word",
                false => "aborts at start-up without naming either",
            };
            Finding::new(
                format!("{asker} requires `{clause}`, but {other} does not"),
                format!("put `#pragma omp requires {clause}` in every file that has a target construct, or in none"),
            )
            .note(format!("{} {outcome}", process.table.llvm()))
            .also(&process.catalog.call_site(Some(with.code)), "requires it")
        });
    }
}

fn module(process: &Process, requires: &Requires) -> String {
    format!(
        "`{}`",
        process
            .catalog
            .module(requires.code.module)
            .map_or("a module", |module| file_name(&module.path))
    )
}
