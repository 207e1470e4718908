use crate::analysis::rules;
use crate::output::console;
use crate::output::manual::{self, Page};
use anyhow::Result;

/// Show a rule's cause, a faulty example and its fix
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  omplens explain\n  omplens explain misaligned")]
pub struct Options {
    /// A rule's name, or `all`; without one, the rules are listed
    rule: Option<String>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let text = match self.rule.as_deref() {
            None => manual::index(&pages()),
            Some("all") => manual::whole(rules::INTRODUCTION, &pages()),
            Some(name) => rules::named(name)?.manual.into(),
        };
        console::print(|out| out.write_all(text.as_bytes()))
    }
}

pub fn pages() -> Vec<Page> {
    let pages = rules::ALL.iter().map(|rule| Page {
        name: rule.name,
        text: rule.manual,
        option: rule.needs.option(),
    });
    pages.collect()
}
