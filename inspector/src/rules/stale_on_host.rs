//! The device changed bytes that were never copied to the host.

use super::wording::{first_datum, share};
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Clause, Event, PerMapping, Process};
use omplens_core::map::Flags;
use omplens_core::table::{Action, Slot};
use omplens_core::trace::{Construct, Difference, DifferenceKind, Record};

pub static RULE: Rule = Rule {
    name: "stale-on-host",
    manual: include_str!("manual/stale-on-host.md"),
    needs_deep: true,
    needs_history: true,
    new: || Box::<StaleOnHost>::default(),
};

#[derive(Default)]
struct StaleOnHost {
    mappings: PerMapping<State>,
}

#[derive(Default)]
struct State {
    /// The latest explicit `from` that copied nothing, unless a copy has followed.
    skipped: Option<Clause>,
    kernel: Option<Clause>,
}

impl Check for StaleOnHost {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) if process.header.deep => {
                for change in &step.changes {
                    let (clause, state) = (&change.clause, self.mappings.at(process, change.slot));
                    match change.action {
                        Action::Released
                            if clause.has(Flags::FROM) && !clause.has(Flags::IMPLICIT) =>
                        {
                            state.skipped = Some(clause.clone())
                        }
                        Action::CopiedOut => state.skipped = None,
                        Action::Removed => {
                            let lost = step
                                .evidence
                                .of_kind(DifferenceKind::DeviceNewer)
                                .find(|it| it.span.begin == change.span.begin);
                            lost.and_then(|lost| {
                                self.report(process, change.slot, Some(clause), lost, findings)
                            });
                        }
                        _ => {}
                    }
                    if step.is_launch() && change.action == Action::Found {
                        self.mappings.at(process, change.slot).kernel = Some(clause.clone());
                    }
                }
            }
            Event::Record(Record::Difference(lost)) if lost.kind == DifferenceKind::DeviceNewer => {
                process
                    .table
                    .find(lost.device, lost.span.begin)
                    .and_then(|slot| self.report(process, slot, None, lost, findings));
            }
            _ => {}
        }
    }
}

impl StaleOnHost {
    /// `remover` is absent for a mapping that outlives the program.
    fn report(
        &mut self,
        process: &Process,
        slot: Slot,
        remover: Option<&Clause>,
        lost: &Difference,
        findings: &mut Findings,
    ) -> Option<()> {
        // The runtime itself rewrites pointers on the device.
        let datum = first_datum(process, slot, None, &lost.runs, |_, leaf| {
            leaf.is_none_or(|leaf| !leaf.is_pointer)
        })?;
        let (state, origin) = (
            self.mappings.at(process, slot),
            &process.origin(slot).clause,
        );
        let skipped = state.skipped.as_ref().filter(|clause| {
            lost.runs
                .iter()
                .any(|run| clause.entry().span().overlaps(*run))
        });
        // Libraries map their scratch arguments `tofrom`, so only a plain `from` shows that a result was wanted.
        let is_wanted = skipped
            .is_some_and(|clause| clause.site().kind == Construct::Exit && !clause.has(Flags::TO));
        let ending = remover.unwrap_or(origin);
        let changed = |part: &Clause| {
            lost.runs
                .iter()
                .any(|run| part.entry().span().overlaps(*run))
        };
        let blamed = skipped
            .cloned()
            .or_else(|| ending.parts().into_iter().find(changed))
            .unwrap_or_else(|| ending.clone());
        findings.report(if is_wanted { Severity::Warning } else { Severity::Note }, blamed.on(lost.device), || {
            let name = blamed.text();
            let finding = match skipped {
                Some(_) => Finding::new(
                    format!("this `from` copied nothing, because `{}` stayed mapped, and its new values never reached the host", blamed.label()),
                    format!("use `map(always, from: {name})`, or add `#pragma omp target update from({name})`"),
                ),
                None => Finding::new(
                    format!("the device changed `{}`, and the change never reached the host", blamed.label()),
                    format!("unless it is scratch space, copy it back: `map(from: {name})` or `#pragma omp target update from({name})`"),
                ),
            };
            let mut finding = finding.note(format!("the device changed {}, starting in `{datum}`", share(lost.bytes, lost.span)));
            let others = [(Some(origin), "mapped it"), (state.kernel.as_ref(), "the last kernel to use it"), (remover, "removed it")];
            for (clause, role) in others {
                clause.filter(|it| it.site().place != blamed.site().place).inspect(|it| finding.relate(&it.site().place, role));
            }
            finding
        });
        Some(())
    }
}
