//! A table of words, which the terminal and the HTML page both show.

use crate::text::{Align, Table};

pub struct Sheet {
    pub columns: Vec<(&'static str, Align)>,
    pub rows: Vec<Vec<String>>,
    most: usize,
    /// The rows beyond `most`.
    pub left_out: usize,
}

impl Sheet {
    pub fn new(columns: &[(&'static str, Align)], most: usize) -> Self {
        Self {
            columns: columns.to_vec(),
            rows: Vec::new(),
            most,
            left_out: 0,
        }
    }

    pub fn row(&mut self, cells: impl FnOnce() -> Vec<String>) {
        if self.rows.len() < self.most {
            self.rows.push(cells());
        } else {
            self.left_out += 1;
        }
    }

    /// Drops the columns in which no row has anything to say.
    pub fn trimmed(mut self) -> Self {
        for column in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[column].is_empty()) {
                self.columns.remove(column);
                for row in &mut self.rows {
                    row.remove(column);
                }
            }
        }
        self
    }

    pub fn lines(&self) -> Vec<String> {
        let (titles, aligns): (Vec<_>, Vec<_>) = self.columns.iter().copied().unzip();
        let mut table = Table::new(&aligns);
        table.row(&titles);
        for row in &self.rows {
            table.row(&Vec::from_iter(row.iter().map(String::as_str)));
        }
        let mut lines = table.lines("  ");
        if self.left_out > 0 {
            lines.push(format!(
                "  and {} more, which --format json has",
                self.left_out
            ));
        }
        lines
    }
}
