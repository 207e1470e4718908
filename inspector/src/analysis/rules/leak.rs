//! A mapping outlives the program.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::wording::count_history;
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Event, Known, Mapping, Process, Topic};
use crate::analysis::severity::Severity;
use crate::text::bytes;
use omplens_core::llvm::Llvm;
use omplens_core::map::Flags;
use std::collections::{BTreeMap, BTreeSet};

pub static RULE: Rule = Rule {
    name: "leak",
    manual: include_str!("manual/leak.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Table],
    new: || Box::<Leak>::default(),
};

/// A leak grows if it gained mappings between this many different kernels, up to the run's last
/// quarter.
const GROWTH_STEPS: usize = 8;

#[derive(Default)]
struct Leak;

#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Source<'a> {
    site: usize,
    label: &'a str,
    device: i64,
}

impl Check for Leak {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        if !matches!(event, Event::Finished) || !process.exited || findings.basis != Known::Seen {
            return;
        }
        let mut by_source: BTreeMap<Source, Vec<&Mapping>> = BTreeMap::new();
        for mapping in process.live() {
            if mapping.is_permanent() || mapping.is_pointer() || is_single_struct(process, mapping)
            {
                continue;
            }
            let source = Source {
                site: mapping.site().id,
                label: mapping.label(),
                device: mapping.device,
            };
            by_source.entry(source).or_default().push(mapping);
        }
        for left in by_source.into_values() {
            let severity = if grows(process, &left) {
                Severity::Warning
            } else {
                Severity::Note
            };
            // A negative size is the cause of whatever follows it.
            if left[0].origin().list.has_negative_size() {
                continue;
            }
            for mapping in &left {
                findings.report(severity, mapping.subject(), || describe(process, &left));
            }
        }
    }
}

/// A single struct behind a mapper stays in every program that has one, and costs next to nothing.
fn is_single_struct(process: &Process, mapping: &Mapping) -> bool {
    process.is_kept_by_runtime(mapping) && !mapping.was_made_with(Flags::IMPLICIT)
}

fn grows(process: &Process, left: &[&Mapping]) -> bool {
    let moments: BTreeSet<u64> = left.iter().map(|it| it.launches_before).collect();
    let last_quarter = process.launches(left[0].device) / 4 * 3;
    moments.len() >= GROWTH_STEPS && moments.last().is_some_and(|last| *last >= last_quarter)
}

fn describe(process: &Process, left: &[&Mapping]) -> Finding {
    let first = left[0];
    let label = first.label();
    let text = first.origin().text();
    let omp = first.site().sentinel();
    let sizes = left.iter().map(|mapping| mapping.span.len());
    let total = bytes(sizes.fold(0, u64::saturating_add));
    let message = match left.len() {
        1 => format!(
            "`{label}` ({total}) is still mapped at exit, with a count of {}",
            process.model.count(first.id)
        ),
        count if grows(process, left) => {
            format!("mappings of `{label}` keep piling up: {count}, with {total}, are left at exit")
        }
        count => format!("{count} mappings of `{label}`, with {total}, are left at exit"),
    };
    let finding = if process.is_kept_by_runtime(first) {
        let help = format!("add `{omp} target exit data map(delete: {text})` after its last use");
        Finding::new(message, help).note(format!(
            "the code is valid: before {}, the runtime never releases what it maps through a \
             mapper",
            Llvm::first_that(|it| !it.spares_first_component)
        ))
    } else {
        let help = format!("give each entry a `{omp} target exit data map(release: {text})`");
        Finding::new(message, help)
    };
    finding.maybe_note(count_history(process, first.device, first.span))
}
