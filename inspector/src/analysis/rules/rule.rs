//! What a rule is.

use super::findings::Findings;
use crate::analysis::replay::{Event, Process};

/// The least evidence with which a rule can find anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Calls,
    Deep,
    Sanitize,
}

impl Needs {
    /// The option of `omplens run` that gives it.
    pub fn option(self) -> &'static str {
        match self {
            Self::Calls => "",
            Self::Deep => "--deep",
            Self::Sanitize => "--sanitize",
        }
    }
}

pub struct Rule {
    pub name: &'static str,
    /// Markdown: a heading, a one-line summary, the cause, and a faulty and a fixed example.
    pub manual: &'static str,
    pub needs: Needs,
    /// Its findings rest on every earlier construct being in the trace.
    pub needs_history: bool,
    /// A dry run cannot check it.
    pub needs_device: bool,
    pub(super) new: fn() -> Box<dyn Check>,
}

/// A rule at work on one process.
pub(super) trait Check {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings);
}
