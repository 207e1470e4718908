//! A mapper gives more components than a map type can number, and the runtime stops copying.

use super::super::findings::Findings;
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Change, Step};
use crate::analysis::severity::Severity;
use crate::text::bytes;
use omplens_core::map::Flags;
use omplens_core::model::Action;
use rustc_hash::FxHashSet;

/// `MEMBER_OF` has 16 bits. Where it wraps, a member counts as a second reference to its array.
const MOST_COMPONENTS: usize = u16::MAX as usize;

/// Whether it has reported one.
pub fn check(step: &Step, findings: &mut Findings) -> bool {
    if step.clauses.maps.len() <= MOST_COMPONENTS {
        return false;
    }
    let copied: FxHashSet<usize> = step
        .with(Action::CopiedIn)
        .map(|it| it.clause.index)
        .collect();
    let is_skipped = |change: &&Change| {
        let clause = &change.clause;
        clause
            .map()
            .component
            .is_some_and(|number| number >= MOST_COMPONENTS)
            && clause.has(Flags::TO)
            && clause.entry().is_inline_member()
            && !copied.contains(&clause.index)
            && change.mapping.comes_from_list_of(clause)
    };
    let Some(first) = step.with(Action::Found).find(is_skipped) else {
        return false;
    };
    let array = first.mapping.origin();
    findings.report(Severity::Error, array.on(step.device), || describe(first));
    true
}

fn describe(first: &Change) -> Finding {
    let array = first.mapping.origin();
    let before = first.span.begin.saturating_sub(first.mapping.span.begin);
    Finding::new(
        format!(
            "`{}` is too long for its mapper, so the runtime copies only its first {}",
            array.label(),
            bytes(before)
        ),
        "map the array without the mapper, and then what each element points to in a loop of \
         `target enter data`",
    )
    .note(format!(
        "the code is valid: the runtime can number only {MOST_COMPONENTS} components of one item"
    ))
}
