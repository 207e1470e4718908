//! The report as a compiler would print it.

use super::picture;
use crate::finding::{Finding, Severity};
use crate::report::Report;
use crate::text::{self, counted, number_list, plain};
use crate::transfers::Transfer;
use anstyle::{AnsiColor, Style};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// Without `--notes`, this many of each rule's notes get a line.
const NOTES_A_RULE: usize = 3;
const TRANSFERS_SHOWN: usize = 5;
const PROCESSES_NAMED: usize = 5;

pub struct Terminal<'a> {
    out: &'a mut dyn Write,
    colour: bool,
}

impl<'a> Terminal<'a> {
    /// `stream` is where `out` goes, and decides about colour.
    pub fn new(out: &'a mut dyn Write, stream: &impl anstream::stream::RawStream) -> Self {
        Self {
            out,
            colour: anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never,
        }
    }

    pub fn report(&mut self, report: &Report, all_notes: bool) -> io::Result<()> {
        self.findings(&report.findings, all_notes)?;
        self.transfers(report)?;
        for notice in notices(report) {
            self.notice(&notice)?;
        }
        self.notice(&verdict(report))
    }

    fn transfers(&mut self, report: &Report) -> io::Result<()> {
        let moved = |bytes, copies| {
            if copies == 0 {
                "-".into()
            } else {
                format!("{} in {}", text::bytes(bytes), counted(copies, "copy"))
            }
        };
        let row = |Transfer {
                       place,
                       subject,
                       totals,
                   }: &Transfer| {
            let (to, from) = (
                moved(totals.bytes_to_device, totals.copies_to_device),
                moved(totals.bytes_from_device, totals.copies_from_device),
            );
            vec![format!("  {place}"), subject.clone(), to, from]
        };
        let rows: Vec<_> = report
            .transfers
            .iter()
            .filter(|transfer| transfer.totals.bytes() > 0)
            .take(TRANSFERS_SHOWN)
            .map(row)
            .collect();
        if rows.is_empty() {
            return Ok(());
        }
        let heading = [
            "largest transfers",
            "variable",
            "to the device",
            "from the device",
        ]
        .map(String::from)
        .into();
        writeln!(
            self.out,
            "{}\n",
            plain(&text::table(&[vec![heading], rows].concat(), &[2, 3]).join("\n"))
        )
    }

    pub fn notice(&mut self, notice: &str) -> io::Result<()> {
        writeln!(
            self.out,
            "{} {}",
            self.paint(Style::new().bold(), "omplens:"),
            plain(notice)
        )
    }

    pub fn findings(&mut self, findings: &[Finding], all_notes: bool) -> io::Result<()> {
        let (shown, notes): (Vec<&Finding>, Vec<&Finding>) = findings
            .iter()
            .partition(|it| all_notes || it.severity > Severity::Note);
        shown.iter().try_for_each(|finding| self.finding(finding))?;
        for (index, note) in notes.iter().enumerate() {
            if notes[..index]
                .iter()
                .filter(|earlier| earlier.rule == note.rule)
                .count()
                < NOTES_A_RULE
            {
                writeln!(
                    self.out,
                    "{}: {}: {}",
                    self.label(note),
                    plain(&note.place.to_string()),
                    plain(&note.message)
                )?;
            }
        }
        match notes.len() {
            0 => Ok(()),
            count => writeln!(
                self.out,
                "  --notes shows {} in full, with what to change\n",
                counted(count as u64, "note")
            ),
        }
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour {
            format!("{style}{}{style:#}", plain(text))
        } else {
            plain(text)
        }
    }

