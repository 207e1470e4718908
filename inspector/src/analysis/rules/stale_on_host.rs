//! The device changed bytes that were never copied to the host.

use super::findings::Findings;
use super::kernel;
use super::leaf::Leaf;
use super::rule::{Check, Needs, Rule};
use super::wording::{fetch_help, share};
use crate::analysis::finding::{Finding, Likelihood};
use crate::analysis::remedy::{Copies, Remedy};
use crate::analysis::replay::{Change, Clause, Event, KernelSource, Mapping, Process, Step, Topic};
use crate::analysis::severity::Severity;
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping};
use omplens_core::trace::{Construct, Difference, DifferenceKind, Usage, Writer};

pub static RULE: Rule = Rule {
    name: "stale-on-host",
    manual: include_str!("manual/stale-on-host.md"),
    needs: Needs::Deep,
    rests_on: &[Topic::Table, Topic::Device, Topic::Bytes],
    new: || Box::<StaleOnHost>::default(),
};

const LISTS_A_PART: &str = "the item does not cover all that kernels wrote";

#[derive(Default)]
struct StaleOnHost {
    mappings: PerMapping<State>,
}

#[derive(Default)]
struct State {
    /// The latest explicit `from` that copied nothing, unless a copy has followed.
    skipped: Option<Clause>,
    kernel: Option<Clause>,
}

/// A mapping that ends with changes that the host never got.
struct Loss<'a> {
    mapping: &'a Mapping,
    /// Absent for a mapping that outlives the program.
    remover: Option<&'a Clause>,
    difference: &'a Difference,
    /// What the kernels did, if nothing else can have used the mapping.
    usage: Option<&'a Usage>,
}

impl Check for StaleOnHost {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) => {
                for change in &step.changes {
                    self.mappings
                        .at(change.mapping.id)
                        .follow(process, step, change, findings);
                }
            }
            Event::DifferenceAtExit {
                mapping,
                difference,
                usage,
            } if difference.kind == DifferenceKind::DeviceNewer => {
                let loss = Loss {
                    mapping,
                    remover: None,
                    difference,
                    usage: usage.filter(|it| !it.lent),
                };
                self.mappings
                    .at(mapping.id)
                    .report(process, &loss, findings);
            }
            _ => {}
        }
    }
}

impl State {
    fn follow(&mut self, process: &Process, step: &Step, change: &Change, findings: &mut Findings) {
        let clause = &change.clause;
        match change.action {
            Action::Found if step.is_launch() => self.kernel = Some(clause.clone()),
            Action::Released if clause.has(Flags::FROM) && !clause.has(Flags::IMPLICIT) => {
                self.skipped = Some(clause.clone())
            }
            Action::CopiedOut => self.skipped = None,
            Action::Removed => {
                if let Some(difference) = change.difference(DifferenceKind::DeviceNewer) {
                    let loss = Loss {
                        mapping: &change.mapping,
                        remover: Some(clause),
                        difference,
                        usage: change.usage.as_deref().filter(|it| !it.lent),
                    };
                    self.report(process, &loss, findings);
                }
            }
            _ => {}
        }
    }

    fn report(&self, process: &Process, loss: &Loss, findings: &mut Findings) {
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
            (Some(&loss.mapping.origin), "mapped it"),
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
        super::content::first_datum(self.mapping, None, &self.difference.runs, is_data)
            .map(|it| it.name)
    }

    fn held_input(&self) -> bool {
        self.mapping.is_permanent() || self.mapping.origin.map_type().starts_with("to")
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

    /// A copy fetches only the clause's own section, which may be shorter than the mapping.
    fn lies_within(&self, clause: &Clause) -> bool {
        let span = clause.entry().span();
        let runs = &self.difference.runs;
        let are_all_listed = runs.iter().map(|run| run.len()).sum::<u64>() == self.difference.bytes;
        span.covers(self.mapping.span) || (are_all_listed && runs.iter().all(|it| span.covers(*it)))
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
        let ending = self.remover.unwrap_or(&self.mapping.origin);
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
    let source = KernelSource::new(&process.catalog, launch, &[writer.code]);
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
        loss.mapping.origin.listed_parts()
    };
    let how = fetch_help(clause.site(), &items);
    let help = format!("unless it is scratch space, {how}");
    let message = format!(
        "the device changed `{}`, and the change never reached the host",
        clause.label()
    );
    Finding::new(message, help)
}
