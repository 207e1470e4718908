//! What every format says in the same words.

use crate::analysis::finding::Finding;
use crate::analysis::layout::collector::Drawn;
use crate::analysis::replay::{Analysed, Gap, Summary, Traces};
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::input::place::Place;
use crate::text::{bytes, counted, duration, number_list, quoted_list};
use omplens_core::llvm::Llvm;
use std::collections::BTreeSet;

const PROCESSES_NAMED: usize = 5;
const PLACES_NAMED: usize = 3;
const COMMANDS_NAMED: usize = 3;
pub const EARLIER_BUILD: &str = "only in an earlier build";
pub const RESTS_ON_RUNS: &str =
    "removing a copy rests on the runs that were seen; another input may need it";

/// Whether `omplens fix` mends a finding, if its rule ever has an edit.
pub fn about_fix(finding: &Finding) -> Option<String> {
    if let Some(reason) = &finding.no_fix {
        return Some(format!("no edit, because {reason}"));
    }
    let edit = finding.edits().first()?;
    let option = if finding.is_waste() { " --waste" } else { "" };
    let does = if edit.is_insertion() {
        "adds it before"
    } else {
        "edits the directive at"
    };
    Some(format!(
        "`omplens fix{option}` {does} {}",
        edit.place.shown()
    ))
}

/// The report's last line.
pub fn verdict(report: &Report) -> String {
    unchecked(report).unwrap_or_else(|| counts(report))
}

/// What stands in place of the counts if the run has a gap.
pub fn unchecked(report: &Report) -> Option<String> {
    let open = gap_lines(report.gaps.iter().filter(|gap| !gap.accepted));
    let first = open.first()?;
    Some(match open.len() - 1 {
        0 => format!("unchecked: {first}"),
        others => format!(
            "unchecked: {first}; see also {} above",
            counted(others, "other gap")
        ),
    })
}

/// A line for each cause, with its places and its cure.
fn gap_lines<'a>(gaps: impl Iterator<Item = &'a Gap>) -> Vec<String> {
    let mut by_cause: Vec<(&Gap, Vec<String>)> = Vec::new();
    for gap in gaps {
        let place = (gap.place != Place::default()).then(|| gap.place.shown());
        match by_cause
            .iter_mut()
            .find(|(first, _)| first.cause == gap.cause)
        {
            Some((_, places)) => places.extend(place),
            None => by_cause.push((gap, Vec::from_iter(place))),
        }
    }

    let mut lines = Vec::new();
    for (Gap { cause, cure, .. }, places) in by_cause {
        let shown = places[..places.len().min(PLACES_NAMED)].join(", ");
        lines.push(match places.len() {
            0 => format!("{cause}; {cure}"),
            1..=PLACES_NAMED => format!("{cause} ({shown}); {cure}"),
            all => format!("{cause} ({shown} and {} more); {cure}", all - PLACES_NAMED),
        });
    }
    lines
}

fn counts(report: &Report) -> String {
    let totals = &report.summary;
    let mut text = format!(
        "{}, {} and {} in {} and {}",
        counted(report.count(Severity::Error), "error"),
        counted(report.count(Severity::Warning), "warning"),
        counted(report.count(Severity::Note), "note"),
        counted(totals.processes, "process"),
        counted(totals.kernels, "kernel")
    );
    if totals.silenced > 0 {
        text += &format!("; {} silenced", totals.silenced);
    }
    if totals.dry_run {
        text += "; dry run, without a device";
    }
    if !report.gaps.is_empty() {
        text += &format!("; {} accepted", counted(report.gaps.len(), "gap"));
    }
    let is_lost = |process: &Summary| process.is_blank && !process.account.gaps.is_empty();
    if report.processes.iter().any(is_lost) {
        text += "; some calls are missing from the traces";
    } else if totals.constructs == 0 {
        text += "; no target construct ran";
    }
    text
}

/// What limits an answer from these traces.
pub fn caveats<Output>(traces: &Traces, processes: &[Analysed<Output>]) -> BTreeSet<String> {
    let summaries = processes.iter().map(|it| &it.summary);
    let mut caveats = traces.debug_info.problems();
    caveats.extend(traces.notices.iter().cloned());
    caveats.extend(endings(summaries.clone()));
    for summary in summaries {
        caveats.extend(summary.account.notices.iter().cloned());
        caveats.extend(summary.account.gaps.iter().map(|gap| gap.cause.clone()));
        if !summary.rebuilt.is_empty() {
            caveats.insert("the traces hold runs from before a rebuild too".into());
        }
    }
    caveats
}

/// What limits the report, whatever the mode of its runs.
pub fn notices_of_input(report: &Report) -> Vec<String> {
    let mut notices = Vec::from_iter(report.notices.iter().cloned());
    notices.extend(endings(report.processes.iter()));
    for line in gap_lines(report.gaps.iter().filter(|gap| gap.accepted)) {
        notices.push(format!("accepted as unchecked: {line}"));
    }
    // The first is the report's last line.
    for line in gap_lines(report.gaps.iter().filter(|gap| !gap.accepted))
        .iter()
        .skip(1)
    {
        notices.push(format!("also unchecked: {line}"));
    }
    notices
}

