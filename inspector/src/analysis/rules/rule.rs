//! What a rule is.

use super::findings::Findings;
use crate::analysis::replay::{Event, Process};

pub struct Rule {
    pub name: &'static str,
    /// Markdown: a heading, a one-line summary, the cause, and a faulty and a fixed example.
    pub manual: &'static str,
    pub needs_deep: bool,
    /// Its findings rest on every earlier construct being in the trace.
    pub needs_history: bool,
    pub(super) new: fn() -> Box<dyn Check>,
}

/// A rule at work on one process.
pub(super) trait Check {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings);
}
