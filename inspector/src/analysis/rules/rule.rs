//! What a rule is.

use super::findings::Findings;
use crate::analysis::replay::{Event, Process, Topic};

/// The least evidence with which a rule can find anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Calls,
    /// The host's heap, which a dry run has too.
    Heap,
    Deep,
    Sanitize,
}

impl Needs {
    /// The option of `omplens run` that gives it.
    pub fn option(self) -> &'static str {
        match self {
            Self::Calls => "",
            Self::Heap | Self::Deep => "--deep",
            Self::Sanitize => "--sanitize",
        }
    }
}

pub struct Rule {
    pub name: &'static str,
    /// Markdown: a heading, a one-line summary, the cause, and a faulty and a fixed example.
    pub manual: &'static str,
    pub needs: Needs,
    /// Where one of these is only inferred, its findings are notes. Where one is unknown, it does
    /// not run.
    pub rests_on: &'static [Topic],
    pub(super) new: fn() -> Box<dyn Check>,
}

impl Rule {
    /// Whether a dry run misses all or most of what it finds.
    pub fn needs_device(&self) -> bool {
        self.rests_on.contains(&Topic::Device)
            || matches!(self.needs, Needs::Deep | Needs::Sanitize)
    }
}

/// A rule at work on one process.
pub(super) trait Check {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings);
}
