//! A mapping ends with changes that the host never got. Whether the host needs them is not known.

use super::super::content::first_datum;
use super::super::findings::Findings;
use super::super::kernel;
use super::super::leaf::Leaf;
use super::super::wording::{fetch_help, share};
use super::Course;
use crate::analysis::finding::{Finding, Likelihood};
use crate::analysis::remedy::{Copies, Remedy};
use crate::analysis::replay::{Change, Clause, CodeSource, Known, Mapping, Process};
use crate::analysis::severity::Severity;
use omplens_core::map::Flags;
use omplens_core::trace::{Construct, Difference, DifferenceKind, Usage, Writer};

pub const LISTS_A_PART: &str = "the item does not cover all that kernels wrote";

/// A mapping that ends with changes that the host never got.
struct Loss<'a> {
    mapping: &'a Mapping,
    /// Absent for a mapping that outlives the program.
    remover: Option<&'a Clause>,
    difference: &'a Difference,
    /// What the kernels did, if nothing else can have used the mapping.
    usage: Option<&'a Usage>,
}

pub fn check_removal(process: &Process, course: &Course, change: &Change, findings: &mut Findings) {
    if let Some(difference) = change.difference(DifferenceKind::DeviceNewer) {
        let loss = Loss {
            mapping: &change.mapping,
            remover: Some(&change.clause),
            difference,
            usage: change.usage.as_deref().filter(|it| !it.lent),
        };
        course.report(process, &loss, findings);
    }
}

pub fn check_at_exit(
    process: &Process,
    course: &Course,
    mapping: &Mapping,
    difference: &Difference,
    usage: Option<&Usage>,
    findings: &mut Findings,
) {
    if difference.kind == DifferenceKind::DeviceNewer {
        let loss = Loss {
            mapping,
            remover: None,
            difference,
            usage: usage.filter(|it| !it.lent),
        };
        course.report(process, &loss, findings);
    }
}

/// Whether a copy of a clause's section would fetch all that the device changed.
pub fn lies_within(difference: Option<&Difference>, mapping: &Mapping, clause: &Clause) -> bool {
    let span = clause.entry().span();
    let lists_all_runs = |it: &Difference| {
        it.runs.iter().map(|run| run.len()).sum::<u64>() == it.bytes
            && it.runs.iter().all(|run| span.covers(*run))
    };
    span.covers(mapping.span) || difference.is_some_and(lists_all_runs)
}

impl Course {
    fn report(&self, process: &Process, loss: &Loss, findings: &mut Findings) {
        // Where the host's reads were seen, they tell whether it needs the bytes.
        let host = process.ledger.host_accesses_to(loss.mapping);
        if host == Known::Seen && loss.usage.is_some() {
            return;
        }
        let Some(datum) = loss.first_datum() else {
            return;
        };
        let skipped = self.skipped.as_ref().filter(|clause| loss.touches(clause));
        let blamed = skipped.cloned().unwrap_or_else(|| loss.ending_part());
        // Libraries map their scratch arguments `tofrom`, so only a plain `from` shows that a
        // result was wanted.
        let is_wanted =
            skipped.is_some_and(|it| it.site().kind == Construct::Exit && !it.has(Flags::TO));
        let severity = match loss.usage {
            _ if is_wanted => Severity::Warning,
            Some(usage) if loss.is_scratch(usage) => return,
            Some(usage) if loss.is_result(usage) => Severity::Warning,
            _ => Severity::Note,
        };
        let severity = severity.given(Known::seen_unless(host != Known::Unknown));
        let reported = findings.report(severity, blamed.on(loss.mapping.device), || {
            let finding = match skipped {
                Some(clause) => copied_nothing(clause).mended_by(loss.remedy_for_skipped(clause)),
                None if loss.mapping.is_permanent() => never_fetched(&blamed),
                None => never_copied(&blamed, loss).mended_by(loss.remedy_at_end(&blamed)),
            };
            let finding = finding.ranked(loss.likelihood(skipped), loss.difference.bytes);
            let changed = share(loss.difference.bytes, loss.difference.span);
            let finding = finding.note(format!(
                "the device changed {changed}, starting in `{datum}`"
            ));
            self.with_other_directives(finding, loss, &blamed)
        });
        if let Some(launch) = loss
            .difference
            .site
            .and_then(|site| process.catalog.site(site))
        {
            findings[reported].place = launch.place.clone();
        }
        if let Some(writer) = loss.usage.and_then(|usage| usage.writer) {
            add_writer(&mut findings[reported], process, loss.mapping, writer);
        }
    }