fn endings<'a>(processes: impl Iterator<Item = &'a Summary>) -> Vec<String> {
    let mut notices = Vec::new();
    // An empty file stands for no process, and has a notice of its own.
    let cut: Vec<&Summary> = processes
        .filter(|process| !process.exited && !process.is_blank)
        .collect();
    for process in cut.iter().take(PROCESSES_NAMED) {
        notices.push(ending(process));
    }
    if cut.len() > PROCESSES_NAMED {
        let more = cut.len() - PROCESSES_NAMED;
        notices.push(format!("{more} more traces have no end"));
    }
    notices
}

/// Everything that limits the report.
pub fn notices(report: &Report) -> Vec<String> {
    let mut notices = notices_of_input(report);
    if !report.needs_device.is_empty() {
        notices.push(format!(
            "a dry run cannot check what kernels touch, nor {}; for those, build for the host \
             plugin with the options that `omplens flags` prints, and run with offloading on and \
             --sanitize",
            report.needs_device.join(", ")
        ));
    }
    let has_judged = |it: &Summary| it.constructs > 0 && it.unchecked.is_none();
    if !report.needs_deep.is_empty() && report.processes.iter().any(has_judged) {
        let rules = report.needs_deep.join(", ");
        notices.push(format!("--deep would also check {rules}"));
    }
    if report.processes.iter().any(|it| it.could_check_kernels) {
        notices.push(
            "--sanitize would also check what the kernels and the host read and write".into(),
        );
    }
    notices
}

/// How a process without a clean end was stopped.
fn ending(process: &Summary) -> String {
    let title = process.title();
    if process.in_flight.is_empty() {
        return format!(
            "the trace of {title} has no end: the process was killed, crashed, called _exit or \
             exec, or still runs"
        );
    }
    let mut places = Vec::new();
    for construct in &process.in_flight {
        places.push(format!(
            "the {} at {}",
            construct.directive,
            construct.place.shown()
        ));
    }
    places.sort();
    places.dedup();
    format!("{title} ended inside {}", places.join(" and "))
}

pub fn occurrences(finding: &Finding) -> String {
    let mut text = format!("seen {}", counted(finding.count, "time"));
    text += &numbered(" on device", &finding.devices);
    text += &numbered(" in rank", &finding.ranks);
    if let Some(size) = finding.bytes {
        text += &format!(": {}", bytes(size));
    }
    if let Some(time) = finding.nanoseconds {
        text += &format!(" and about {}", duration(time));
    }
    if !finding.commands.is_empty() {
        let commands = Vec::from_iter(finding.commands.iter().map(String::as_str));
        text += &format!("; in {}", quoted_list(&commands, COMMANDS_NAMED));
    }
    if finding.earlier_build {
        text += &format!("; {EARLIER_BUILD}");
    }
    text
}

pub fn numbered<N: Copy + Into<i64>>(noun: &str, numbers: &BTreeSet<N>) -> String {
    let numbers: Vec<i64> = numbers.iter().map(|it| (*it).into()).collect();
    match numbers.len() {
        0 => String::new(),
        1 => format!("{noun} {}", numbers[0]),
        _ => format!("{noun}s {}", number_list(&numbers)),
    }
}

/// "16 bytes in 2 copies"
pub fn moved(size: u64, copies: u64) -> String {
    format!("{} in {}", bytes(size), counted(copies, "copy"))
}

/// Which runtimes place a struct well.
pub fn portability(drawn: &Drawn) -> String {
    if drawn.layout.r#type.is_none() {
        let remedy = match drawn.layout.place.file {
            Some(_) => "the debug information lacks",
            None => "-g would add",
        };
        return format!("{remedy} the members' names, types and alignments");
    }
    let mut fine = Vec::new();
    let mut broken = Vec::new();
    for major in Llvm::all().map(Llvm::major) {
        if drawn.misaligned_on.contains(&major) {
            broken.push(major.into());
        } else {
            fine.push(major.into());
        }
    }
    let fine = number_list(&fine);
    let broken = number_list(&broken);
    if broken.is_empty() {
        format!("fine on LLVM {fine}")
    } else if fine.is_empty() {
        format!("misaligned on LLVM {broken}")
    } else {
        format!("fine on LLVM {fine}, misaligned on {broken}")
    }
}

/// Where a name stands by itself, and not as part of a longer one: its last such place up to
/// `column`, or else its first.
pub fn position_of(name: &str, line: &str, column: Option<u32>) -> Option<usize> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut position = None;
    for (at, _) in line.match_indices(name) {
        let continues_a_name = line[..at].ends_with(|c| is_word(c) || c == '.');
        let is_continued = line[at + name.len()..].starts_with(is_word);
        let is_closer = position.is_none() || at < column.unwrap_or(0) as usize;
        if !continues_a_name && !is_continued && is_closer {
            position = Some(at);
        }
    }
    position
}
