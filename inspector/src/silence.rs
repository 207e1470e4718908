//! Findings that the user does not want to see, from flags and from `omplens.toml`.

use crate::finding::Finding;
use crate::rules;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::io::Read;
use std::path::{Path, PathBuf};
use wildmatch::WildMatch;

const FILE_NAME: &str = "omplens.toml";
const LARGEST_FILE: u64 = 1 << 20;

#[derive(clap::Args)]
#[group(id = "silence")]
#[command(next_help_heading = "Silencing findings")]
pub struct Options {
    /// Leave out the findings of these rules
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Leave out the findings in matching source files; * and ? are wildcards
    #[arg(long, value_name = "PATTERN")]
    ignore_file: Vec<String>,
    /// Leave out the findings about matching variables
    #[arg(long, value_name = "PATTERN")]
    ignore_subject: Vec<String>,
    /// The configuration [default: the nearest omplens.toml from this folder upwards]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Configuration {
    #[serde(default)]
    ignore: Vec<Ignore>,
}

/// Matches a finding that meets all of its conditions.
#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table with `rule`, `file` or `subject`"
)]
struct Ignore {
    rule: Option<String>,
    file: Option<String>,
    subject: Option<String>,
}

pub struct Silence(Vec<Ignore>);

impl Options {
    pub fn load(&self) -> Result<Silence> {
        let nearest = || {
            std::env::current_dir()
                .ok()?
                .ancestors()
                .map(|folder| folder.join(FILE_NAME))
                .find(|file| file.is_file())
        };
        let mut ignores = match self.config.clone().or_else(nearest) {
            Some(path) => read(&path).with_context(|| path.display().to_string())?,
            None => Vec::new(),
        };
        for rule in &self.ignore {
            ignores.push(Ignore {
                rule: Some(rules::named(rule.trim())?.name.into()),
                ..Ignore::default()
            });
        }
        ignores.extend(self.ignore_file.iter().map(|file| Ignore {
            file: Some(file.clone()),
            ..Ignore::default()
        }));
        ignores.extend(self.ignore_subject.iter().map(|subject| Ignore {
            subject: Some(subject.clone()),
            ..Ignore::default()
        }));
        Ok(Silence(ignores))
    }
}

fn read(path: &Path) -> Result<Vec<Ignore>> {
    let mut text = String::new();
    crate::input::decoded(std::fs::File::open(path)?)
        .take(LARGEST_FILE + 1)
        .read_to_string(&mut text)?;
    ensure!(
        text.len() as u64 <= LARGEST_FILE,
        "it is larger than the limit of 1 MiB"
    );
    let ignores = toml::from_str::<Configuration>(&text)?.ignore;
    for Ignore {
        rule,
        file,
        subject,
    } in &ignores
    {
        ensure!(
            rule.is_some() || file.is_some() || subject.is_some(),
            "an [[ignore]] needs a `rule`, `file` or `subject`"
        );
        rule.as_deref().map(rules::named).transpose()?;
    }
    Ok(ignores)
}

impl Silence {
    pub fn hides(&self, finding: &Finding) -> bool {
        let matches = |pattern: &str, text: &str| WildMatch::new(pattern).matches(text);
        // A relative pattern matches the end of the path, wherever the program was built.
        let is_in = |pattern: &String| {
            let pattern = pattern.trim_start_matches("./");
            let pattern = if pattern.ends_with('/') {
                format!("{pattern}*")
            } else {
                pattern.into()
            };
            let path = finding
                .place
                .path()
                .map(|path| path.to_string_lossy().into_owned());
            path.is_some_and(|path| {
                matches(&pattern, &path) || matches(&format!("*/{pattern}"), &path)
            })
        };
        self.0.iter().any(
            |Ignore {
                 rule,
                 file,
                 subject,
             }| {
                rule.as_ref().is_none_or(|rule| rule == finding.rule)
                    && file.as_ref().is_none_or(is_in)
                    && subject.as_ref().is_none_or(|pattern| {
                        finding
                            .subject
                            .as_ref()
                            .is_some_and(|subject| matches(pattern, subject))
                    })
            },
        )
    }
}
