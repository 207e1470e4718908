//! Small pieces of wording, and making users' text safe for a terminal.

use std::fmt::Display;
use unicode_width::UnicodeWidthStr;

/// Smaller sizes are given exactly.
const ROUNDED_FROM: u64 = 10_000;

/// Replaces what a terminal would obey or reorder.
pub fn plain(text: &str) -> String {
    text.chars().map(harmless).collect()
}

fn harmless(character: char) -> char {
    match character {
        '\n' => '\n',
        '\t' => ' ',
        // These change the direction of writing.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

/// The names and numbers in source text.
pub fn words(code: &str) -> impl DoubleEndedIterator<Item = &str> {
    let parts = code.split(|c: char| !c.is_alphanumeric() && c != '_');
    parts.filter(|word| !word.is_empty())
}

/// "1 byte", "2 bytes", "3 processes".
pub fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    if count == N::from(1) {
        format!("1 {noun}")
    } else if noun.ends_with('s') {
        format!("{count} {noun}es")
    } else if let Some(stem) = noun.strip_suffix('y') {
        format!("{count} {stem}ies")
    } else {
        format!("{count} {noun}s")
    }
}

pub fn bytes(count: u64) -> String {
    if count < ROUNDED_FROM {
        counted(count, "byte")
    } else {
        indicatif::BinaryBytes(count).to_string()
    }
}

pub fn duration(nanoseconds: u64) -> String {
    format!("{:.1?}", std::time::Duration::from_nanos(nanoseconds))
}

/// "`a`, `b` and 3 more"
pub fn quoted_list(names: &[&str], most: usize) -> String {
    let shown = names.iter().take(most).map(|name| format!("`{name}`"));
    let text = Vec::from_iter(shown).join(", ");
    match names.len().saturating_sub(most) {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}

/// "0-3, 7" for numbers in rising order.
pub fn number_list(numbers: &[i64]) -> String {
    let mut runs = Vec::new();
    for run in numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)) {
        runs.push(match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    }
    runs.join(", ")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// Cells in aligned columns. A row may be shorter than the others.
pub struct Table {
    columns: Vec<Align>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(columns: &[Align]) -> Self {
        Self {
            columns: columns.to_vec(),
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: &[&str]) {
        let cells = cells.iter().map(|cell| plain(cell));
        self.rows.push(cells.collect());
    }

    /// Each line starts with `indent`.
    pub fn lines(&self, indent: &str) -> Vec<String> {
        let mut widths = vec![0; self.columns.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        let mut lines = Vec::new();
        for row in &self.rows {
            let mut cells = Vec::new();
            for (column, cell) in row.iter().enumerate() {
                let fill = " ".repeat(widths[column] - cell.width());
                cells.push(match self.columns[column] {
                    Align::Left => format!("{cell}{fill}"),
                    Align::Right => format!("{fill}{cell}"),
                });
            }
            lines.push(format!("{indent}{}", cells.join("  ").trim_end()));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_and_runs() {
        assert_eq!(counted(1, "copy"), "1 copy");
        assert_eq!(counted(2, "copy"), "2 copies");
        assert_eq!(counted(0, "process"), "0 processes");
        assert_eq!(number_list(&[0, 1, 2, 3, 7, 9, 10]), "0-3, 7, 9-10");
    }

    #[test]
    fn a_terminal_obeys_nothing_in_plain_text() {
        assert_eq!(plain("a\x1b[2J\u{202e}\tb\n"), "a\u{fffd}[2J\u{fffd} b\n");
    }

    #[test]
    fn columns_follow_the_width_on_screen() {
        let mut table = Table::new(&[Align::Left, Align::Right]);
        table.row(&["格子", "1"]);
        table.row(&["a", "100"]);
        table.row(&["b"]);
        assert_eq!(table.lines(" "), [" 格子    1", " a     100", " b"]);
    }
}
