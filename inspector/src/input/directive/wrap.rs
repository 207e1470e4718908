//! Breaks the Fortran lines that an edit has made too long.

use super::Directive;
use super::scan::{self, FIXED_WIDTH, Form, Margin, SENTINEL_LENGTH};

const FREE_WIDTH: usize = 132;
const FREE_MARK: &[u8] = b" &";
/// What a continuation line starts with: a sentinel, a mark and a space.
const CONTINUATION_LENGTH: usize = "!$omp& ".len();

impl Directive {
    /// `edited` has as many lines as the directive.
    pub(super) fn wrapped(&self, edited: Vec<u8>) -> Vec<u8> {
        let is_too_long = |line| scan::line_code(line, self.form).len() > self.width();
        let takes_long_lines = self.margin != Margin::Ignored && self.lines().any(is_too_long);
        if self.form == Form::C || takes_long_lines {
            return edited;
        }
        let mut text = Vec::new();
        for (old, new) in self.lines().zip(scan::lines(&edited)) {
            if old == new {
                text.extend(old);
            } else {
                text.extend(self.wrapped_line(old, new));
            }
        }
        text
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        scan::lines(&self.text)
    }

    /// The columns that code may take.
    fn width(&self) -> usize {
        match self.form {
            Form::Fixed => FIXED_WIDTH,
            _ => FREE_WIDTH - FREE_MARK.len(),
        }
    }

    fn wrapped_line(&self, old: &[u8], new: &[u8]) -> Vec<u8> {
        let label = scan::label(old).filter(|_| self.margin == Margin::Ignored);
        let ending = &new[new.trim_ascii_end().len()..];
        let mut rest = new.trim_ascii_end().to_vec();
        if let Some(label) = label {
            rest.truncate(rest.len().saturating_sub(label.len()));
            rest.truncate(rest.trim_ascii_end().len());
        }
        let mut pieces = Vec::new();
        while let Some(column) = self.break_column(&rest) {
            let continued = [self.sentinel(), b"& ", rest[column..].trim_ascii_start()].concat();
            pieces.push(rest[..column].trim_ascii_end().to_vec());
            rest = continued;
        }
        pieces.push(rest);
        self.mark_ends(&mut pieces, label);
        let newline: &[u8] = if self.text.contains(&b'\r') {
            b"\r\n"
        } else {
            b"\n"
        };
        [&pieces.join(newline), ending].concat()
    }

    /// Gives the pieces of a line their continuation marks, and the line's label back to the first.
    fn mark_ends(&self, pieces: &mut [Vec<u8>], label: Option<&[u8]>) {
        let is_continued_in_both = label == Some(b"&");
        // Fixed form ignores column 73, so both forms accept a mark there.
        let may_be_free = self.sentinel().starts_with(b"!") && self.lines().count() == 1;
        let last = pieces.len() - 1;
        for (index, piece) in pieces.iter_mut().enumerate() {
            if self.form == Form::Free {
                piece.extend(if index < last { FREE_MARK } else { b"" });
                continue;
            }
            let mark = match label {
                Some(label) if index == 0 || is_continued_in_both => label,
                None if index < last && (may_be_free || self.is_for_both_forms()) => b"&",
                _ => continue,
            };
            piece.resize(FIXED_WIDTH.max(piece.len()), b' ');
            piece.extend(mark);
        }
    }

    fn is_for_both_forms(&self) -> bool {
        self.lines().any(|line| scan::label(line) == Some(b"&"))
    }

    /// With its indentation.
    fn sentinel(&self) -> &[u8] {
        let indent = self.text.len() - self.text.trim_ascii_start().len();
        &self.text[..indent + SENTINEL_LENGTH]
    }

    /// `None` if the line is short enough, or cannot be broken.
    fn break_column(&self, line: &[u8]) -> Option<usize> {
        let code = scan::line_code(line, self.form);
        if code.len() <= self.width() {
            return None;
        }
        let indent = code.len() - code.trim_ascii_start().len();
        let first = indent.max(self.sentinel().len() + CONTINUATION_LENGTH - SENTINEL_LENGTH) + 1;
        let last_that =
            |is_fit: fn(&[u8]) -> bool| (first..=self.width()).rfind(|at| is_fit(&code[at - 1..]));
        last_that(|it| it.starts_with(b") ") || it.starts_with(b", "))
            .or(last_that(|it| b" ,(:".contains(&it[0])))
    }
}
