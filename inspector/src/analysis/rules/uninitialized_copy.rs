//! Device bytes that were never initialised reach the host.

use super::content::{content_at, first_datum, name_at};
use super::findings::Findings;
use super::host;
use super::leaf::{Content, Leaf};
use super::rule::{Check, Needs, Rule};
use super::wording::share;
use crate::analysis::finding::{Finding, Likelihood};
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{
    Change, Clause, Event, HostTouch, Known, Mapping, PassedOn, Process, Step, Topic,
};
use crate::analysis::severity::Severity;
use omplens_core::model::{Action, PerMapping};
use omplens_core::span::Span;
use omplens_core::trace::{Difference, DifferenceKind, HostFault};
use std::collections::BTreeMap;

pub static RULE: Rule = Rule {
    name: "uninitialized-copy",
    manual: include_str!("manual/uninitialized-copy.md"),
    needs: Needs::Deep,
    rests_on: &[Topic::Table, Topic::Device, Topic::Bytes],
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
struct UninitializedCopy {
    /// The mappings that have had a copy in either direction.
    copied: PerMapping<()>,
    sums: BTreeMap<Source, Tally>,
    passed_on: PerMapping<PassedOn>,
}

#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Source {
    site: usize,
    listed_at: usize,
    device: i64,
}

/// A stored value can look like a sum by chance, but hardly in most runs of its clause.
#[derive(Default)]
struct Tally {
    others: u64,
    sums: u64,
    first: Option<(Clause, Finding)>,
}

impl Check for UninitializedCopy {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) => {
                for it in &step.passed_on {
                    self.passed_on.insert(it.to, it.clone());
                }
                for copy in step.copies().filter(|it| !it.is_pointer()) {
                    self.follow(process, step, copy, findings);
                }
            }
            Event::HostTouch(touch) if touch.seen.fault == HostFault::Unset => {
                let passed_on = touch
                    .mapping
                    .as_ref()
                    .and_then(|it| self.passed_on.get(it.id));
                let passed_on = passed_on.filter(|it| it.span.contains(touch.seen.span.begin));
                check_read(process, touch, passed_on, findings)
            }
            Event::Finished => self.report_sums(findings),
            _ => {}
        }
    }
}

impl UninitializedCopy {
    fn follow(&mut self, process: &Process, step: &Step, copy: &Change, findings: &mut Findings) {
        let is_first = self.copied.get(copy.mapping.id).is_none();
        self.copied.insert(copy.mapping.id, ());
        // Where the host's reads were seen, they tell whether it uses such bytes. They miss those that a
        // kernel has only passed on.
        let are_reads_seen = process.ledger.host_accesses_to(&copy.mapping) == Known::Seen;
        if let Some(difference) = copy.difference(DifferenceKind::UnwrittenCopied)
            && (!are_reads_seen || is_stored_by_kernel(step, copy))
        {
            check_unwritten(step, copy, difference, findings);
        }
        if copy.action != Action::CopiedOut {
            return;
        }
        let source = Source {
            site: step.site().id,
            listed_at: copy.clause.map().listed_at,
            device: step.device,
        };
        let tally = self.sums.entry(source).or_default();
        if is_sum(copy) {
            tally.sums += 1;
            tally
                .first
                .get_or_insert_with(|| (copy.clause.clone(), describe_sum(copy)));
        } else if is_first {
            tally.others += 1;
        }
    }

    fn report_sums(&mut self, findings: &mut Findings) {
        for (source, tally) in std::mem::take(&mut self.sums) {
            if let Some((clause, finding)) = tally.first
                && tally.sums >= tally.others
            {
                let reported =
                    findings.report(Severity::Warning, clause.on(source.device), || finding);
                findings[reported].count += tally.sums - 1;
            }
        }
    }
}

