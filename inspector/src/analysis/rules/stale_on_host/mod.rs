//! The device changed bytes that were never copied to the host.
//!
//! Where the host's accesses are seen, `reads` and `sends` report what it does with its old bytes.
//! Elsewhere `bytes` can only tell that a change was lost. `scalars` needs neither, but the source.

mod bytes;
mod reads;
mod scalars;
mod sends;

pub use reads::drop_explained;

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use crate::analysis::replay::{Clause, Event, Known, Process, Step, Topic};
use omplens_core::map::Flags;
use omplens_core::model::{Action, PerMapping};

pub static RULE: Rule = Rule {
    name: "stale-on-host",
    manual: include_str!("../manual/stale-on-host.md"),
    needs: Needs::Deep,
    rests_on: &[Topic::Table],
    new: || Box::<StaleOnHost>::default(),
};

#[derive(Default)]
struct StaleOnHost {
    mappings: PerMapping<Course>,
    reads: reads::Reads,
    sends: sends::Sends,
    scalars: scalars::Scalars,
}

/// What directives have done with a mapping.
#[derive(Clone, Default)]
struct Course {
    /// The latest explicit `from` that copied nothing, unless a copy has followed.
    skipped: Option<Clause>,
    kernel: Option<Clause>,
}

impl Check for StaleOnHost {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) => {
                self.scalars.check(process, step, findings);
                if process.ledger.knows(Topic::Bytes) == Known::Seen {
                    self.follow(process, step, findings);
                }
            }
            Event::HostTouch(touch) => {
                let course = touch
                    .mapping
                    .as_ref()
                    .and_then(|it| self.mappings.get(it.id));
                self.reads.check(process, touch, course, findings);
            }
            Event::UsageAtExit { mapping, usage } => {
                self.reads.mapping_ends(mapping, usage, findings);
                self.sends.mapping_ends(mapping, usage);
            }
            Event::DifferenceAtExit {
                mapping,
                difference,
                usage,
            } if !self.reads.has_named(mapping) => {
                bytes::check_at_exit(
                    process,
                    self.mappings.at(mapping.id),
                    mapping,
                    difference,
                    *usage,
                    findings,
                );
            }
            Event::Finished => self.sends.report(process, &self.reads, findings),
            _ => {}
        }
    }
}

impl StaleOnHost {
    fn follow(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        self.sends.follow(step);
        for change in &step.changes {
            let clause = &change.clause;
            let course = self.mappings.at(change.mapping.id);
            match change.action {
                Action::Found if step.is_launch() => course.kernel = Some(clause.clone()),
                Action::Released if clause.has(Flags::FROM) && !clause.has(Flags::IMPLICIT) => {
                    course.skipped = Some(clause.clone());
                }
                Action::CopiedOut => course.skipped = None,
                Action::Removed => {
                    if !self.reads.has_named(&change.mapping) {
                        bytes::check_removal(process, course, change, findings);
                    }
                    if let Some(usage) = &change.usage {
                        self.reads.mapping_ends(&change.mapping, usage, findings);
                        self.reads.remember(process, change, course, usage);
                        self.sends.mapping_ends(&change.mapping, usage);
                    }
                }
                _ => {}
            }
        }
    }
}
