//! A `present` map finds nothing.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::wording::{count_history, range};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Event, Past, Process, Topic};
use crate::analysis::severity::Severity;
use omplens_core::map::Flags;
use omplens_core::model::Action;
use omplens_core::span::Span;

pub static RULE: Rule = Rule {
    name: "not-present",
    manual: include_str!("manual/not-present.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Table],
    new: || Box::<NotPresent>::default(),
};

#[derive(Default)]
struct NotPresent;

impl Check for NotPresent {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        let Some(fatal) = step.aborted_at() else {
            return;
        };
        if step.missed.iter().all(|missed| missed.index != fatal.index) {
            return;
        }
        // A struct's entry inherits `present` from the member that has it.
        let members = fatal.members();
        let clause = members
            .iter()
            .find(|member| member.has(Flags::PRESENT))
            .unwrap_or(fatal);
        findings.report(Severity::Error, clause.on(step.device), || {
            describe(process, step.device, clause)
        });
    }
}

fn describe(process: &Process, device: i64, clause: &Clause) -> Finding {
    let span = Span::sized(clause.entry().begin, clause.entry().span().len().max(1));
    let name = clause.text();
    let message = format!(
        "`{}` must be present but is not mapped on device {device}, so the runtime aborts",
        clause.label()
    );
    let removal = process
        .recent_counts
        .overlapping(device, span)
        .find(|past| past.action == Action::Removed);

    let finding = if process.model.shares_memory() && clause.entry().size == 0 {
        Finding::new(message, "remove `present` from this clause").note(
            "with unified shared memory a map allocates nothing, so an item of length 0 finds nothing",
        )
    } else if let Some(part) = process.overlapping(device, span).next() {
        Finding::new(message, format!("map all of `{name}` first")).also(
            part.site(),
            format!("mapped only {}", range(clause, part.span)),
        )
    } else if let Some(removal) = removal {
        after_removal(message, clause, removal)
    } else if let Some(elsewhere) = process.overlapping_on_any_device(span).next() {
        Finding::new(message, "give both directives the same `device` clause").also(
            elsewhere.site(),
            format!("mapped it on device {}", elsewhere.device),
        )
    } else {
        let help = format!("map it first, with `target enter data map(to: {name})`");
        Finding::new(message, help).note("no recent directive mapped it")
    };
    let named = format!("this directive names {}", range(clause, span));
    finding
        .maybe_note((!clause.item().is_pointer).then_some(named))
        .maybe_note(count_history(process, device, span))
}

fn after_removal(message: String, clause: &Clause, removal: &Past) -> Finding {
    let removed = range(clause, removal.span);
    if removal.deletes {
        let help = "use `release` there, which takes back only one reference";
        Finding::new(message, help).also(
            &removal.site,
            format!("deleted {removed}, whatever its count"),
        )
    } else {
        let help = format!(
            "keep it mapped until here, with `target enter data map(to: {})`",
            clause.text()
        );
        Finding::new(message, help).also(&removal.site, format!("removed {removed}"))
    }
}
