//! Firstprivate items are not in the table: small ones share a buffer, and others get a block each.

use super::describe;
use crate::analysis::finding::Finding;
use crate::analysis::layout::Demand;
use crate::analysis::replay::{Clause, Known, Process, Step};
use crate::analysis::rules::findings::{Findings, Reported};
use crate::analysis::severity::Severity;
use crate::text::counted;
use omplens_core::llvm::Behaviour;
use omplens_core::map::Flags;

/// Gives the findings about items that are badly packed.
pub fn check(process: &Process, step: &Step, findings: &mut Findings) -> Vec<Reported> {
    let mut misplaced = Vec::new();
    if !step
        .clauses
        .maps
        .iter()
        .any(|it| it.entry.has(Flags::PRIVATE))
    {
        return misplaced;
    }
    let offsets = pack(process.behaviour(), step);
    let allocator = process.block_alignment(step.device);
    for clause in step.clauses.iter() {
        let offset = offsets[clause.index].unwrap_or(0);
        if clause.has(Flags::PRIVATE)
            && let Some(demand) = Demand::of(&clause)
            && let Some(severity) = demand.severity_at(offset as i64, allocator)
        {
            // These addresses cannot be observed, so only a tested runtime's are certain.
            let is_guess = severity == Severity::Error && process.is_untested();
            let level = severity.given(Known::seen_unless(is_guess));
            let doubt = is_guess.then(|| "this runtime may pack them differently".into());
            let reported = findings.report(level, clause.on(step.device), || match severity {
                Severity::Error => {
                    badly_packed(process.behaviour(), step, &clause, demand).maybe_note(doubt)
                }
                _ => describe::over_aligned(allocator, &clause, &clause, demand),
            });
            misplaced.extend((severity == Severity::Error).then_some(reported));
        }
    }
    misplaced
}

fn pack(behaviour: &Behaviour, step: &Step) -> Vec<Option<u64>> {
    let entries = step.clauses.maps.iter().map(|map| &map.entry);
    behaviour.padding.pack(entries)
}

fn badly_packed(behaviour: &Behaviour, step: &Step, clause: &Clause, demand: Demand) -> Finding {
    let offsets = pack(behaviour, step);
    let mut packed = Vec::new();
    for other in step.clauses.iter() {
        if let Some(offset) = offsets[other.index] {
            let size = counted(other.entry().size, "byte");
            packed.push(format!("`{}` ({size}) at +{offset}", other.label()));
        }
    }
    let offset = offsets[clause.index].unwrap_or(0);

    let message = format!(
        "{} lands {} into the buffer of firstprivate items",
        describe::needs(clause, demand),
        counted(offset, "byte")
    );
    let help = format!(
        "pass it with `map(to: {})` instead, which gives it a block of its own",
        clause.text()
    );
    Finding::new(message, help)
        .note(format!(
            "{} packs them without regard to their types: {}",
            behaviour.llvm,
            packed.join(", ")
        ))
        .note(describe::consequence(offset as i64))
        .maybe_note(describe::upgrade(|newer| {
            pack(newer, step)[clause.index].is_some_and(|offset| demand.is_met_by(offset))
        }))
}