fn check_read(
    process: &Process,
    touch: &HostTouch,
    passed_on: Option<&PassedOn>,
    findings: &mut Findings,
) {
    let (Some(mapping), Some(fetch)) = (&touch.mapping, &touch.fetch) else {
        return host::report_nameless(
            process,
            touch,
            "that came from device bytes which nothing had written",
            findings,
        );
    };
    let address = touch.seen.span.begin;
    // A member may be used, and not the hole that is loaded with it.
    if mapping.is_pointer() || matches!(content_at(mapping, Some(fetch), address), Content::Hole) {
        return;
    }
    if let Some(PassedOn { from, place, .. }) = passed_on {
        findings.report_host(Severity::Warning, from.on(mapping.device), touch, || {
            let input = from.label();
            let message = format!(
                "{} `{}`, which a kernel copied from device bytes of `{input}` that nothing had written",
                host::action(touch),
                name_at(mapping, address)
            );
            let help = format!("send `{input}` before the kernel copies it");
            let mut finding = Finding::new(message, help).mended_by(Remedy::copy_in(from));
            finding.relate(place, "a kernel copied it here");
            finding.also(from.site(), "allocated it without a copy")
        });
        return;
    }
    findings.report_host(Severity::Warning, fetch.on(mapping.device), touch, || {
        let message = format!(
            "{} `{}`, which came from device memory that nothing had written",
            host::action(touch),
            name_at(mapping, address)
        );
        describe(mapping, fetch, address, message)
            .also(fetch.site(), "copied it over the host's own value")
    });
}

fn check_unwritten(step: &Step, copy: &Change, difference: &Difference, findings: &mut Findings) {
    let size = difference.span.len();
    let is_unwritten = |run: Span, leaf: Option<&Leaf>| match leaf {
        Some(leaf) if leaf.is_shared => difference.bytes == size && size >= SHORTEST_RUN,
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
        if is_stored_by_kernel(step, copy) {
            return describe_passed_on(clause);
        }
        let message = format!(
            "device bytes of `{}` that nothing has written overwrite the host's",
            clause.label()
        );
        let unwritten = share(difference.bytes, difference.span);
        describe(&copy.mapping, clause, copy.span.begin, message).note(format!(
            "{unwritten} were never written, starting at `{}`",
            datum.name
        ))
    });
}

/// Only `--sanitize` can tell.
fn is_stored_by_kernel(step: &Step, copy: &Change) -> bool {
    let mut removals = step.with(Action::Removed);
    let own = removals.find(|it| it.mapping.id == copy.mapping.id);
    let usage = own.and_then(|it| it.usage.as_ref());
    usage.is_some_and(|it| !it.returned_unset)
}

fn describe_passed_on(clause: &Clause) -> Finding {
    let name = clause.label();
    Finding::new(
        format!("a kernel filled `{name}` from device bytes that nothing has written"),
        "send the input that it is copied from; a `to` that finds it present copies nothing",
    )
    .ranked(Likelihood::High, clause.entry().span().len())
}

fn is_sum(copy: &Change) -> bool {
    let kinds = [
        (DifferenceKind::Derived32Copied, size_of::<u32>()),
        (DifferenceKind::Derived64Copied, size_of::<u64>()),
    ];
    let mut seen = kinds
        .into_iter()
        .filter(|(kind, _)| copy.difference(*kind).is_some());
    seen.any(|(_, width)| holds_only_numbers(copy, width))
}

/// In a sum, every byte belongs to a number of that width; a mix of fields only looks like one.
fn holds_only_numbers(copy: &Change, width: usize) -> bool {
    let is_number = |address| match content_at(&copy.mapping, Some(&copy.clause), address) {
        Content::Leaf(leaf) => leaf.span.len() == width as u64 && !leaf.is_shared,
        Content::Hole | Content::Unknown => false,
    };
    let mut sample = (copy.span.begin..copy.span.end).take(BYTES_SAMPLED);
    sample.all(is_number)
}

fn describe_sum(copy: &Change) -> Finding {
    let message = format!(
        "`{}` comes back as a sum that started from uninitialised device memory",
        copy.clause.label()
    );
    describe(&copy.mapping, &copy.clause, copy.span.begin, message)
}

fn describe(mapping: &Mapping, fetch: &Clause, address: u64, message: String) -> Finding {
    let help = format!(
        "have the kernel set all of `{}`, fetch only what it sets, or send the host's values first",
        fetch.written()
    );
    let part = mapping.origin().part_at(address);
    let finding = Finding::new(message, help).mended_by(part.as_ref().and_then(Remedy::copy_in));
    let origin = mapping.site();
    if origin.place == fetch.site().place {
        return finding;
    }
    finding.also(origin, "allocated it without a copy")
}
