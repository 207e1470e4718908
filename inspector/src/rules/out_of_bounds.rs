//! A section leaves its object or heap block, or has a negative size.

use super::wording::range;
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Clause, Event, Process, Step};
use crate::text::{bytes, counted};
use omplens_core::map::Flags;
use omplens_core::span::Span;
use omplens_core::table::Action;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "out-of-bounds",
    manual: include_str!("manual/out-of-bounds.md"),
    needs_deep: false,
    needs_history: false,
    new: || Box::<OutOfBounds>::default(),
};

#[derive(Default)]
struct OutOfBounds;

impl Check for OutOfBounds {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        // A region's end repeats its beginning's list, and may outlive the memory.
        let is_live =
            |clause: &Clause| step.site().kind != Construct::Exit || clause.has(Flags::FROM);
        for clause in step
            .clauses
            .iter()
            .filter(|clause| clause.entry().is_mapped() && clause.entry().dimensions.is_empty())
        {
            if clause.entry().size < 0 {
                negative(step, &clause, findings);
            } else if let Some((object, kind)) =
                bounds(process, &clause).filter(|(object, _)| !object.covers(clause.entry().span()))
                && is_live(&clause)
                && !is_region_end(process, step, &clause)
            {
                findings.report(Severity::Error, clause.on(step.device), || {
                    outside(&clause, object, kind)
                });
            }
        }
        if step.is_launch() && step.clauses.maps.iter().all(|map| map.entry.size >= 0) {
            for change in step
                .with(Action::Created)
                .filter(|change| change.clause.entry().is_inline_member())
            {
                findings.report(Severity::Error, change.clause.on(step.device), || {
                    stray_member(&change.clause)
                });
            }
        }
    }
}

/// The declared array or the heap block that a section must stay in.
fn bounds(process: &Process, clause: &Clause) -> Option<(Span, &'static str)> {
    let entry = clause.entry();
    if entry.size == 0 || clause.map().combined {
        return None;
    }
    let declared = clause.object().and_then(|object| {
        Some(Span::sized(
            object.start(entry)?,
            object.array.as_ref()?.size?,
        ))
    });
    // An implicit map of a struct may be larger than a block that was cut to fit its last member.
    let block = || {
        process
            .heap
            .overlapping(entry.span())
            .next()
            .filter(|_| !clause.has(Flags::IMPLICIT))
    };
    declared
        .map(|array| (array, "array"))
        .or_else(|| block().map(|(block, ())| (block, "heap block")))
}

/// Whether the same range was reported where it was mapped.
fn is_region_end(process: &Process, step: &Step, clause: &Clause) -> bool {
    let made_with_it = |slot| {
        process
            .origin(slot)
            .clause
            .parts()
            .iter()
            .any(|part| part.entry().span() == clause.entry().span())
    };
    step.site().kind == Construct::Exit
        && step
            .with(Action::Released)
            .any(|change| change.clause.index == clause.index && made_with_it(change.slot))
}

fn outside(clause: &Clause, object: Span, kind: &str) -> Finding {
    let span = clause.entry().span();
    let message = match span.begin < object.begin {
        true => format!(
            "`{}` starts {} before its {kind}",
            clause.text(),
            bytes(object.begin - span.begin)
        ),
        false => {
            format!(
                "`{}` runs {} past the end of its {kind}",
                clause.text(),
                bytes(span.end - object.end)
            )
        }
    };
    let (size, room) = (
        clause.object().map_or(1, |object| object.r#type.size),
        object.intersection(span).len(),
    );
    let help = match span.len() / size == room && size > 1 {
        true => format!(
            "a section's length counts elements, not bytes: it should be {}",
            room / size
        ),
        false => format!(
            "keep the section inside it: there is room for {} here",
            counted(room / size, if size > 1 { "element" } else { "byte" })
        ),
    };
    Finding::new(message, help).note(format!(
        "the directive names {}; the {kind} holds {}",
        range(clause, span),
        range(clause, object)
    ))
}

fn negative(step: &Step, clause: &Clause, findings: &mut Findings) {
    let members = clause.parts();
    if step.site().kind == Construct::Exit
        || (clause.map().combined && members.iter().any(|member| member.entry().size < 0))
    {
        return;
    }
    let size = counted(clause.entry().size, "byte");
    let blamed = members
        .iter()
        .max_by_key(|member| member.entry().begin)
        .unwrap_or(clause);
    findings.report(Severity::Error, blamed.on(step.device), || match clause.map().combined {
        true => whole_struct(
            clause,
            format!("the block for `{}` and its neighbours has a size of {size}", blamed.label()),
        )
        .note(
            "the code is valid: clang, up to 22 at least, orders an inherited member after the class's own",
        ),
        false => Finding::new(
            format!("`{}` has a size of {size}", clause.text()),
            "check the section's length; in C and C++ the second number is a length, not an end",
        ),
    });
}

fn stray_member(member: &Clause) -> Finding {
    let parent = member.list.get(member.map().parent.unwrap_or(member.index));
    whole_struct(
        &parent,
        format!(
            "`{}` lies outside its struct's device block, where the kernel looks for it",
            member.label()
        ),
    )
    .note(
        "the code is valid: clang, up to 22 at least, makes the block too small for nested members",
    )
}

fn whole_struct(combined: &Clause, message: String) -> Finding {
    Finding::new(
        message,
        format!(
            "map the whole struct, `map({}: {})`",
            combined.map_type(),
            combined.label()
        ),
    )
}
