//! Device bytes that were never initialised reach the host.

use super::content::{Content, Leaf, content_at, first_datum};
use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::wording::share;
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::replay::{Change, Event, Process};
use omplens_core::model::Action;
use omplens_core::span::Span;
use omplens_core::trace::{Difference, DifferenceKind};

pub static RULE: Rule = Rule {
    name: "uninitialized-copy",
    manual: include_str!("manual/uninitialized-copy.md"),
    needs: Needs::Deep,
    needs_history: true,
    needs_device: true,
    new: || Box::<UninitializedCopy>::default(),
};

/// A value can match the fill pattern by chance in fewer bytes.
const SHORTEST_RUN: u64 = 4;
/// For a copy that is itself shorter than that.
const SHORTEST_TINY_RUN: u64 = 2;
/// Without a type, a shorter run may be a hole.
const SHORTEST_UNTYPED_RUN: u64 = 16;
/// How much of a sum is checked to consist of numbers.
const BYTES_SAMPLED: usize = 64;

#[derive(Default)]
struct UninitializedCopy;

impl Check for UninitializedCopy {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        // There `uninitialized-read` reports a sum, and need not guess from its value.
        let is_checked = process.is_checked(step.device);
        for copy in step.with(Action::CopiedOut) {
            for difference in &copy.differences {
                match difference.kind {
                    DifferenceKind::UnwrittenCopied => check_unwritten(copy, difference, findings),
                    _ if is_checked => {}
                    DifferenceKind::Derived32Copied => check_sum(copy, size_of::<u32>(), findings),
                    DifferenceKind::Derived64Copied => check_sum(copy, size_of::<u64>(), findings),
                    _ => {}
                }
            }
        }
    }
}

fn check_unwritten(copy: &Change, difference: &Difference, findings: &mut Findings) {
    let size = difference.span.len();
    let is_unwritten = |run: Span, leaf: Option<&Leaf>| match leaf {
        Some(leaf) => {
            run.covers(leaf.span) && run.len() >= size.clamp(SHORTEST_TINY_RUN, SHORTEST_RUN)
        }
        None if difference.bytes == size => run.len() >= SHORTEST_RUN,
        None => run.len() >= SHORTEST_UNTYPED_RUN,
    };
    let clause = &copy.clause;
    let Some(datum) = first_datum(&copy.mapping, Some(clause), &difference.runs, is_unwritten)
    else {
        return;
    };
    findings.report(Severity::Note, clause.on(copy.mapping.device), || {
        let message = format!(
            "device bytes of `{}` that nothing has written overwrite the host's",
            clause.label()
        );
        let unwritten = share(difference.bytes, difference.span);
        describe(copy, message).note(format!(
            "{unwritten} were never written, starting at `{datum}`"
        ))
    });
}

/// In a sum, every byte belongs to a number of that width; a mix of fields only looks like one.
fn check_sum(copy: &Change, width: usize, findings: &mut Findings) {
    let clause = &copy.clause;
    let is_number = |address| match content_at(&copy.mapping, Some(clause), address) {
        Content::Leaf(leaf) => leaf.span.len() == width as u64,
        Content::Hole | Content::Unknown => false,
    };
    let mut sample = (copy.span.begin..copy.span.end).take(BYTES_SAMPLED);
    if !sample.all(is_number) {
        return;
    }
    findings.report(Severity::Warning, clause.on(copy.mapping.device), || {
        let message = format!(
            "`{}` comes back as a sum that started from uninitialised device memory",
            clause.label()
        );
        describe(copy, message)
    });
}

fn describe(copy: &Change, message: String) -> Finding {
    let help = format!(
        "map it with `tofrom`, so that the device starts from the host's values, or have the \
         kernel set all of `{}`",
        copy.clause.text()
    );
    let finding = Finding::new(message, help);
    let origin = copy.mapping.origin.site();
    if origin.place == copy.clause.site().place {
        return finding;
    }
    finding.also(origin, "allocated it without a copy")
}
