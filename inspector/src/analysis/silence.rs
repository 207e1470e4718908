//! Findings that the user does not want to see, from flags and from `omplens.toml`.

use super::finding::Finding;
use super::replay::Gap;
use super::rules;
use crate::input::config::Ignore;
use crate::input::place::Place;
use anyhow::Result;
use std::path::{Path, PathBuf};
use wildmatch::WildMatch;

/// What a gap is called, in the place of a rule's name.
const UNCHECKED: &str = "unchecked";

#[derive(Default)]
pub struct Silence(Vec<Entry>);

struct Entry {
    ignore: Ignore,
    /// The configuration that has it, unless it is a flag's.
    file: Option<PathBuf>,
}

impl Silence {
    /// Refuses the name of a rule that does not exist.
    pub fn add(&mut self, ignore: Ignore, file: Option<&Path>) -> Result<()> {
        if let Some(rule) = ignore.rule.as_ref().filter(|it| *it != UNCHECKED) {
            rules::named(rule)?;
        }
        let file = file.map(Path::to_owned);
        self.0.push(Entry { ignore, file });
        Ok(())
    }

    pub fn hides(&self, finding: &Finding) -> bool {
        self.0.iter().any(|entry| applies(&entry.ignore, finding))
    }

    pub fn accepts(&self, gap: &Gap) -> bool {
        self.hides(&as_finding(gap))
    }

    /// A notice for each entry of the configuration that matches nothing. It may be mistyped, or
    /// its fault may have been mended.
    pub fn idle_entries(&self, findings: &[Finding], gaps: &[Gap]) -> Vec<String> {
        let gaps = Vec::from_iter(gaps.iter().map(as_finding));
        let mut notices = Vec::new();
        for Entry { ignore, file } in &self.0 {
            if let Some(file) = file
                && !findings.iter().chain(&gaps).any(|it| applies(ignore, it))
            {
                notices.push(format!(
                    "{}: the [[ignore]] with {ignore} silences nothing in this report",
                    file.display()
                ));
            }
        }
        notices
    }
}

/// A gap has a place, and no subject.
fn as_finding(gap: &Gap) -> Finding {
    Finding {
        rule: UNCHECKED,
        place: gap.place.clone(),
        ..Finding::default()
    }
}

fn applies(ignore: &Ignore, finding: &Finding) -> bool {
    let Ignore {
        rule,
        file,
        subject,
    } = ignore;
    rule.as_ref().is_none_or(|rule| rule == finding.rule)
        && file.as_ref().is_none_or(|it| is_in(it, &finding.place))
        && subject.as_ref().is_none_or(|it| is_about(it, finding))
}

fn is_about(pattern: &str, finding: &Finding) -> bool {
    let subject = finding.subject.as_deref();
    subject.is_some_and(|name| matches(pattern, name))
}

/// A relative pattern matches the end of the path, wherever the program was built.
fn is_in(pattern: &str, place: &Place) -> bool {
    let Some(path) = place.path() else {
        return false;
    };
    let path = path.to_string_lossy();
    let mut pattern = pattern.trim_start_matches("./").to_owned();
    if pattern.ends_with('/') {
        pattern.push('*');
    }
    matches(&pattern, &path) || matches(&format!("*/{pattern}"), &path)
}

fn matches(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}
