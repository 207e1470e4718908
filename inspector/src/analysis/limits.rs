//! Names the limits of the library and the model that a list runs into.

use crate::analysis::replay::{Analysis, Clause, Event, Process, Step};
use crate::text::{bytes, quoted_list};
use omplens_core::map::Entry;
use omplens_core::trace::Pointer;

use std::collections::BTreeSet;

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub struct Limits {
    /// Items with pointers that were not searched to their end.
    partly_searched: BTreeSet<String>,
    long_updates: BTreeSet<String>,
}

impl Analysis for Limits {
    type Output = Vec<String>;

    fn observe(&mut self, process: &Process, event: &Event) {
        let Event::Step(step) = event else { return };
        for clause in &step.cut_short {
            self.long_updates.insert(clause.label().into());
        }
        if is_searched(process, step) {
            for change in &step.changes {
                if change.mapping.span.len() > Pointer::SEARCHED {
                    self.note_pointers(&change.clause);
                    self.note_pointers(&change.mapping.origin);
                }
            }
        }
    }

    fn output(self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.partly_searched.is_empty() {
            notices.push(format!(
                "--deep looked for unattached pointers in only the first {} of {}; --sanitize has \
                 no such limit",
                bytes(Pointer::SEARCHED),
                listed(&self.partly_searched)
            ));
        }
        if !self.long_updates.is_empty() {
            notices.push(format!(
                "only the first {} pieces of a strided update of {} were counted and compared",
                Entry::MOST_PIECES,
                listed(&self.long_updates)
            ));
        }
        notices
    }
}

impl Limits {
    fn note_pointers(&mut self, clause: &Clause) {
        if clause.entry().span().len() > Pointer::SEARCHED
            && !self.partly_searched.contains(clause.label())
            && clause.object().is_some_and(|it| it.r#type.has_pointers())
        {
            self.partly_searched.insert(clause.label().into());
        }
    }
}

fn is_searched(process: &Process, step: &Step) -> bool {
    process.header.deep && step.is_launch() && !step.is_dry && !process.is_checked(step.device)
}

fn listed(names: &BTreeSet<String>) -> String {
    quoted_list(
        &Vec::from_iter(names.iter().map(String::as_str)),
        NAMES_SHOWN,
    )
}
