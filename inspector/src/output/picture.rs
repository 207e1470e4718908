//! A struct's layout as lines of text.

use crate::analysis::layout::{Layout, Row, State};
use crate::text::Align::{Left, Right};
use crate::text::{Table, counted};
use omplens_core::span::{Span, covered};

/// Members beyond this many are left out of a finding, away from the ones that matter.
const BRIEF_ROWS: usize = 24;

pub fn remark(state: State) -> &'static str {
    match state {
        State::Mapped | State::Hole => "",
        State::Misaligned => "misaligned",
        State::PartlyMapped => "partly mapped",
        State::Gap => "allocated, never copied",
        State::NotMapped => "not mapped",
    }
}

pub fn heading(layout: &Layout) -> String {
    match (&layout.r#type, layout.size, layout.alignment) {
        (Some(name), Some(size), Some(alignment)) => {
            format!("{name} ({}, aligned to {alignment})", counted(size, "byte"))
        }
        _ => "a struct of unknown type".into(),
    }
}

/// For a finding. Each line starts with `indent`.
pub fn brief(layout: &Layout, indent: &str) -> Vec<String> {
    let mut table = Table::new(&[Left, Right, Right, Right, Left]);
    table.row(&[&heading(layout), "host", "device", "needs"]);
    for (index, row) in layout.rows.iter().enumerate() {
        if is_shown(&layout.rows, index) {
            let it = Cells::of(row);
            table.row(&[&it.name, &it.host, &it.device, &it.needs, it.remark]);
        } else if index == 0 || is_shown(&layout.rows, index - 1) {
            table.row(&["  ..."]);
        }
    }
    table.lines(indent)
}

fn is_shown(rows: &[Row], index: usize) -> bool {
    let matters = |row: &Row| {
        matches!(
            row.state,
            State::Mapped | State::Misaligned | State::PartlyMapped
        )
    };
    rows.len() <= BRIEF_ROWS || rows[index.saturating_sub(1)..=index].iter().any(matters)
}

/// For `omplens layout`: with sizes, totals and the padding's arithmetic.
pub fn full(layout: &Layout) -> Vec<String> {
    let mut table = Table::new(&[Left, Right, Right, Right, Right, Left]);
    table.row(&[&heading(layout), "host", "size", "device", "needs"]);
    for row in &layout.rows {
        let it = Cells::of(row);
        table.row(&[
            &it.name, &it.host, &it.size, &it.device, &it.needs, it.remark,
        ]);
    }
    let mut lines = table.lines("");
    lines.push(format!(
        "mapped: {}; in gaps: {}; in holes: {}; device block: {}",
        counted(layout.mapped, "byte"),
        total(layout, State::Gap),
        total(layout, State::Hole),
        layout.block_size
    ));
    lines.push(format!("padding: {}", layout.why));
    lines
}

fn total(layout: &Layout, state: State) -> u64 {
    let rows = layout.rows.iter().filter(|row| row.state == state);
    covered(rows.map(|row| Span::sized(row.offset, row.size)).collect())
}

#[derive(Default)]
struct Cells {
    name: String,
    host: String,
    size: String,
    device: String,
    needs: String,
    remark: &'static str,
}

impl Cells {
    fn of(row: &Row) -> Self {
        let indent = "  ".repeat(row.depth + 1);
        let Some(member) = &row.member else {
            return Self {
                name: format!("{indent}({}-byte hole)", row.size),
                ..Self::default()
            };
        };
        Self {
            name: format!("{indent}{member}"),
            host: format!("+{}", row.offset),
            size: row.size.to_string(),
            device: row.device_offset.map_or("-".into(), |it| format!("{it:+}")),
            needs: row.needs.map_or("-".into(), |needs| needs.to_string()),
            remark: remark(row.state),
        }
    }
}