    fn label(&self, finding: &Finding) -> String {
        self.paint(
            style(finding.severity),
            &format!("{}[{}]", finding.severity.name(), finding.rule),
        )
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        let (place, frame) = (&finding.place, AnsiColor::Blue.on_default().bold());
        let lines: Vec<String> = place
            .source
            .iter()
            .flat_map(|source| source.lines())
            .map(plain)
            .collect();
        let first_line = u64::from(place.line.unwrap_or(0));
        let width = (first_line + lines.len().saturating_sub(1) as u64)
            .to_string()
            .len()
            .max(2);
        let margin =
            |number: &str, mark: &str| self.paint(frame, &format!("{number:>width$} {mark}"));
        let column = place
            .column
            .filter(|_| place.file.is_some())
            .map(|column| format!(":{column}"))
            .unwrap_or_default();

        let mut text = vec![
            format!(
                "{}: {}",
                self.label(finding),
                self.paint(Style::new().bold(), &finding.message)
            ),
            format!(
                "{:width$}{} {}{column}",
                "",
                self.paint(frame, "-->"),
                plain(&place.to_string())
            ),
            margin("", "|"),
        ];
        let mut subject = finding.subject.as_deref();
        for (number, line) in (first_line..).zip(&lines) {
            text.push(format!("{} {line}", margin(&number.to_string(), "|")));
            if let Some((at, name)) =
                subject.and_then(|name| Some((position_of(name, line)?, name)))
            {
                let carets = self.paint(style(finding.severity), &"^".repeat(name.width()));
                text.push(format!(
                    "{} {}{carets}",
                    margin("", "|"),
                    " ".repeat(line[..at].width())
                ));
                subject = None;
            }
        }
        text.extend((!lines.is_empty()).then(|| margin("", "|")));
        if let Some(layout) = &finding.layout {
            text.extend(
                picture::brief(layout)
                    .iter()
                    .map(|line| format!("{}  {}", margin("", "|"), plain(line))),
            );
            text.push(margin("", "|"));
        }
        let related = finding
            .related
            .iter()
            .map(|related| format!("{}: {}", related.place, related.message));
        let notes = finding
            .notes
            .iter()
            .cloned()
            .chain(related)
            .chain([occurrences(finding)]);
        text.extend(notes.map(|note| format!("{} note: {}", margin("", "="), plain(&note))));
        text.push(format!(
            "{} {} {}",
            margin("", "="),
            self.paint(Style::new().bold(), "help:"),
            plain(&finding.help)
        ));
        writeln!(self.out, "{}\n", text.join("\n"))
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

/// Where a name stands by itself, and not as part of a longer one.
pub fn position_of(name: &str, line: &str) -> Option<usize> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let stands_alone = |at: &usize| {
        !line[..*at].ends_with(|c| is_word(c) || c == '.')
            && !line[at + name.len()..].starts_with(is_word)
    };
    line.match_indices(name)
        .map(|(at, _)| at)
        .find(stands_alone)
}

pub fn occurrences(finding: &Finding) -> String {
    let listed = |prefix: &str, numbers: Vec<i64>| match numbers.len() {
        0 => String::new(),
        count => format!(
            "{prefix}{} {}",
            if count == 1 { "" } else { "s" },
            number_list(numbers)
        ),
    };
    let cost = finding.bytes.zip(finding.nanoseconds);
    format!(
        "seen {}{}{}{}",
        counted(finding.count, "time"),
        listed(" on device", finding.devices.iter().copied().collect()),
        listed(
            " in rank",
            finding.ranks.iter().map(|rank| i64::from(*rank)).collect()
        ),
        cost.map(|(bytes, time)| format!(
            ": {} and up to {}",
            text::bytes(bytes),
            text::duration(time)
        ))
        .unwrap_or_default(),
    )
}

/// Everything that limits the report.
pub fn notices(report: &Report) -> Vec<String> {
    let unchecked = (!report.needs_deep.is_empty() && report.summary.constructs > 0)
        .then(|| format!("--deep would also check {}", report.needs_deep.join(", ")));
    report
        .notices
        .iter()
        .cloned()
        .chain(endings(report))
        .chain(unchecked)
        .collect()
}

/// How the processes without a clean end were stopped.
fn endings(report: &Report) -> Vec<String> {
    let cut: Vec<_> = report
        .processes
        .iter()
        .filter(|process| !process.exited && process.pid != 0)
        .collect();
    let mut lines = Vec::new();
    for process in cut.iter().take(PROCESSES_NAMED) {
        let mut places: Vec<String> = process
            .in_flight
            .iter()
            .map(|it| format!("the {} at {}", it.directive, it.place))
            .collect();
        places.sort();
        places.dedup();
        lines.push(match places.is_empty() {
            true => format!("the trace of {} has no end: the process was killed, crashed, called _exit or exec, or still runs", process.title()),
            false => format!("{} ended inside {}", process.title(), places.join(" and ")),
        });
    }
    lines.extend(
        (cut.len() > PROCESSES_NAMED)
            .then(|| format!("{} more traces have no end", cut.len() - PROCESSES_NAMED)),
    );
    lines
}

pub fn verdict(report: &Report) -> String {
    let count = |severity| {
        report
            .findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count() as u64
    };
    let totals = &report.summary;
    let idle = if totals.constructs == 0 {
        "; no target construct ran"
    } else {
        ""
    };
    let silenced = if totals.silenced > 0 {
        format!("; {} silenced", totals.silenced)
    } else {
        String::new()
    };
    format!(
        "{}, {} and {} in {} and {}{silenced}{idle}",
        counted(count(Severity::Error), "error"),
        counted(count(Severity::Warning), "warning"),
        counted(count(Severity::Note), "note"),
        counted(totals.processes as u64, "process"),
        counted(totals.kernels, "kernel"),
    )
}
