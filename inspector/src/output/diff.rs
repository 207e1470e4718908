//! What changed between two runs.

use super::profile::{COUNTS, Measure, TIME};
use super::sheet::Sheet;
use super::terminal::{Notes, Terminal};
use super::wording::notices_of_input;
use crate::analysis::diff::{self, Compared};
use crate::analysis::finding::Finding;
use crate::analysis::profile::{Profile, Total};
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::text::{Align, counted, plain};
use serde::Serialize;
use std::io::{self, Write};

const GONE_SHOWN: usize = 20;

pub struct Side {
    pub report: Report,
    pub profile: Profile,
}

#[derive(Serialize)]
pub struct Page {
    pub new: Vec<Finding>,
    fixed: Vec<Finding>,
    /// Those of the old run that the new one lacks, and was in no position to find.
    not_checked_again: Vec<Finding>,
    /// Those that both have.
    kept: usize,
    before: Total,
    after: Total,
    notices: Vec<String>,
}

impl Page {
    pub fn new(old: &Side, new: &Side) -> Self {
        let Compared {
            new: appeared,
            gone,
            kept,
        } = diff::compare(&old.report.findings, &new.report.findings);
        let mut page = Self {
            new: appeared,
            fixed: gone,
            not_checked_again: Vec::new(),
            kept,
            before: old.profile.total,
            after: new.profile.total,
            notices: Vec::new(),
        };
        for (name, side) in [("old", old), ("new", new)] {
            let notices = notices_of_input(&side.report).into_iter();
            page.notices
                .extend(notices.map(|notice| format!("{name} run: {notice}")));
        }
        if let Some(shortfall) = diff::shortfall(&new.report, &old.report) {
            page.not_checked_again = std::mem::take(&mut page.fixed);
            page.notices.push(format!(
                "the new run {shortfall}, so no finding counts as fixed, and the costs may differ \
                 for that alone"
            ));
        }
        if let Some(shortfall) = diff::shortfall(&old.report, &new.report) {
            page.notices.push(format!(
                "the old run {shortfall}, so its program may have had the new findings too, and \
                 the costs may differ for that alone"
            ));
        }
        page
    }

    pub fn print(&self, out: &mut dyn Write, notes: Notes) -> io::Result<()> {
        Terminal::new(out, &io::stdout(), notes).findings(&self.new)?;
        let mut lines = gone("fixed", &self.fixed);
        lines.extend(gone("not checked again", &self.not_checked_again));
        lines.extend(self.costs().lines());
        lines.extend(self.times());
        lines.push(String::new());
        lines.extend(self.notices.iter().map(|it| format!("omplens: {it}")));
        lines.push(format!("omplens: {}", self.verdict()));
        writeln!(out, "{}", plain(&lines.join("\n")))
    }

    fn costs(&self) -> Sheet {
        let columns = [
            ("", Align::Left),
            ("old", Align::Right),
            ("new", Align::Right),
            ("change", Align::Right),
        ];
        let mut sheet = Sheet::new(&columns, COUNTS.len());
        for Measure { title, of, words } in COUNTS {
            let (old, new) = (of(&self.before), of(&self.after));
            if old > 0 || new > 0 {
                sheet.row(|| vec![title.into(), words(old), words(new), change(old, new)]);
            }
        }
        sheet
    }

    /// Outside the table, whose widths would otherwise change from run to run.
    fn times(&self) -> Option<String> {
        let Measure { title, of, words } = TIME;
        let (old, new) = (of(&self.before), of(&self.after));
        let (change, old_time, new_time) = (change(old, new), words(old), words(new));
        (old > 0 || new > 0).then(|| format!("  {title}: {old_time}, then {new_time} ({change})"))
    }

    fn verdict(&self) -> String {
        let count = |severity: Severity| {
            let matching = self.new.iter().filter(|it| it.severity == severity);
            counted(matching.count(), &format!("new {}", severity.name()))
        };
        format!(
            "{}, {} and {}; {} fixed, {} still there",
            count(Severity::Error),
            count(Severity::Warning),
            count(Severity::Note),
            self.fixed.len(),
            self.kept
        )
    }
}

fn change(old: u64, new: u64) -> String {
    if old == new {
        return "none".into();
    }
    if old == 0 {
        return "new".into();
    }
    format!("{:+.1}%", 100.0 * (new as f64 - old as f64) / old as f64)
}

fn gone(title: &str, findings: &[Finding]) -> Vec<String> {
    if findings.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![title.into()];
    for it in findings.iter().take(GONE_SHOWN) {
        let (severity, place) = (it.severity.name(), it.place.shown());
        lines.push(format!(
            "  {severity}[{}]: {place}: {}",
            it.rule, it.message
        ));
    }
    if findings.len() > GONE_SHOWN {
        let more = findings.len() - GONE_SHOWN;
        lines.push(format!("  and {more} more, which --format json has"));
    }
    lines.push(String::new());
    lines
}
