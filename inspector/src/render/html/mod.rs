//! One self-contained page. It has no script, and `maud` escapes every text that goes into it.

mod drawings;

use super::terminal::{notices, occurrences, position_of, verdict};
use crate::finding::{Finding, Severity};
use crate::layout::collector::Drawn;
use crate::place::file_name;
use crate::replay::Summary;
use crate::report::Report;
use crate::text::{bytes, counted, duration};
use crate::timeline::Timeline;
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Each section shows this many items, so that the page stays small for any run.
const MOST_ITEMS: usize = 200;
const MOST_TIMELINES: usize = 8;

pub fn page(report: &Report, layouts: &[Drawn], timelines: &[Timeline]) -> String {
    let program = report
        .processes
        .first()
        .map_or("", |process| file_name(&process.program));
    let (faults, notes): (Vec<&Finding>, Vec<&Finding>) = report
        .findings
        .iter()
        .partition(|finding| finding.severity > Severity::Note);
    let active: Vec<(&Summary, &Timeline)> = report
        .processes
        .iter()
        .zip(timelines)
        .filter(|(_, timeline)| !timeline.lanes.is_empty())
        .collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "omplens: " (program) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { "omplens: " (program) }
                    p { (verdict(report)) }
                    nav { a href="#findings" { "Findings" } a href="#structs" { "Structs" } a href="#time" { "Over time" } a href="#transfers" { "Transfers" } }
                    @for notice in notices(report).iter().take(MOST_ITEMS) { p.notice { (with_code(notice)) } }
                }
                h2 #findings { "Findings" }
                @if faults.is_empty() { p { "No errors or warnings." } }
                (limited(&faults, MOST_ITEMS, |fault| finding(fault)))
                (limited(&notes, MOST_ITEMS, |note| finding(note)))
                h2 #structs { "Structs" }
                @if layouts.is_empty() { p { "No struct was mapped." } }
                (limited(layouts, MOST_ITEMS, layout))
                h2 #time { "Mappings and regions over time" }
                @if active.is_empty() { p { "Nothing was mapped or allocated." } }
                (limited(&active, MOST_TIMELINES, |(process, timeline)| html! { h3 { (process.title()) } (drawings::timeline(timeline)) }))
                h2 #transfers { "Transfers by directive" }
                (transfers(report))
            }
        }
    };
    crate::text::plain(&page.into_string())
}

fn limited<T>(items: &[T], most: usize, show: impl Fn(&T) -> Markup) -> Markup {
    html! {
        @for item in items.iter().take(most) { (show(item)) }
        @if items.len() > most { p.notice { (items.len() - most) " more are left out; the JSON reports have them all." } }
    }
}

/// Sets what a message has between backquotes as code.
fn with_code(text: &str) -> Markup {
    html! { @for (index, piece) in text.split('`').enumerate() { @if index % 2 == 1 { code { (piece) } } @else { (piece) } } }
}

fn finding(finding: &Finding) -> Markup {
    let source = finding.place.source.as_deref().map(|source| {
        let subject = finding
            .subject
            .as_deref()
            .and_then(|subject| Some((position_of(subject, source)?, subject.len())));
        let (at, length) = subject.unwrap_or((0, 0));
        html! { pre { (source[..at]) mark { (source[at..at + length]) } (source[at + length..]) } }
    });
    html! {
        details class={ "card " (finding.severity.name()) } open[finding.severity > Severity::Note] {
            summary { span.badge { (finding.severity.name()) "[" (finding.rule) "]" } " " (with_code(&finding.message)) }
            p.place { (finding.place) " · " (occurrences(finding)) }
            @if let Some(source) = source { (source) }
            @if let Some(layout) = &finding.layout { (drawings::byte_maps(layout)) }
            ul {
                @for note in &finding.notes { li { (with_code(note)) } }
                @for related in &finding.related { li { span.place { (related.place) } ": " (with_code(&related.message)) } }
            }
            p.help { b { "Help: " } (with_code(&finding.help)) }
        }
    }
}

fn layout(drawn: &Drawn) -> Markup {
    let layout = &drawn.layout;
    html! {
        details.card open[!drawn.misaligned_on.is_empty()] {
            summary { code { (layout.subject) } " at " (layout.place) ": " (drawn.verdict()) }
            (drawings::byte_maps(layout))
            pre { (super::picture::full(layout).join("\n")) }
        }
    }
}

fn transfers(report: &Report) -> Markup {
    let largest = report
        .transfers
        .first()
        .map_or(1, |transfer| transfer.totals.bytes().max(1));
    let moved = |total, copies| html! { td.number { @if copies > 0 { (bytes(total)) " in " (counted(copies, "copy")) } } };
    let shown: Vec<_> = report
        .transfers
        .iter()
        .filter(|transfer| transfer.totals.bytes() > 0)
        .collect();
    html! {
        table {
            tr { th { "Directive" } th { "Variable" } th.number { "To the device" } th.number { "From the device" } th.number { "Time, at most" } th {} }
            @for transfer in shown.iter().take(MOST_ITEMS) {
                @let totals = &transfer.totals;
                tr {
                    td { (transfer.place) }
                    td { code { (transfer.subject) } }
                    (moved(totals.bytes_to_device, totals.copies_to_device))
                    (moved(totals.bytes_from_device, totals.copies_from_device))
                    td.number { (duration(totals.nanoseconds)) }
                    td.share { div style={ "width:" (format!("{:.1}", 100.0 * totals.bytes() as f64 / largest as f64)) "%" } {} }
                }
            }
        }
        (limited(&shown, MOST_ITEMS, |_| html! {}))
    }
}
