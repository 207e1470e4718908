//! A map partly overlaps an existing mapping.

use super::wording::{count_history, range, with_origin};
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Change, Clause, Event, Process, Step};
use crate::text::counted;
use omplens_core::llvm::Llvm;
use omplens_core::table::Action;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "extension",
    manual: include_str!("manual/extension.md"),
    needs_deep: false,
    needs_history: true,
    new: || Box::<Extension>::default(),
};

#[derive(Default)]
struct Extension;

impl Check for Extension {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for change in step.with(Action::Overlapped) {
            let aborted = step
                .aborted_at()
                .is_some_and(|fatal| fatal.index == change.clause.index);
            let is_ignored = matches!(step.site().kind, Construct::Exit | Construct::Update)
                && !change.clause.entry().is_inline_member();
            // A negative size is the cause of whatever follows it, and another rule's to report.
            if (aborted || is_ignored) && step.clauses.maps.iter().all(|map| map.entry.size >= 0) {
                findings.report(Severity::Error, change.clause.on(step.device), || {
                    describe(process, step, change, aborted)
                });
            }
        }
    }
}

fn describe(process: &Process, step: &Step, change: &Change, aborted: bool) -> Finding {
    let (clause, mapping, earlier) = (
        &change.clause,
        &process.table[change.slot],
        &process.origin(change.slot).clause,
    );
    let (llvm, asked) = (process.table.llvm(), clause.entry().span());
    let outcome = if aborted {
        "aborts"
    } else {
        "silently does nothing"
    };
    let message = format!(
        "`{}` partly overlaps an existing mapping, so the runtime {outcome}",
        clause.label()
    );
    let known = if earlier.object().is_some() && clause.object().is_none() {
        earlier
    } else {
        clause
    };
    let ranges = format!(
        "this directive names {}; mapped are {}",
        range(known, asked),
        range(known, earlier.entry().span())
    );
    let finding = if !asked.overlaps(earlier.entry().span()) || earlier.entry().span().covers(asked)
    {
        let padding = if change.span != asked {
            asked.begin - change.span.begin
        } else {
            earlier.entry().begin.wrapping_sub(mapping.span.begin)
        };
        let help = format!(
            "use {} or later, or map the whole struct in both directives",
            Llvm::BETTER_PADDING
        );
        Finding::new(message, help).note(format!(
            "the code is valid: {llvm} pads a partly mapped struct by {} and books that as mapped too, which causes the overlap",
            counted(padding, "byte")
        ))
    } else if is_own_struct(clause, earlier) {
        let help = match clause.object().is_some_and(|object| object.is_section)
            && llvm < Llvm::WHOLE_SECTIONS
        {
            true => format!(
                "use {} or later, or map the whole member, `{}`",
                Llvm::WHOLE_SECTIONS,
                clause.label()
            ),
            false => format!(
                "map the whole struct, `map({}: {})`",
                earlier.map_type(),
                earlier.label()
            ),
        };
        Finding::new(message, help).note(ranges).note(
            "the code is valid: the compiler made the struct's block too small for this member",
        )
    } else if aborted {
        let help = format!(
            "make the earlier directive map all of `{}`, or keep this one inside what it maps",
            clause.text()
        );
        Finding::new(message, help).note(ranges)
    } else {
        Finding::new(
            message,
            format!(
                "name no more than was mapped, `{}`, or map more",
                earlier.text()
            ),
        )
        .note(ranges)
    };
    let history = count_history(process, step.device, mapping.span)
        .filter(|_| !is_own_struct(clause, earlier));
    with_origin(finding, earlier).maybe_note(history)
}

/// Whether the mapping is the block that this very construct made for the member's struct.
fn is_own_struct(member: &Clause, earlier: &Clause) -> bool {
    std::rc::Rc::ptr_eq(&member.list, &earlier.list)
        && member.map().parent == Some(earlier.index)
        && member.entry().is_inline_member()
}
