//! Small pieces of wording, and making users' text safe for a terminal.

/// Replaces what a terminal would obey or reorder.
pub fn plain(text: &str) -> String {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| {
            if c == '\t' {
                ' '
            } else if c != '\n' && is_active(c) {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// "1 byte", "2 bytes", "3 processes".
pub fn counted(count: impl Into<i128>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count if noun.ends_with('s') => format!("{count} {noun}es"),
        count if noun.ends_with("ry") || noun.ends_with("py") => {
            format!("{count} {}ies", &noun[..noun.len() - 1])
        }
        count => format!("{count} {noun}s"),
    }
}

pub fn bytes(count: u64) -> String {
    if count < 10_000 {
        counted(count, "byte")
    } else {
        indicatif::BinaryBytes(count).to_string()
    }
}

pub fn duration(nanoseconds: u64) -> String {
    format!("{:.1?}", std::time::Duration::from_nanos(nanoseconds))
}

/// "0-3, 7" for numbers in rising order.
pub fn number_list(numbers: impl IntoIterator<Item = i64>) -> String {
    let numbers: Vec<i64> = numbers.into_iter().collect();
    let runs = numbers
        .chunk_by(|a, b| a.checked_add(1) == Some(*b))
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    runs.collect::<Vec<_>>().join(", ")
}

/// Lines of cells in aligned columns. `right` holds the indices of the right-aligned ones.
pub fn table(rows: &[Vec<String>], right: &[usize]) -> Vec<String> {
    use unicode_width::UnicodeWidthStr;
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.width())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(width)
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let fill = " ".repeat(widths[column] - cell.width());
            if right.contains(&column) {
                fill + cell
            } else {
                cell.clone() + &fill
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
