//! One self-contained page. It has no script, and `maud` escapes every text that goes into it.

mod answers;
mod byte_maps;
mod lanes;

use super::wording::{about_fix, moved, notices, occurrences, portability, position_of, verdict};
use super::{digest, picture};
use crate::analysis::drawings::Drawings;
use crate::analysis::finding::Finding;
use crate::analysis::layout::collector;
use crate::analysis::layout::collector::Drawn;
use crate::analysis::profile::Profile;
use crate::analysis::remedy::Edit;
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::analysis::timeline::Timeline;
use crate::analysis::transfers::Transfer;
use crate::input::place::{Place, file_name};
use crate::text::{counted, duration, plain};
use byte_maps::byte_maps;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::collections::BTreeSet;

/// Each section shows this many items, so that the page stays small for any run.
const MOST_ITEMS: usize = 200;
const MOST_TIMELINES: usize = 8;
const MOST_PROGRAMS_NAMED: usize = 3;
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// `drawings` are those of the report's processes, in their order.
pub fn page(report: &Report, drawings: Vec<Drawings>) -> String {
    let program = programs(report);
    let mut layouts = Vec::new();
    let mut timelines = Vec::new();
    let mut costs = Vec::new();
    let mut histories = Vec::new();
    for (process, drawn) in report.processes.iter().zip(drawings) {
        layouts.extend(drawn.layouts);
        costs.push(drawn.costs);
        histories.push(drawn.histories);
        if !drawn.timeline.lanes.is_empty() {
            timelines.push(Titled {
                title: process.title(),
                timeline: drawn.timeline,
            });
        }
    }
    let layouts = collector::merged(layouts);

    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { "omplens: " (program) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                (header(report, &program))
                h2 #findings { "Findings" }
                (findings(&report.findings))
                h2 #profile { "Profile" }
                (answers::profile(&Profile::new(&report.processes, costs)))
                h2 #variables { "Variables" }
                (answers::histories(&histories.into_iter().collect()))
                h2 #structs { "Structs" }
                @if layouts.is_empty() { p { "No struct was mapped." } }
                (limited(&layouts, MOST_ITEMS, layout))
                h2 #time { "Mappings and regions over time" }
                @if timelines.is_empty() { p { "Nothing was mapped or allocated." } }
                (limited(&timelines, MOST_TIMELINES, timeline))
                h2 #transfers { "Transfers by directive" }
                (transfers(&report.transfers))
            }
        }
    };
    plain(&page.into_string())
}

fn programs(report: &Report) -> String {
    let paths = report.processes.iter().map(|it| it.program.as_str());
    let mut names = BTreeSet::from_iter(paths.map(file_name));
    names.remove("");
    if names.len() > MOST_PROGRAMS_NAMED {
        return counted(names.len(), "program");
    }
    Vec::from_iter(names).join(", ")
}

fn header(report: &Report, program: &str) -> Markup {
    html! {
        header {
            h1 { "omplens: " (program) }
            p { (verdict(report)) }
            nav {
                a href="#findings" { "Findings" }
                a href="#profile" { "Profile" }
                a href="#variables" { "Variables" }
                a href="#structs" { "Structs" }
                a href="#time" { "Over time" }
                a href="#transfers" { "Transfers" }
            }
            @for notice in notices(report).iter().take(MOST_ITEMS) {
                p.notice { (with_code(notice)) }
            }
        }
    }
}

fn limited<T>(items: &[T], most: usize, show: impl Fn(&T) -> Markup) -> Markup {
    html! {
        @for item in items.iter().take(most) { (show(item)) }
        (left_out(items.len().saturating_sub(most)))
    }
}

fn left_out(count: usize) -> Markup {
    html! {
        @if count > 0 {
            p.notice { (count) " more are left out; the JSON reports have them all." }
        }
    }
}

/// Sets what a message has between backquotes as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

fn findings(findings: &[Finding]) -> Markup {
    let (faults, notes) =
        findings.split_at(findings.partition_point(|it| it.severity > Severity::Note));
    let (suspicions, waste) = notes.split_at(notes.partition_point(|it| !it.is_waste()));
    html! {
        @if faults.is_empty() { p { "No errors or warnings." } }
        (limited(faults, MOST_ITEMS, finding))
        @if !suspicions.is_empty() { h3 { "Suspicions, the likeliest first" } }
        (grouped(suspicions))
        @if !waste.is_empty() { h3 { "Waste, the costliest first" } }
        (grouped(waste))
    }
}

