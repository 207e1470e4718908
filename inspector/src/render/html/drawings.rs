//! Byte maps and timelines, as inline SVG.

use crate::layout::{Layout, Row, State};
use crate::text::{bytes, counted, duration};
use crate::timeline::{Lane, Timeline};
use maud::{Markup, html};
use std::fmt::Write;

const LEFT: f64 = 64.0;
const WIDTH: f64 = 880.0;
const LETTER_WIDTH: f64 = 7.4;
const MOST_BOXES: usize = 200;
/// A long member is drawn as if it had this many bytes, so that short ones stay visible.
const LONGEST_DRAWN: u64 = 64;

fn class(state: State) -> &'static str {
    match state {
        State::Mapped | State::PartlyMapped => "mapped",
        State::Misaligned => "misaligned",
        State::Gap => "gap",
        State::NotMapped => "unmapped",
        State::Hole => "hole",
    }
}

/// The struct on the host, and under it the device block, which starts at the left edge.
pub fn byte_maps(layout: &Layout) -> Markup {
    // A nested struct is drawn through its members.
    let is_leaf = |index: &usize| {
        layout
            .rows
            .get(index + 1)
            .is_none_or(|next| next.depth <= layout.rows[*index].depth)
    };
    let rows: Vec<&Row> = (0..layout.rows.len())
        .filter(is_leaf)
        .take(MOST_BOXES)
        .map(|index| &layout.rows[index])
        .collect();
    let drawn_size = |size: u64| size.clamp(1, LONGEST_DRAWN) as f64;
    let padding = layout.padding as f64;
    let scale =
        WIDTH / (rows.iter().map(|row| drawn_size(row.size)).sum::<f64>() + padding).max(1.0);
    let (mut host, mut device, mut boxes) = (LEFT, LEFT + padding * scale, Vec::new());
    for row in rows {
        let (width, name) = (
            drawn_size(row.size) * scale,
            row.member.as_deref().unwrap_or("hole"),
        );
        let needs = row
            .needs
            .map(|needs| format!(", needs {needs}"))
            .unwrap_or_default();
        let tip = format!(
            "{name}: {}{needs} {}",
            counted(row.size, "byte"),
            row.state.remark()
        );
        boxes.push(byte_box(
            (host, 18.0, width),
            class(row.state).replace("misaligned", "mapped"),
            name,
            &format!("+{}", row.offset),
            &tip,
        ));
        let is_inside = |offset: &i64| *offset >= layout.padding as i64 || row.state != State::Hole;
        if let Some(offset) = row.device_offset.filter(is_inside) {
            let label = if row.state == State::Misaligned {
                format!("{offset:+}{needs}")
            } else {
                format!("{offset:+}")
            };
            boxes.push(html! { polygon.link points={ (host) ",48 " (host + width) ",48 " (device + width) ",78 " (device) ",78" } {} });
            boxes.push(byte_box(
                (device, 78.0, width),
                class(row.state).into(),
                name,
                &label,
                &tip,
            ));
            device += width;
        }
        host += width;
    }
    html! {
        figure {
            svg viewBox="0 0 950 128" role="img" aria-label={ "host and device bytes of " (layout.subject) } {
                text x="0" y="38" { "host" }
                text x="0" y="98" { "device" }
                @if layout.padding > 0 { (byte_box((LEFT, 78.0, padding * scale), "padding".into(), "padding", "+0", &layout.why)) }
                @for drawn in boxes { (drawn) }
            }
            figcaption {
                (layout.heading())
                @for (class, meaning) in [("mapped", "mapped"), ("misaligned", "misaligned"), ("gap", "allocated, never copied"), ("unmapped", "not mapped"), ("padding", "padding"), ("hole", "hole")] {
                    span class={ "key " (class) } {} (meaning)
                }
            }
        }
    }
}

fn byte_box(
    (x, y, width): (f64, f64, f64),
    class: String,
    name: &str,
    offset: &str,
    tip: &str,
) -> Markup {
    let fits = |text: &str| text.chars().count() as f64 * LETTER_WIDTH + 4.0 <= width;
    let name = [name, name.rsplit([' ', '*']).next().unwrap_or(name)]
        .into_iter()
        .find(|name| fits(name));
    html! {
        g {
            title { (tip) }
            rect class=(class) x=(x) y=(y) width=(width) height="30" {}
            @if let Some(name) = name { text x=(x + width / 2.0) y=(y + 20.0) text-anchor="middle" { (name) } }
            @if fits(offset) { text class={ "offset " (class) "-text" } x=(x) y=(if y < 50.0 { y - 5.0 } else { y + 44.0 }) { (offset) } }
        }
    }
}

pub fn timeline(timeline: &Timeline) -> Markup {
    let buckets = timeline.buckets();
    html! {
        table.lanes {
            @for lane in &timeline.lanes {
                @let peak = lane.peaks.iter().copied().max().unwrap_or(0);
                tr {
                    td { code { (lane.name) } }
                    td.number { (bytes(peak)) }
                    td { svg viewBox={ "0 0 " (buckets) " 20" } preserveAspectRatio="none" { path class=(if lane.is_region { "padding" } else { "mapped" }) d=(outline(lane, peak)) {} } }
                }
            }
            tr { td {} td.number { "peak" } td { "0" span.end { (duration(timeline.bucket_nanoseconds.saturating_mul(buckets as u64))) } } }
        }
    }
}

/// A step for each change of height, scaled to the lane's own peak.
fn outline(lane: &Lane, peak: u64) -> String {
    let heights: Vec<u8> = lane
        .peaks
        .iter()
        .map(|live| (20.0 * *live as f64 / peak.max(1) as f64).ceil() as u8)
        .collect();
    let mut path = "M0 20".to_owned();
    for run in heights.chunk_by(|a, b| a == b) {
        let _ = write!(path, "V{}h{}", 20 - run[0].min(20), run.len());
    }
    path + "V20Z"
}
