//! The report as a compiler would print it.

use super::wording::{self, notices, occurrences, position_of, verdict};
use super::{digest, picture};
use crate::analysis::finding::Finding;
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::analysis::transfers::Transfer;
use crate::input::place::Place;
use crate::text::{Align, Table, counted, plain};
use anstyle::{AnsiColor, Style};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// In brief, notes get this many lines.
const SUSPICIONS_SHOWN: usize = 8;
const WASTE_SHOWN: usize = 6;
/// More notes than this would push the errors and warnings off the screen, so they are only counted.
const NOTES_BESIDE_FAULTS: usize = 5;
/// Of a longer directive, only the first line and the subject's are shown.
const LONGEST_STATEMENT: usize = 12;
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
        let has_faults = brief.len() < findings.len();
        if has_faults && brief.len() > NOTES_BESIDE_FAULTS {
            return self.notes_by_rule(&brief);
        }
        self.brief_notes(&brief)
    }

    fn notes_by_rule(&mut self, notes: &[&Finding]) -> io::Result<()> {
        for group in digest::by_rule(notes.iter().copied()) {
            let label = self.label(group[0]);
            writeln!(self.out, "{label}: {}", digest::extent(&group))?;
        }
        self.offer_notes(notes.len(), 0)
    }

    fn brief_notes(&mut self, notes: &[&Finding]) -> io::Result<()> {
        if notes.is_empty() {
            return Ok(());
        }
        let (waste, suspicions): (Vec<_>, Vec<_>) = notes.iter().partition(|it| it.is_waste());
        let mut shown = self.digest(
            "suspicions, the likeliest first",
            &suspicions,
            SUSPICIONS_SHOWN,
        )?;
        shown += self.digest("waste, the costliest first", &waste, WASTE_SHOWN)?;
        self.offer_notes(notes.len(), notes.len() - shown)
    }

    fn offer_notes(&mut self, all: usize, hidden: usize) -> io::Result<()> {
        let all = counted(all, "note");
        let hidden = match hidden {
            0 => String::new(),
            count => format!("{count} hidden; "),
        };
        writeln!(
            self.out,
            "  {hidden}--notes shows {all} in full, with what to change\n"
        )
    }

    /// Gives the number of notes that it has named.
    fn digest(&mut self, title: &str, notes: &[&Finding], most: usize) -> io::Result<usize> {
        if !notes.is_empty() {
            writeln!(self.out, "{}", self.paint(BOLD, title))?;
        }
        let mut shown = 0;
        for entry in digest::entries(notes, most) {
            writeln!(
                self.out,
                "{}: {}",
                self.label(entry.first),
                plain(&entry.text())
            )?;
            shown += entry.named();
        }
        Ok(shown)
    }

    fn transfers(&mut self, transfers: &[Transfer]) -> io::Result<()> {
        let largest: Vec<&Transfer> = transfers
            .iter()
            .filter(|transfer| transfer.totals.traffic.bytes() > 0)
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
                &format!("  {}", transfer.place.shown()),
                &transfer.subject,
                &moved(
                    totals.traffic.bytes_to_device,
                    totals.traffic.copies_to_device,
                ),
                &moved(
                    totals.traffic.bytes_from_device,
                    totals.traffic.copies_from_device,
                ),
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
            notes.push(format!("{}: {}", related.place.shown(), related.message));
        }
        notes.push(occurrences(finding));
        for note in notes {
            lines.push(format!("{aside} note: {}", plain(&note)));
        }
        let help = self.paint(BOLD, "help:");
        lines.push(format!("{aside} {help} {}", plain(&finding.help)));
        if let Some(remark) = wording::about_fix(finding) {
            lines.push(format!("{aside} fix: {}", plain(&remark)));
        }
        writeln!(self.out, "{}\n", lines.join("\n"))
    }

    /// The statement, with carets under the first mention of the subject.
    fn source(&self, finding: &Finding, width: usize) -> Vec<String> {
        let source = finding.place.source.as_deref().unwrap_or_default();
        let bar = self.margin(width, "", "|");
        let is_short = source.lines().count() <= LONGEST_STATEMENT;
        let mut unmarked = finding.subject.as_deref();
        let mut lines = Vec::new();
        for (number, line) in (first_line(&finding.place)..).zip(source.lines()) {
            let line = plain(line);
            let margin = self.margin(width, &number.to_string(), "|");
            let at = unmarked.and_then(|name| position_of(name, &line, finding.place.column));
            if is_short || lines.is_empty() || at.is_some() {
                lines.push(format!("{margin} {line}"));
            }
            if let (Some(name), Some(at)) = (unmarked, at) {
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
        Some(column) if place.file.is_some() => format!("{}:{column}", place.shown()),
        _ => place.shown(),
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