/// The notes of one rule fold into one line.
fn grouped(notes: &[Finding]) -> Markup {
    let groups = digest::by_rule(notes);
    let most = MOST_ITEMS / groups.len().max(1);
    html! {
        @for group in &groups {
            @if let [only] = group[..] {
                (finding(only))
            } @else {
                details.card.note.group {
                    summary { span.badge { "note[" (group[0].rule) "]" } " " (digest::extent(group)) }
                    (limited(group, most, |it| finding(it)))
                }
            }
        }
    }
}

fn finding(finding: &Finding) -> Markup {
    let severity = finding.severity.name();
    let mut places = finding
        .related
        .iter()
        .map(|it| &it.place)
        .chain([&finding.place]);
    let is_in_kernel = places.any(|place| place.context.is_some());
    html! {
        details class={ "card " (severity) } open[finding.severity > Severity::Note] {
            summary {
                span.badge { (severity) "[" (finding.rule) "]" }
                " " (with_code(&finding.message))
                " " span.place { (finding.place.brief()) }
            }
            p.place { (finding.place) " · " (with_code(&occurrences(finding))) }
            (source(&finding.place, finding.subject.as_deref()))
            @if let Some(layout) = &finding.layout { (byte_maps(layout)) }
            ul {
                @for note in &finding.notes { li { (with_code(note)) } }
                @for related in &finding.related {
                    li {
                        span.place { (related.place) } ": " (with_code(&related.message))
                        @if is_in_kernel { (source(&related.place, finding.subject.as_deref())) }
                    }
                }
            }
            p.help { b { "Help: " } (with_code(&finding.help)) }
            @if let Some(remark) = about_fix(finding) { p.place { (with_code(&remark)) } }
            @for edit in finding.edits() { (difference(edit)) }
        }
    }
}

fn difference(edit: &Edit) -> Markup {
    html! {
        pre {
            del { (edit.place.source.as_deref().unwrap_or_default()) }
            ins { (edit.result) }
        }
    }
}

fn source(place: &Place, subject: Option<&str>) -> Markup {
    let Some(context) = &place.context else {
        return html! {
            @if let Some(text) = &place.source { pre { (marked(text, subject, place.column)) } }
        };
    };
    html! {
        pre {
            @for (number, line) in (u64::from(context.first_line)..).zip(&context.lines) {
                @let is_own = place.line.map(u64::from) == Some(number);
                span.line.own[is_own] {
                    span.margin { (number) }
                    (marked(line, subject.filter(|_| is_own), place.column))
                }
            }
        }
    }
}

fn marked(text: &str, subject: Option<&str>, column: Option<u32>) -> Markup {
    if let Some(name) = subject
        && let Some(at) = position_of(name, text, column)
    {
        return html! { (text[..at]) mark { (name) } (text[at + name.len()..]) };
    }
    html! { (text) }
}

fn layout(drawn: &Drawn) -> Markup {
    let layout = &drawn.layout;
    html! {
        details.card open[!drawn.misaligned_on.is_empty()] {
            summary { code { (layout.subject) } " at " (layout.place) ": " (portability(drawn)) }
            (byte_maps(layout))
            pre { (picture::full(layout).join("\n")) }
        }
    }
}

struct Titled {
    title: String,
    timeline: Timeline,
}

fn timeline(titled: &Titled) -> Markup {
    html! {
        h3 { (titled.title) }
        (lanes::lanes(&titled.timeline))
    }
}

fn transfers(transfers: &[Transfer]) -> Markup {
    let shown: Vec<_> = transfers
        .iter()
        .filter(|it| it.totals.traffic.bytes() > 0)
        .collect();
    let largest = shown.first().map_or(1, |it| it.totals.traffic.bytes());
    html! {
        table {
            tr {
                th { "Directive" }
                th { "Variable" }
                th.number { "To the device" }
                th.number { "From the device" }
                th.number { "Time" }
                th {}
            }
            @for it in shown.iter().take(MOST_ITEMS) { (transfer(it, largest)) }
        }
        (left_out(shown.len().saturating_sub(MOST_ITEMS)))
    }
}

fn transfer(transfer: &Transfer, largest: u64) -> Markup {
    let totals = &transfer.totals;
    let percent = 100.0 * totals.traffic.bytes() as f64 / largest as f64;
    html! {
        tr {
            td { (transfer.place) }
            td { code { (transfer.subject) } }
            (copies_cell(totals.traffic.bytes_to_device, totals.traffic.copies_to_device))
            (copies_cell(totals.traffic.bytes_from_device, totals.traffic.copies_from_device))
            td.number {
                @if totals.unmeasured == 0 { (duration(totals.nanoseconds)) } @else { "not measured" }
            }
            td.share { div style=(format!("width:{percent:.1}%")) {} }
        }
    }
}

fn copies_cell(size: u64, copies: u64) -> Markup {
    html! { td.number { @if copies > 0 { (moved(size, copies)) } } }
}
