//! The latest changes to mappings' counts, for explaining how the table came to be as it is.

use super::clause::Site;
use super::step::{Change, Step};
use omplens_core::map::Flags;
use omplens_core::model::Action;
use omplens_core::span::Span;
use std::collections::VecDeque;
use std::rc::Rc;

const KEPT: usize = 1 << 14;

pub struct Past {
    pub site: Rc<Site>,
    pub action: Action,
    /// The whole mapping.
    pub span: Span,
    pub count: u64,
    pub deletes: bool,
    device: i64,
}

#[derive(Default)]
pub struct RecentCounts(VecDeque<Past>);

impl RecentCounts {
    pub(super) fn add(&mut self, step: &Step) {
        for change in &step.changes {
            if change.mapping.is_permanent() || !is_lasting(step, change) {
                continue;
            }
            if self.0.len() == KEPT {
                self.0.pop_front();
            }
            self.0.push_back(Past {
                site: step.clauses.site.clone(),
                action: change.action,
                span: change.mapping.span,
                count: change.count,
                deletes: change.clause.has(Flags::DELETE),
                device: step.device,
            });
        }
    }

    /// Latest first.
    pub fn overlapping(&self, device: i64, span: Span) -> impl Iterator<Item = &Past> {
        self.0
            .iter()
            .rev()
            .filter(move |past| past.device == device && past.span.overlaps(span))
    }
}

fn is_lasting(step: &Step, change: &Change) -> bool {
    match change.action {
        Action::Created | Action::Removed => true,
        // A finished launch has taken back what it added.
        Action::Found | Action::Released => {
            !step.is_launch() && change.count > 0 && !change.clause.entry().is_inline_member()
        }
        _ => false,
    }
}
