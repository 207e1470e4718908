//! A section leaves its object or heap block, or has a negative size.

use super::findings::Findings;
use super::kernel;
use super::rule::{Check, Needs, Rule};
use super::wording::{missing_colon, range};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Event, Process, Step};
use crate::analysis::severity::Severity;
use crate::text::{bytes, counted};
use omplens_core::map::Flags;
use omplens_core::model::Action;
use omplens_core::span::Span;
use omplens_core::trace::Construct;

pub static RULE: Rule = Rule {
    name: "out-of-bounds",
    manual: include_str!("manual/out-of-bounds.md"),
    needs: Needs::Calls,
    rests_on: &[],
    new: || Box::<OutOfBounds>::default(),
};

#[derive(Default)]
struct OutOfBounds;

/// The declared array or the heap block that a section must stay in.
struct Bounds {
    span: Span,
    kind: &'static str,
}

impl Check for OutOfBounds {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        kernel::overrun::check(process, step, findings);
        for clause in step.clauses.iter() {
            let entry = clause.entry();
            if !entry.is_mapped() {
                continue;
            }
            let span = entry.extent(process.behaviour().striding);
            if entry.size < 0 {
                check_negative(step, &clause, findings);
            } else if let Some(bounds) = bounds(process, &clause, span)
                && !bounds.span.covers(span)
                && !is_region_end(step, &clause)
            {
                findings.report(Severity::Error, clause.on(step.device), || {
                    outside(&clause, span, &bounds)
                });
            }
        }
        // After an abort, no kernel looks for anything.
        if step.is_launch() && !step.has_negative_size() && step.aborted_at().is_none() {
            for change in step.with(Action::Created) {
                let clause = &change.clause;
                if clause.entry().is_inline_member() {
                    findings.report(Severity::Error, clause.on(step.device), || {
                        stray_member(clause)
                    });
                }
            }
        }
    }
}

fn bounds(process: &Process, clause: &Clause, named: Span) -> Option<Bounds> {
    if named.is_empty() || clause.map().combined || clause.item().is_pointer {
        return None;
    }
    if let Some(span) = declared_array(clause) {
        return Some(Bounds {
            span,
            kind: "array",
        });
    }
    // An implicit map of a struct may be larger than a block that was cut to fit its last member.
    if clause.has(Flags::IMPLICIT) {
        return None;
    }
    let block = process.heap.overlapping(named).next()?;
    Some(Bounds {
        span: block.span,
        kind: "heap block",
    })
}

fn declared_array(clause: &Clause) -> Option<Span> {
    if let Some(bounds) = &clause.entry().bounds {
        return Some(bounds.span());
    }
    let object = clause.object()?;
    let size = object.array.as_ref()?.size?;
    Some(Span::sized(object.start(clause.entry())?, size))
}

/// A region's end repeats its beginning's list, which was reported there, and may outlive the
/// memory.
fn is_region_end(step: &Step, clause: &Clause) -> bool {
    if step.site().kind != Construct::Exit {
        return false;
    }
    if !clause.has(Flags::FROM) {
        return true;
    }
    let span = clause.entry().span();
    step.with(Action::Released)
        .filter(|change| change.clause.index == clause.index)
        .flat_map(|change| change.mapping.origin().parts())
        .any(|part| part.entry().span() == span)
}

fn outside(clause: &Clause, span: Span, bounds: &Bounds) -> Finding {
    let text = clause.text();
    let kind = bounds.kind;
    let message = if span.begin < bounds.span.begin {
        let distance = bytes(bounds.span.begin - span.begin);
        format!("`{text}` starts {distance} before its {kind}")
    } else {
        let distance = bytes(span.end - bounds.span.end);
        format!("`{text}` runs {distance} past the end of its {kind}")
    };

    let size = clause.object().map_or(1, |object| object.r#type.size);
    let room = bounds.span.intersection(span).len();
    let is_plain_c = clause.entry().dimensions.is_empty() && !clause.item().fortran;
    let is_just_behind = span.begin == bounds.span.end;
    let help = if is_just_behind && let Some(help) = missing_colon(clause) {
        help
    } else if is_plain_c && size > 1 && span.len() / size == room {
        format!(
            "a section's length counts elements, not bytes: it should be {}",
            room / size
        )
    } else {
        let unit = if size > 1 { "element" } else { "byte" };
        format!(
            "keep the section inside it: there is room for {} here",
            counted(room / size, unit)
        )
    };
    Finding::new(message, help).note(format!(
        "the directive names {}; the {kind} holds {}",
        range(clause, span),
        range(clause, bounds.span)
    ))
}

fn check_negative(step: &Step, clause: &Clause, findings: &mut Findings) {
    let members = clause.members();
    let is_members_fault = members.iter().any(|member| member.entry().size < 0);
    if step.site().kind == Construct::Exit || is_members_fault {
        return;
    }
    let last = members.iter().max_by_key(|member| member.entry().begin);
    let blamed = last.unwrap_or(clause);
    findings.report(Severity::Error, blamed.on(step.device), || {
        negative(clause, blamed)
    });
}

fn negative(clause: &Clause, blamed: &Clause) -> Finding {
    let size = counted(clause.entry().size, "byte");
    if !clause.map().combined {
        let help = if clause.item().fortran {
            "check the section's bounds; the upper one is below the lower"
        } else {
            "check the section's length; in C and C++ the second number is a length, not an end"
        };
        return Finding::new(format!("`{}` has a size of {size}", clause.text()), help);
    }
    let message = format!(
        "the block for `{}` and its neighbours has a size of {size}",
        blamed.label()
    );
    let cause = if clause.item().fortran {
        "the code is valid: flang computed that size"
    } else {
        "the code is valid: clang, up to 23 at least, orders an inherited member after the class's \
         own"
    };
    whole_struct(clause, message).note(cause)
}

fn stray_member(member: &Clause) -> Finding {
    let parent = member.list.get(member.map().parent.unwrap_or(member.index));
    let message = format!(
        "`{}` lies outside its struct's device block, where the kernel looks for it",
        member.label()
    );
    let cause = if parent.entry().span().covers(member.entry().span()) {
        "an earlier directive mapped only other members of it"
    } else if member.item().fortran {
        "the code is valid: flang made the block too small for it"
    } else {
        "the code is valid: clang, up to 23 at least, makes the block too small for nested members"
    };
    whole_struct(&parent, message).note(cause)
}

fn whole_struct(combined: &Clause, message: String) -> Finding {
    let help = format!(
        "map the whole struct, `map({}: {})`",
        combined.map_type(),
        combined.label()
    );
    Finding::new(message, help)
}
