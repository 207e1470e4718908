//! A map partly overlaps an existing mapping.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::wording::{count_history, range, with_origin};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Change, Clause, Event, Process, Step, Topic};
use crate::analysis::severity::Severity;
use crate::text::counted;
use omplens_core::llvm::{Behaviour, Llvm};
use omplens_core::model::Action;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "extension",
    manual: include_str!("manual/extension.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Table],
    new: || Box::<Extension>::default(),
};

#[derive(Default)]
struct Extension;

#[derive(Clone, Copy, PartialEq)]
enum Consequence {
    Abort,
    Nothing,
}

impl Check for Extension {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for change in step.with(Action::Overlapped) {
            // A negative size is the cause of whatever follows it, and another rule's to report.
            if let Some(consequence) = consequence(step, &change.clause)
                && !step.has_negative_size()
            {
                findings.report(Severity::Error, change.clause.on(step.device), || {
                    describe(process, change, consequence)
                });
            }
        }
    }
}

fn consequence(step: &Step, clause: &Clause) -> Option<Consequence> {
    if step.aborted_at().is_some_and(|it| it.index == clause.index) {
        Some(Consequence::Abort)
    } else if !step.site().kind.enters()
        && !clause.entry().is_inline_member()
        && !is_only_a_bracket(step, clause)
    {
        Some(Consequence::Nothing)
    } else {
        None
    }
}

/// An update copies a struct's members one by one, whatever becomes of the entry that spans them.
fn is_only_a_bracket(step: &Step, clause: &Clause) -> bool {
    step.site().kind == Construct::Update && clause.map().combined
}

fn describe(process: &Process, change: &Change, consequence: Consequence) -> Finding {
    let clause = &change.clause;
    let earlier = change.mapping.origin();
    let outcome = match consequence {
        Consequence::Abort => "aborts",
        Consequence::Nothing => "silently does nothing",
    };
    let message = format!(
        "`{}` partly overlaps an existing mapping, so the runtime {outcome}",
        clause.label()
    );

    let asked = clause.entry().span();
    let mapped = earlier.entry().span();
    let finding = if !asked.overlaps(mapped) || mapped.covers(asked) {
        caused_by_padding(process.behaviour(), change, message)
    } else if is_own_struct(change) {
        caused_by_compiler(process.behaviour(), change, message)
    } else if clause.item().fortran && clause.map().combined && earlier.map().combined {
        other_components(clause, earlier, message)
    } else {
        let help = match consequence {
            Consequence::Abort => format!(
                "make the earlier directive map all of `{}`, or keep this one inside what it maps",
                clause.text()
            ),
            Consequence::Nothing => format!(
                "name no more than was mapped, `{}`, or map more",
                earlier.text()
            ),
        };
        Finding::new(message, help).note(both_ranges(clause, earlier))
    };

    let finding = with_origin(finding, earlier);
    if is_own_struct(change) {
        return finding;
    }
    finding.maybe_note(count_history(
        process,
        change.mapping.device,
        change.mapping.span,
    ))
}

fn caused_by_padding(behaviour: &Behaviour, change: &Change, message: String) -> Finding {
    let asked = change.clause.entry().span();
    let padding = if change.span == asked {
        let first_mapped = change.mapping.origin().entry().begin;
        first_mapped.wrapping_sub(change.mapping.span.begin)
    } else {
        asked.begin - change.span.begin
    };
    let help = format!(
        "use {} or later, or map the whole struct in both directives",
        Llvm::first_that(|it| !it.padding.widens_host_range())
    );
    Finding::new(message, help).note(format!(
        "the code is valid: {} pads a partly mapped struct by {} and books that as mapped too, \
         which causes the overlap",
        behaviour.llvm,
        counted(padding, "byte")
    ))
}

fn caused_by_compiler(behaviour: &Behaviour, change: &Change, message: String) -> Finding {
    let member = &change.clause;
    let whole = change.mapping.origin();
    let is_section = member.object().is_some_and(|object| object.is_section);
    let help = if is_section && !behaviour.sizes_trailing_sections {
        format!(
            "use {} or later, or map the whole member, `{}`",
            Llvm::first_that(|it| it.sizes_trailing_sections),
            member.label()
        )
    } else {
        format!(
            "map the whole struct, `map({}: {})`",
            whole.map_type(),
            whole.label()
        )
    };
    Finding::new(message, help)
        .note(both_ranges(member, whole))
        .note("the code is valid: the compiler made the struct's block too small for this member")
}

fn other_components(clause: &Clause, earlier: &Clause, message: String) -> Finding {
    let wanted = clause.listed_parts();
    let help = format!(
        "map `{wanted}` together in the earlier directive, or all of `{}`",
        clause.label()
    );
    Finding::new(message, help).note(format!(
        "this directive needs one block for `{wanted}`; the existing one holds only `{}`",
        earlier.listed_parts()
    ))
}

fn both_ranges(clause: &Clause, earlier: &Clause) -> String {
    let is_numbered = |it: &Clause| {
        it.entry().bounds.is_some() || (it.object().is_some() && it.entry().has_object_base())
    };
    let known = if is_numbered(earlier) && !is_numbered(clause) {
        earlier
    } else {
        clause
    };
    format!(
        "this directive names {}; mapped are {}",
        range(known, clause.entry().span()),
        range(known, earlier.entry().span())
    )
}

/// Whether the mapping is the block that this very construct made for the member's struct.
fn is_own_struct(change: &Change) -> bool {
    let member = &change.clause;
    change.mapping.comes_from_list_of(member)
        && member.map().parent == Some(change.mapping.origin().index)
        && member.entry().is_inline_member()
}