    fn with_other_directives(&self, mut finding: Finding, loss: &Loss, blamed: &Clause) -> Finding {
        let roles = [
            (Some(loss.mapping.origin()), "mapped it"),
            (self.kernel.as_ref(), "the last kernel to use it"),
            (loss.remover, "removed it"),
        ];
        for (clause, role) in roles {
            if let Some(clause) = clause
                && clause.site().place != blamed.site().place
            {
                finding.relate(&clause.site().place, role);
            }
        }
        finding
    }
}

impl Loss<'_> {
    /// Pointers do not count, because the runtime itself rewrites them on the device.
    fn first_datum(&self) -> Option<String> {
        if self.mapping.is_pointer() {
            return None;
        }
        let is_data = |_, leaf: Option<&Leaf>| leaf.is_none_or(|leaf| !leaf.is_pointer);
        first_datum(self.mapping, None, &self.difference.runs, is_data).map(|it| it.name)
    }

    fn held_input(&self) -> bool {
        self.mapping.is_permanent() || self.mapping.origin().map_type().starts_with("to")
    }

    /// Kernels read what they wrote. An input that they also leave changed may be a lost sum.
    fn is_scratch(&self, usage: &Usage) -> bool {
        usage.reread && (usage.writer.is_none() || !self.held_input())
    }

    fn is_result(&self, usage: &Usage) -> bool {
        self.held_input() && is_unread(usage)
    }

    /// Scratch space is mostly mapped `alloc`.
    fn likelihood(&self, skipped: Option<&Clause>) -> Likelihood {
        match (self.held_input(), skipped) {
            (true, None) => Likelihood::High,
            (false, None) if self.usage.is_none() => Likelihood::Low,
            _ => Likelihood::Even,
        }
    }

    fn touches(&self, clause: &Clause) -> bool {
        let span = clause.entry().span();
        self.difference.runs.iter().any(|run| span.overlaps(*run))
    }

    fn lies_within(&self, clause: &Clause) -> bool {
        lies_within(Some(self.difference), self.mapping, clause)
    }

    fn remedy_for_skipped(&self, clause: &Clause) -> Remedy {
        if self.lies_within(clause) {
            Remedy::always(clause)
        } else {
            Remedy::none(LISTS_A_PART)
        }
    }

    fn remedy_at_end(&self, clause: &Clause) -> Option<Remedy> {
        self.remover?;
        if !self.lies_within(clause) {
            return Some(Remedy::none(LISTS_A_PART));
        }
        Remedy::copy_out(clause)
    }

    /// The changed part of the clause that had the last word.
    fn ending_part(&self) -> Clause {
        let ending = self.remover.unwrap_or(self.mapping.origin());
        let changed = ending.parts().into_iter().find(|part| self.touches(part));
        changed.unwrap_or_else(|| ending.clone())
    }
}

/// Nothing ever looks at what the kernels wrote.
fn is_unread(usage: &Usage) -> bool {
    usage.writer.is_some() && !usage.reread && !usage.returned_results
}

fn add_writer(finding: &mut Finding, process: &Process, mapping: &Mapping, writer: Writer) {
    let Some(launch) = process.catalog.site(writer.site) else {
        return;
    };
    let source = CodeSource::new(&process.catalog, Some(launch), &[writer.code]);
    // No directive maps a `declare target` variable.
    if mapping.is_permanent() {
        finding.point_at(&source);
        if finding.count == 1 && finding.remedies.is_empty() {
            let remedy = kernel::update_of(process, mapping, launch, &source, Copies::FROM);
            finding.add_remedy(remedy);
        }
    } else {
        finding.relate(&source.place, "a kernel writes it here");
    }
    if !finding.mentions(&launch.place) {
        finding.relate(&launch.place, "the kernel");
    }
}

fn never_fetched(variable: &Clause) -> Finding {
    Finding::new(
        format!(
            "the device changed `{}`, and the change never reached the host",
            variable.label()
        ),
        fetch_help(variable.site(), variable.own_name()),
    )
    .note("it is a `declare target` variable, which a plain map does not copy")
}

fn copied_nothing(clause: &Clause) -> Finding {
    let how = fetch_help(clause.site(), &clause.written());
    Finding::new(
        format!(
            "this `from` copied nothing, because `{}` stayed mapped, and its new values never \
             reached the host",
            clause.label()
        ),
        format!("if the host needs them, {how}"),
    )
}

fn never_copied(clause: &Clause, loss: &Loss) -> Finding {
    let items = if loss.lies_within(clause) {
        clause.written()
    } else {
        loss.mapping.origin().listed_parts()
    };
    let how = fetch_help(clause.site(), &items);
    let help = format!("unless it is scratch space, {how}");
    let message = format!(
        "the device changed `{}`, and the change never reached the host",
        clause.label()
    );
    Finding::new(message, help)
}
