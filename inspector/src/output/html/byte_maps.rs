//! A struct on the host, and under it its device block, as inline SVG.

use crate::analysis::layout::{Layout, Row, State};
use crate::output::picture;
use crate::text::counted;
use maud::{Markup, html};

const VIEW_BOX: &str = "0 0 950 128";
const LEFT: f64 = 64.0;
const WIDTH: f64 = 880.0;
const BOX_HEIGHT: f64 = 30.0;
/// From a box's top to the baseline of the text in it.
const BASELINE: f64 = 20.0;
const LETTER_WIDTH: f64 = 7.4;
const TEXT_MARGIN: f64 = 4.0;
const MOST_BOXES: usize = 200;
/// A long member is drawn as if it had this many bytes, so that short ones stay visible.
const LONGEST_DRAWN: u64 = 64;

/// Where one side's boxes and their offsets go.
struct Band {
    top: f64,
    offset_baseline: f64,
}

const HOST: Band = Band {
    top: 18.0,
    offset_baseline: 13.0,
};
const DEVICE: Band = Band {
    top: 78.0,
    offset_baseline: 122.0,
};

/// Each CSS class, and what it means.
const KEY: [(&str, &str); 6] = [
    ("mapped", "mapped"),
    ("misaligned", "misaligned"),
    ("gap", "allocated, never copied"),
    ("unmapped", "not mapped"),
    ("padding", "padding"),
    ("hole", "hole"),
];

pub fn byte_maps(layout: &Layout) -> Markup {
    html! {
        figure {
            svg viewBox=(VIEW_BOX) role="img"
                aria-label={ "host and device bytes of " (layout.subject) }
            {
                text x="0" y=(HOST.top + BASELINE) { "host" }
                text x="0" y=(DEVICE.top + BASELINE) { "device" }
                @for shape in shapes(layout) { (shape) }
            }
            figcaption {
                (picture::heading(layout))
                @for (class, meaning) in KEY { span class={ "key " (class) } {} (meaning) }
            }
        }
    }
}

/// The device block starts at the left edge.
fn shapes(layout: &Layout) -> Vec<Markup> {
    let rows = leaves(&layout.rows);
    let padding = layout.padding as f64;
    let total = padding + rows.iter().map(|row| drawn_size(row)).sum::<f64>();
    let scale = WIDTH / total.max(1.0);

    let mut shapes = Vec::new();
    if layout.padding > 0 {
        let padding = ByteBox {
            left: LEFT,
            width: padding * scale,
            class: "padding",
            name: "padding",
            offset: "+0".into(),
            tip: &layout.why,
        };
        shapes.push(padding.draw(&DEVICE));
    }
    let mut host_left = LEFT;
    let mut device_left = LEFT + padding * scale;
    for row in rows {
        let on_host = ByteBox {
            left: host_left,
            width: drawn_size(row) * scale,
            class: match row.state {
                State::Misaligned => class(State::Mapped),
                state => class(state),
            },
            name: name(row),
            offset: format!("+{}", row.offset),
            tip: &tip(row),
        };
        shapes.push(on_host.draw(&HOST));
        host_left += on_host.width;
        if let Some(offset) = device_label(layout, row) {
            shapes.push(link(on_host.left, device_left, on_host.width));
            let on_device = ByteBox {
                left: device_left,
                class: class(row.state),
                offset,
                ..on_host
            };
            shapes.push(on_device.draw(&DEVICE));
            device_left += on_device.width;
        }
    }
    shapes
}

/// A nested struct is drawn through its members.
fn leaves(rows: &[Row]) -> Vec<&Row> {
    let mut leaves = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        if rows.get(index + 1).is_none_or(|it| it.depth <= row.depth) {
            leaves.push(row);
        }
    }
    leaves.truncate(MOST_BOXES);
    leaves
}

fn drawn_size(row: &Row) -> f64 {
    row.size.clamp(1, LONGEST_DRAWN) as f64
}

fn name(row: &Row) -> &str {
    row.member.as_deref().unwrap_or("hole")
}

fn needs(row: &Row) -> String {
    row.needs
        .map_or(String::new(), |needs| format!(", needs {needs}"))
}

fn tip(row: &Row) -> String {
    let size = counted(row.size, "byte");
    let remark = picture::remark(row.state);
    format!("{}: {size}{} {remark}", name(row), needs(row))
}

/// `None` for what is not in the block, or is drawn as its padding.
fn device_label(layout: &Layout, row: &Row) -> Option<String> {
    let offset = row.device_offset?;
    match row.state {
        State::Hole if offset < layout.padding as i64 => None,
        State::Misaligned => Some(format!("{offset:+}{}", needs(row))),
        _ => Some(format!("{offset:+}")),
    }
}

fn class(state: State) -> &'static str {
    match state {
        State::Mapped | State::PartlyMapped => "mapped",
        State::Misaligned => "misaligned",
        State::Gap => "gap",
        State::NotMapped => "unmapped",
        State::Hole => "hole",
    }
}

fn link(host_left: f64, device_left: f64, width: f64) -> Markup {
    let top = HOST.top + BOX_HEIGHT;
    let bottom = DEVICE.top;
    let host_right = host_left + width;
    let device_right = device_left + width;
    let points = format!(
        "{host_left},{top} {host_right},{top} {device_right},{bottom} {device_left},{bottom}"
    );
    html! { polygon.link points=(points) {} }
}

struct ByteBox<'a> {
    left: f64,
    width: f64,
    class: &'static str,
    name: &'a str,
    offset: String,
    tip: &'a str,
}

impl ByteBox<'_> {
    fn draw(&self, band: &Band) -> Markup {
        let without_type = self.name.rsplit([' ', '*']).next().unwrap_or(self.name);
        let name = if self.fits(self.name) {
            self.name
        } else {
            without_type
        };
        let middle = self.left + self.width / 2.0;
        let offset_class = format!("offset {}-text", self.class);
        html! {
            g {
                title { (self.tip) }
                rect class=(self.class) x=(self.left) y=(band.top)
                    width=(self.width) height=(BOX_HEIGHT) {}
                @if self.fits(name) {
                    text x=(middle) y=(band.top + BASELINE) text-anchor="middle" { (name) }
                }
                @if self.fits(&self.offset) {
                    text class=(offset_class) x=(self.left) y=(band.offset_baseline) {
                        (self.offset)
                    }
                }
            }
        }
    }

    fn fits(&self, text: &str) -> bool {
        text.chars().count() as f64 * LETTER_WIDTH + TEXT_MARGIN <= self.width
    }
}
