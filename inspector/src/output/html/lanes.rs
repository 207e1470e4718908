//! A timeline, as inline SVG.

use crate::analysis::timeline::Lane;
use crate::analysis::timeline::Timeline;
use crate::text::{bytes, duration};
use maud::{Markup, html};

const HEIGHT: u8 = 20;

pub fn lanes(timeline: &Timeline) -> Markup {
    let buckets = timeline.buckets();
    let end = timeline.bucket_nanoseconds.saturating_mul(buckets as u64);
    html! {
        table.lanes {
            @for it in &timeline.lanes { (lane(it, buckets)) }
            tr {
                td {}
                td.number { "peak" }
                td { "0" span.end { (duration(end)) } }
            }
        }
    }
}

fn lane(lane: &Lane, buckets: usize) -> Markup {
    let peak = lane.peaks.iter().copied().max().unwrap_or(0);
    let class = if lane.is_region { "padding" } else { "mapped" };
    html! {
        tr {
            td { code { (lane.name) } }
            td.number { (bytes(peak)) }
            td {
                svg viewBox={ "0 0 " (buckets) " " (HEIGHT) } preserveAspectRatio="none" {
                    path class=(class) d=(outline(lane, peak)) {}
                }
            }
        }
    }
}

/// A step for each change of height, scaled to the lane's own peak.
fn outline(lane: &Lane, peak: u64) -> String {
    let height = |live: &u64| (f64::from(HEIGHT) * *live as f64 / peak.max(1) as f64).ceil() as u8;
    let heights: Vec<u8> = lane.peaks.iter().map(height).collect();
    let mut path = format!("M0 {HEIGHT}");
    for run in heights.chunk_by(|a, b| a == b) {
        path += &format!("V{}h{}", HEIGHT.saturating_sub(run[0]), run.len());
    }
    format!("{path}V{HEIGHT}Z")
}
