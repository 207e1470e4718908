//! A kernel touches a block that was unmapped or freed.

use super::super::findings::Findings;
use super::super::wording;
use super::pointer::Pointer;
use super::{action, with_allocation};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Known, Mapping, Process, Step, Touch};
use crate::analysis::severity::Severity;
use omplens_core::model::Action;
use omplens_core::trace::Fault;
use std::collections::VecDeque;
use std::rc::Rc;

/// A block's place is used again long before so many more have gone.
const REMEMBERED: usize = 1 << 14;

struct Removal {
    mapping: Rc<Mapping>,
    clause: Clause,
}

#[derive(Default)]
pub struct Freed {
    /// Oldest first.
    removals: VecDeque<Removal>,
}

impl Freed {
    pub fn check(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        if process.ledger.accesses_on(step.device) != Known::Seen {
            return;
        }
        for touch in step.touches_with(Fault::Freed) {
            let removal = self.removal_of(touch);
            let pointer = Pointer::behind(step, touch);
            let name: Rc<str> = match (removal, &pointer) {
                (Some(removal), _) => removal.mapping.item().label.clone(),
                (None, Some(pointer)) => pointer.name(),
                (None, None) => "a device block".into(),
            };
            findings.report_touch(Severity::Error, step.about(&name), step, touch, || {
                let finding = match removal {
                    Some(removal) => unmapped(touch, removal),
                    None => freed(process, touch, &name),
                };
                finding.maybe_note(pointer.map(|it| format!("it gets there through `{}`", it.path)))
            });
        }
        for change in step.with(Action::Removed) {
            if self.removals.len() == REMEMBERED {
                self.removals.pop_front();
            }
            self.removals.push_back(Removal {
                mapping: change.mapping.clone(),
                clause: change.clause.clone(),
            });
        }
    }

    fn removal_of(&self, touch: &Touch) -> Option<&Removal> {
        let block = touch.seen.block?;
        self.removals.iter().rfind(|it| {
            it.mapping.device == i64::from(block.device)
                && Some(it.mapping.block_origin) == block.origin
        })
    }
}

fn unmapped(touch: &Touch, removal: &Removal) -> Finding {
    let origin = removal.mapping.origin();
    let finding = Finding::new(
        format!(
            "{} the device copy of `{}` after it was unmapped",
            action(touch),
            origin.label()
        ),
        format!(
            "keep `{}` mapped until the last kernel that uses it",
            origin.text()
        ),
    );
    wording::with_origin(finding, origin).also(removal.clause.site(), "unmapped it")
}

fn freed(process: &Process, touch: &Touch, name: &str) -> Finding {
    let finding = Finding::new(
        format!(
            "{} device memory at `{name}` after it was freed",
            action(touch)
        ),
        "free it only after the last kernel that uses it",
    );
    with_allocation(finding, process, touch)
}
