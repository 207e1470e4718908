//! Reads a trace's lines as records, and carries on past damage.

use anyhow::{Result, bail, ensure};
use omplens_core::trace::{FORMAT, LINE_LIMIT, Record};
use std::io::{BufRead, Read};

/// How far into a file its first header must be.
const LINES_BEFORE_HEADER: u64 = 100;
const HEADER_START: &[u8] = b"{\"header\":";

pub enum Line {
    Record(Record),
    Damaged { number: u64, fault: String },
}

/// Passes on every line from the first header on. An error means that this is no trace we can read.
pub fn read(mut input: impl BufRead, each: impl FnMut(Line)) -> Result<()> {
    let mut reader = Reader {
        each,
        number: 0,
        has_header: false,
        first_fault: None,
    };
    let mut buffer = Vec::new();
    while !reader.has_given_up() {
        buffer.clear();
        reader.number += 1;
        let mut limited = input.by_ref().take(LINE_LIMIT as u64 + 1);
        match limited.read_until(b'\n', &mut buffer) {
            Ok(0) => break,
            Ok(_) => reader.line(&buffer)?,
            Err(error) if reader.has_header => {
                reader.pass_damage(error.to_string());
                break;
            }
            Err(error) => return Err(error.into()),
        }
    }
    let fault = reader.first_fault.as_deref().unwrap_or("it is empty");
    ensure!(reader.has_header, "not an omplens trace: {fault}");
    Ok(())
}

struct Reader<F> {
    each: F,
    number: u64,
    has_header: bool,
    /// What is wrong with the first line before any header.
    first_fault: Option<String>,
}

impl<F: FnMut(Line)> Reader<F> {
    fn has_given_up(&self) -> bool {
        !self.has_header && self.first_fault.is_some() && self.number > LINES_BEFORE_HEADER
    }

    fn line(&mut self, line: &[u8]) -> Result<()> {
        ensure!(
            line.len() <= LINE_LIMIT,
            "line {} is longer than the limit of {} MiB",
            self.number,
            LINE_LIMIT >> 20
        );
        let mut rest = trimmed(line);
        while !rest.is_empty() {
            match serde_json::from_slice(rest) {
                Ok(record) => return self.record(record),
                Err(error) => self.damaged(rest, &error)?,
            }
            // Another trace may have been appended to a cut line.
            let Some(start) = memchr::memmem::find(&rest[1..], HEADER_START) else {
                break;
            };
            rest = &rest[1 + start..];
        }
        Ok(())
    }

    fn record(&mut self, record: Record) -> Result<()> {
        if let Record::Header(header) = &record {
            check_format(header.format.into())?;
            self.has_header = true;
        }
        if self.has_header {
            (self.each)(Line::Record(record));
        } else {
            self.note_fault("it does not begin with a header record".into());
        }
        Ok(())
    }

    fn damaged(&mut self, line: &[u8], error: &serde_json::Error) -> Result<()> {
        // A later format's header need not look like ours.
        if let Ok(value) = serde_json::from_slice::<serde_json::Value>(line)
            && let Some(format) = value["header"]["format"].as_u64()
        {
            check_format(format)?;
        }
        let fault = if error.is_eof() {
            "the line is cut short".into()
        } else {
            error
                .to_string()
                .replace(" at line 1 column ", " at column ")
        };
        match line {
            _ if self.has_header => self.pass_damage(fault),
            b"[" => bail!("it is one JSON array; `jq -c '.[]'` puts each record on a line"),
            b"{" => bail!("its records span several lines; `jq -c .` puts each on one"),
            _ => {
                let number = self.number;
                self.note_fault(format!(
                    "it is not JSON Lines of records (line {number}: {fault})"
                ));
            }
        }
        Ok(())
    }

    fn pass_damage(&mut self, fault: String) {
        let number = self.number;
        (self.each)(Line::Damaged { number, fault });
    }

    fn note_fault(&mut self, fault: String) {
        self.first_fault.get_or_insert(fault);
    }
}

fn check_format(format: u64) -> Result<()> {
    ensure!(
        format <= FORMAT.into(),
        "it is in trace format {format}, and this omplens reads format {FORMAT}; install a newer \
         omplens"
    );
    Ok(())
}

/// A crash leaves blanks after the last record, and some file systems leave zeros.
fn trimmed(line: &[u8]) -> &[u8] {
    let is_content = |byte: &u8| *byte != 0 && !byte.is_ascii_whitespace();
    let Some(first) = line.iter().position(is_content) else {
        return &[];
    };
    let last = line.iter().rposition(is_content).unwrap_or(first);
    &line[first..=last]
}
