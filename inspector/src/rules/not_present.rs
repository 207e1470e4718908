//! A `present` map finds nothing.

use super::wording::{count_history, range};
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Clause, Event, Process, Step};
use omplens_core::map::Flags;
use omplens_core::span::Span;
use omplens_core::table::Action;

pub static RULE: Rule = Rule {
    name: "not-present",
    manual: include_str!("manual/not-present.md"),
    needs_deep: false,
    needs_history: true,
    new: || Box::<NotPresent>::default(),
};

#[derive(Default)]
struct NotPresent;

impl Check for NotPresent {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        let Some(fatal) = step
            .aborted_at()
            .filter(|fatal| step.missed.iter().any(|missed| missed.index == fatal.index))
        else {
            return;
        };
        // A struct's entry inherits `present` from the member that has it.
        let clause = fatal
            .members()
            .find(|member| member.has(Flags::PRESENT))
            .unwrap_or_else(|| fatal.clone());
        findings.report(Severity::Error, clause.on(step.device), || {
            describe(process, step, &clause)
        });
    }
}

fn describe(process: &Process, step: &Step, clause: &Clause) -> Finding {
    let (span, name) = (
        Span::sized(clause.entry().begin, clause.entry().span().len().max(1)),
        clause.text(),
    );
    let message = format!(
        "`{}` must be present but is not mapped on device {}, so the runtime aborts",
        clause.label(),
        step.device
    );
    let removal = process
        .history
        .overlapping(step.device, span)
        .find(|past| past.action == Action::Removed);
    let mut elsewhere = [step.device]
        .into_iter()
        .chain(process.devices())
        .flat_map(|device| process.table.overlapping(device, span));
    let finding = match (elsewhere.next(), removal) {
        (Some(slot), _) if process.table[slot].device == step.device => {
            Finding::new(message, format!("map all of `{name}` first")).also(
                process.origin(slot).clause.site(),
                format!("mapped only {}", range(clause, process.table[slot].span)),
            )
        }
        (_, Some(past)) if past.deletes => Finding::new(
            message,
            "use `release` there, which takes back only one reference",
        )
        .also(
            &past.site,
            format!("deleted {}, whatever its count", range(clause, past.span)),
        ),
        (_, Some(past)) => Finding::new(
            message,
            format!("keep it mapped until here, with `target enter data map(to: {name})`"),
        )
        .also(&past.site, format!("removed {}", range(clause, past.span))),
        (Some(slot), None) => {
            Finding::new(message, "give both directives the same `device` clause").also(
                process.origin(slot).clause.site(),
                format!("mapped it on device {}", process.table[slot].device),
            )
        }
        (None, None) => Finding::new(
            message,
            format!("map it first, with `target enter data map(to: {name})`"),
        )
        .note("no recent directive mapped it"),
    };
    finding
        .note(format!("this directive names {}", range(clause, span)))
        .maybe_note(count_history(process, step.device, span))
}
