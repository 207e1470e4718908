//! The report as a compiler would print it.

use super::picture;
use super::wording::{self, notices, occurrences, position_of, verdict};
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::report::Report;
use crate::analysis::transfers::Transfer;
use crate::input::place::Place;
use crate::text::{Align, Table, counted, plain};
use anstyle::{AnsiColor, Style};
use std::collections::BTreeMap;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// In brief, this many of each rule's notes get a line.
const NOTES_A_RULE: usize = 3;
const TRANSFERS_SHOWN: usize = 5;
const NARROWEST_MARGIN: usize = 2;
const BOLD: Style = Style::new().bold();
const FRAME: Style = AnsiColor::Blue.on_default().bold();

#[derive(Clone, Copy, PartialEq)]
pub enum Notes {
    Brief,
    Full,
}

impl Notes {
    /// Notes that can fail a run are always shown in full.
    pub fn for_options(are_asked_for: bool, fail_on: Severity) -> Self {
        if are_asked_for || fail_on == Severity::Note {
            Self::Full
        } else {
            Self::Brief
        }
    }
}

pub struct Terminal<'a> {
    out: &'a mut dyn Write,
    has_colour: bool,
    notes: Notes,
}

impl<'a> Terminal<'a> {
    /// `stream` is where `out` goes, and decides about colour.
    pub fn new(
        out: &'a mut dyn Write,
        stream: &impl anstream::stream::RawStream,
        notes: Notes,
    ) -> Self {
        Self {
            out,
            has_colour: anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never,
            notes,
        }
    }

    pub fn report(&mut self, report: &Report) -> io::Result<()> {
        self.body(report)?;
        self.notice(&verdict(report))
    }

    /// All but the last line.
    pub fn body(&mut self, report: &Report) -> io::Result<()> {
        self.findings(&report.findings)?;
        self.transfers(&report.transfers)?;
        for notice in notices(report) {
            self.notice(&notice)?;
        }
        Ok(())
    }

    pub fn notice(&mut self, notice: &str) -> io::Result<()> {
        let name = self.paint(BOLD, "omplens:");
        writeln!(self.out, "{name} {}", plain(notice))
    }

    pub fn findings(&mut self, findings: &[Finding]) -> io::Result<()> {
        let mut brief = Vec::new();
        for finding in findings {
            if finding.severity == Severity::Note && self.notes == Notes::Brief {
                brief.push(finding);
            } else {
                self.finding(finding)?;
            }
        }
        self.brief_notes(&brief)
    }

    fn brief_notes(&mut self, notes: &[&Finding]) -> io::Result<()> {
        if notes.is_empty() {
            return Ok(());
        }
        let mut by_rule: BTreeMap<&str, usize> = BTreeMap::new();
        for note in notes {
            let seen = by_rule.entry(note.rule).or_default();
            *seen += 1;
            if *seen <= NOTES_A_RULE {
                let mut line = plain(&format!("{}: {}", note.place, note.message));
                if note.earlier_build {
                    line += &format!(" ({})", wording::EARLIER_BUILD);
                }
                writeln!(self.out, "{}: {line}", self.label(note))?;
            }
        }
        let all = counted(notes.len(), "note");
        writeln!(
            self.out,
            "  --notes shows {all} in full, with what to change\n"
        )
    }

    fn transfers(&mut self, transfers: &[Transfer]) -> io::Result<()> {
        let largest: Vec<&Transfer> = transfers
            .iter()
            .filter(|transfer| transfer.totals.bytes() > 0)
            .take(TRANSFERS_SHOWN)
            .collect();
        if largest.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&[Align::Left, Align::Left, Align::Right, Align::Right]);
        table.row(&[
            "largest transfers",
            "variable",
            "to the device",
            "from the device",
        ]);
        for transfer in largest {
            let totals = &transfer.totals;
            table.row(&[
                &format!("  {}", transfer.place),
                &transfer.subject,
                &moved(totals.bytes_to_device, totals.copies_to_device),
                &moved(totals.bytes_from_device, totals.copies_from_device),
            ]);
        }
        writeln!(self.out, "{}\n", table.lines("").join("\n"))
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        let width = margin_width(&finding.place);
        let bar = self.margin(width, "", "|");
        let aside = self.margin(width, "", "=");
        let message = self.paint(BOLD, &finding.message);
        let arrow = self.paint(FRAME, "-->");
        let mut lines = vec![
            format!("{}: {message}", self.label(finding)),
            format!("{:width$}{arrow} {}", "", plain(&location(&finding.place))),
            bar.clone(),
        ];
        lines.extend(self.source(finding, width));
        if let Some(layout) = &finding.layout {
            lines.extend(picture::brief(layout, &format!("{bar}  ")));
            lines.push(bar);
        }

        let mut notes = finding.notes.clone();
        for related in &finding.related {
            notes.push(format!("{}: {}", related.place, related.message));
        }
        notes.push(occurrences(finding));
        for note in notes {
            lines.push(format!("{aside} note: {}", plain(&note)));
        }
        let help = self.paint(BOLD, "help:");
        lines.push(format!("{aside} {help} {}", plain(&finding.help)));
        writeln!(self.out, "{}\n", lines.join("\n"))
    }

    /// The statement, with carets under the first mention of the subject.
    fn source(&self, finding: &Finding, width: usize) -> Vec<String> {
        let source = finding.place.source.as_deref().unwrap_or_default();
        let bar = self.margin(width, "", "|");
        let mut unmarked = finding.subject.as_deref();
        let mut lines = Vec::new();
        for (number, line) in (first_line(&finding.place)..).zip(source.lines()) {
            let line = plain(line);
            let margin = self.margin(width, &number.to_string(), "|");
            lines.push(format!("{margin} {line}"));
            if let Some(name) = unmarked
                && let Some(at) = position_of(name, &line, finding.place.column)
            {
                let indent = " ".repeat(line[..at].width());
                let carets = self.paint(style(finding.severity), &"^".repeat(name.width()));
                lines.push(format!("{bar} {indent}{carets}"));
                unmarked = None;
            }
        }
        if !lines.is_empty() {
            lines.push(bar);
        }
        lines
    }

    fn margin(&self, width: usize, number: &str, mark: &str) -> String {
        self.paint(FRAME, &format!("{number:>width$} {mark}"))
    }

    fn label(&self, finding: &Finding) -> String {
        let label = format!("{}[{}]", finding.severity.name(), finding.rule);
        self.paint(style(finding.severity), &label)
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.has_colour {
            format!("{style}{}{style:#}", plain(text))
        } else {
            plain(text)
        }
    }
}

fn moved(size: u64, copies: u64) -> String {
    if copies == 0 {
        return "-".into();
    }
    wording::moved(size, copies)
}

fn first_line(place: &Place) -> u64 {
    place.line.unwrap_or(0).into()
}

fn margin_width(place: &Place) -> usize {
    let lines = place.source.as_deref().unwrap_or_default().lines().count();
    let last_line = first_line(place) + lines.saturating_sub(1) as u64;
    last_line.to_string().len().max(NARROWEST_MARGIN)
}

fn location(place: &Place) -> String {
    match place.column {
        Some(column) if place.file.is_some() => format!("{place}:{column}"),
        _ => place.to_string(),
    }
}

fn style(severity: Severity) -> Style {
    let colour = match severity {
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note => AnsiColor::Green,
    };
    colour.on_default().bold()
}
