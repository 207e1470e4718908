use crate::{output, rules, text};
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
        let row = |rule: &&rules::Rule| {
            vec![
                rule.name.into(),
                if rule.needs_deep { "--deep" } else { "" }.into(),
                rule.summary().into(),
            ]
        };
        let page = match self.rule.as_deref() {
            None => {
                text::table(&rules::ALL.iter().map(row).collect::<Vec<_>>(), &[]).join("\n") + "\n"
            }
            Some("all") => [include_str!("../rules/manual/introduction.md")]
                .into_iter()
                .chain(rules::ALL.iter().map(|rule| rule.manual))
                .collect::<Vec<_>>()
                .join("\n"),
            Some(name) => rules::named(name)?.manual.into(),
        };
        output(|out| out.write_all(page.as_bytes()))
    }
}
