//! A struct's layout as lines of text.

use crate::layout::{Layout, Row, State, covered};
use crate::text::{counted, table};
use omplens_core::span::Span;

/// Members beyond this many are left out of a finding, away from the ones that matter.
const BRIEF_ROWS: usize = 24;

impl State {
    pub fn remark(self) -> &'static str {
        match self {
            Self::Mapped | Self::Hole => "",
            Self::Misaligned => "misaligned",
            Self::PartlyMapped => "partly mapped",
            Self::Gap => "allocated, never copied",
            Self::NotMapped => "not mapped",
        }
    }
}

impl Layout {
    pub fn heading(&self) -> String {
        match (&self.r#type, self.size, self.alignment) {
            (Some(name), Some(size), Some(alignment)) => {
                format!("{name} ({}, aligned to {alignment})", counted(size, "byte"))
            }
            _ => "a struct of unknown type".into(),
        }
    }
}

/// For a finding.
pub fn brief(layout: &Layout) -> Vec<String> {
    let matters = |row: &Row| {
        matches!(
            row.state,
            State::Mapped | State::Misaligned | State::PartlyMapped
        )
    };
    let is_shown = |index: usize| {
        layout.rows.len() <= BRIEF_ROWS
            || layout.rows[index.saturating_sub(1)..=index]
                .iter()
                .any(matters)
    };
    let mut rows = vec![vec![
        layout.heading(),
        "host".into(),
        "device".into(),
        "needs".into(),
    ]];
    for (index, row) in layout.rows.iter().enumerate() {
        if is_shown(index) {
            let without_size = cells(row)
                .into_iter()
                .enumerate()
                .filter(|(column, _)| *column != 2);
            rows.push(without_size.map(|(_, cell)| cell).collect());
        } else if index == 0 || is_shown(index - 1) {
            rows.push(vec!["  ...".into()]);
        }
    }
    table(&rows, &[1, 2, 3])
}

/// For `omplens layout`: with sizes, totals and the padding's arithmetic.
pub fn full(layout: &Layout) -> Vec<String> {
    let heading = [
        layout.heading(),
        "host".into(),
        "size".into(),
        "device".into(),
        "needs".into(),
    ]
    .into();
    let mut lines = table(
        &[heading]
            .into_iter()
            .chain(layout.rows.iter().map(cells))
            .collect::<Vec<_>>(),
        &[1, 2, 3, 4],
    );
    let total = |state| {
        covered(
            layout
                .rows
                .iter()
                .filter(|row| row.state == state)
                .map(|row| Span::sized(row.offset, row.size))
                .collect(),
        )
    };
    lines.push(format!(
        "mapped: {}; in gaps: {}; in holes: {}; device block: {}",
        counted(layout.mapped, "byte"),
        total(State::Gap),
        total(State::Hole),
        layout.block_size
    ));
    lines.push(format!("padding: {}", layout.why));
    lines
}

fn cells(row: &Row) -> Vec<String> {
    let indent = "  ".repeat(row.depth + 1);
    let Some(member) = &row.member else {
        return vec![format!("{indent}({}-byte hole)", row.size)];
    };
    let device = row
        .device_offset
        .map_or("-".into(), |offset| format!("{offset:+}"));
    let needs = row.needs.map_or("-".into(), |needs| needs.to_string());
    vec![
        format!("{indent}{member}"),
        format!("+{}", row.offset),
        row.size.to_string(),
        device,
        needs,
        row.state.remark().into(),
    ]
}
