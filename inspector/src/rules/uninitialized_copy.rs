//! Device bytes that were never initialised reach the host.

use super::wording::{Leaf, first_datum, share};
use super::{Check, Rule};
use crate::finding::{Finding, Findings, Severity};
use crate::replay::{Change, Event, Process, Step};
use omplens_core::span::Span;
use omplens_core::table::Action;
use omplens_core::trace::{Difference, DifferenceKind};

pub static RULE: Rule = Rule {
    name: "uninitialized-copy",
    manual: include_str!("manual/uninitialized-copy.md"),
    needs_deep: true,
    needs_history: true,
    new: || Box::<UninitializedCopy>::default(),
};

#[derive(Default)]
struct UninitializedCopy;

impl Check for UninitializedCopy {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for difference in &step.evidence.differences {
            let copy = step
                .with(Action::CopiedOut)
                .find(|copy| copy.span == difference.span);
            copy.and_then(|copy| judge(process, step, copy, difference, findings));
        }
    }
}

fn judge(
    process: &Process,
    step: &Step,
    copy: &Change,
    difference: &Difference,
    findings: &mut Findings,
) -> Option<()> {
    // A value can match the pattern by chance in a byte or two, and without a type a hole can in 15.
    let is_whole = difference.bytes == difference.span.len();
    let is_unwritten = |run: Span, leaf: Option<&Leaf>| match leaf {
        Some(leaf) => run.covers(leaf.span) && run.len() >= 4.min(difference.span.len().max(2)),
        None => run.len() >= 16 || (is_whole && run.len() >= 4),
    };
    let (clause, origin) = (&copy.clause, process.origin(copy.slot));
    let find = |runs: &[Span], counts: &dyn Fn(Span, Option<&Leaf>) -> bool| {
        first_datum(process, copy.slot, Some(clause), runs, counts)
    };
    // In a sum, every byte belongs to a number of that width; a mix of fields only looks like one.
    let sum_of = |width: u64| {
        let is_number = |at| {
            find(&[Span::sized(at, 1)], &|_, leaf| {
                leaf.is_some_and(|leaf| leaf.span.len() == width)
            })
            .is_some()
        };
        (copy.span.begin..copy.span.end)
            .take(64)
            .all(is_number)
            .then(String::new)
    };
    let (datum, is_derived) = match difference.kind {
        DifferenceKind::UnwrittenCopied => (find(&difference.runs, &is_unwritten)?, false),
        DifferenceKind::Derived32Copied => (sum_of(4)?, true),
        DifferenceKind::Derived64Copied => (sum_of(8)?, true),
        _ => return None,
    };
    let severity = if is_derived {
        Severity::Warning
    } else {
        Severity::Note
    };
    findings.report(severity, clause.on(step.device), || {
        let help = format!("map it with `tofrom`, so that the device starts from the host's values, or have the kernel set all of `{}`", clause.text());
        let finding = match is_derived {
            true => Finding::new(format!("`{}` comes back as a sum that started from uninitialised device memory", clause.label()), help),
            false => Finding::new(format!("device bytes of `{}` that nothing has written overwrite the host's", clause.label()), help)
                .note(format!("{} were never written, starting at `{datum}`", share(difference.bytes, difference.span))),
        };
        match origin.clause.site().place == step.site().place {
            true => finding,
            false => finding.also(origin.clause.site(), "allocated it without a copy"),
        }
    });
    Some(())
}
