//! Findings that the user does not want to see, from flags and from `omplens.toml`.

use super::finding::Finding;
use super::replay::Gap;
use super::rules;
use crate::input::config::Ignore;
use crate::input::place::Place;
use anyhow::Result;
use wildmatch::WildMatch;

/// What a gap is called, in the place of a rule's name.
const UNCHECKED: &str = "unchecked";

#[derive(Default)]
pub struct Silence(Vec<Ignore>);

impl Silence {
    /// Refuses the name of a rule that does not exist.
    pub fn add(&mut self, ignore: Ignore) -> Result<()> {
        if let Some(rule) = ignore.rule.as_ref().filter(|it| *it != UNCHECKED) {
            rules::named(rule)?;
        }
        self.0.push(ignore);
        Ok(())
    }

    pub fn hides(&self, finding: &Finding) -> bool {
        self.0.iter().any(|ignore| applies(ignore, finding))
    }

    /// A gap has a place, and no subject.
    pub fn accepts(&self, gap: &Gap) -> bool {
        self.hides(&Finding {
            rule: UNCHECKED,
            place: gap.place.clone(),
            ..Finding::default()
        })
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
    let mut names = finding.subject.iter().chain(&finding.full_subject);
    names.any(|name| matches(pattern, name))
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
