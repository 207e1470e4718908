//! Reads a trace's lines as records, and carries on past damage.

use anyhow::{Context, Result, bail, ensure};
use omplens_core::trace::{FORMAT, LINE_LIMIT, Record};
use std::io::{BufRead, ErrorKind, Read};
use std::sync::mpsc::{self, SyncSender};
use std::{fmt, panic, thread};

/// How far into a file its first header must be.
const LINES_BEFORE_HEADER: u64 = 100;
const HEADER_START: &[u8] = b"{\"header\":";
/// A replay keeps the text of names, paths and notices, so all of that together has a limit.
const MOST_KEPT_TEXT: usize = 64 << 20;
/// So much text is parsed before its records change threads.
const BATCH_BYTES: usize = 64 << 10;
const BATCHES_AHEAD: usize = 2;

pub enum Line {
    Record(Record),
    Damaged {
        number: u64,
        fault: String,
    },
    /// The file cannot be read or unpacked from here on.
    RestIsLost,
}

/// A file that may well have been a trace, but ends before its first record does.
#[derive(Debug)]
pub enum NoRecords {
    Empty,
    /// It has only the spaces that are written ahead of records. Each construct is recorded before it
    /// runs, so its process was killed before the first.
    Unused,
    Cut,
}

impl fmt::Display for NoRecords {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("not an omplens trace: it is empty"),
            Self::Unused => f.write_str("it is empty: its process ended before the first record"),
            Self::Cut => f.write_str("not an omplens trace: it is cut short in its first line"),
        }
    }
}

impl std::error::Error for NoRecords {}

/// Passes on every line from the first header on. An error means that this is no trace we can read.
///
/// Another thread unpacks and parses the lines, a little ahead of `each`.
pub fn read(input: impl BufRead + Send, each: impl FnMut(Line)) -> Result<()> {
    let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .spawn_scoped(scope, move || parse(input, &sender))
            .context("cannot start a thread")?;
        batches.into_iter().flatten().for_each(each);
        parser.join().unwrap_or_else(|it| panic::resume_unwind(it))
    })
}

fn parse(mut input: impl BufRead, batches: &SyncSender<Vec<Line>>) -> Result<()> {
    let mut reader = Reader::default();
    let mut batch_bytes = 0;
    let mut buffer = Vec::new();
    let mut is_only_spaces = false;
    while !reader.has_given_up() {
        buffer.clear();
        reader.number += 1;
        let mut limited = input.by_ref().take(LINE_LIMIT as u64 + 1);
        match limited.read_until(b'\n', &mut buffer) {
            Ok(0) => break,
            Ok(_) => reader.line(&buffer)?,
            Err(error) if error.kind() == ErrorKind::FileTooLarge => return Err(error.into()),
            Err(error) if reader.has_header => {
                reader.pass_damage(error.to_string());
                reader.batch.push(Line::RestIsLost);
                break;
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!(NoRecords::Cut),
            Err(error) => return Err(error.into()),
        }
        is_only_spaces = reader.number == 1 && buffer.iter().all(|it| *it == b' ');
        batch_bytes += buffer.len();
        if batch_bytes >= BATCH_BYTES {
            let next = Vec::with_capacity(reader.batch.len());
            batches.send(std::mem::replace(&mut reader.batch, next))?;
            batch_bytes = 0;
        }
    }
    batches.send(reader.batch)?;
    match reader.first_fault {
        _ if reader.has_header => Ok(()),
        Some(fault) => bail!("not an omplens trace: {fault}"),
        None if reader.is_cut => bail!(NoRecords::Cut),
        None if is_only_spaces => bail!(NoRecords::Unused),
        None => bail!(NoRecords::Empty),
    }
}

#[derive(Default)]
struct Reader {
    batch: Vec<Line>,
    number: u64,
    has_header: bool,
    /// What is wrong with the first line before any header.
    first_fault: Option<String>,
    /// A header began, and its line ended too soon.
    is_cut: bool,
    /// The bytes of text that a replay keeps while it plays the current process.
    definitions: usize,
    /// Those that it keeps for the report.
    remarks: usize,
}

impl Reader {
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
                Ok(record) => return self.record(record, rest.len()),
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

    fn record(&mut self, record: Record, length: usize) -> Result<()> {
        if let Record::Header(header) = &record {
            check_format(header.format.into())?;
            self.has_header = true;
        }
        self.count_kept_text(&record, length)?;
        if self.has_header {
            self.batch.push(Line::Record(record));
        } else {
            self.note_fault("it does not begin with a header record".into());
        }
        Ok(())
    }

    fn count_kept_text(&mut self, record: &Record, length: usize) -> Result<()> {
        use Record::*;
        match record {
            Header(_) => {
                self.definitions = 0;
                self.remarks += length;
            }
            Notice(_) | Untraced(_) | Dropped(_) => self.remarks += length,
            Module(_) | Name(_) | Site(_) | Global(_) => self.definitions += length,
            _ => return Ok(()),
        }
        ensure!(
            self.definitions + self.remarks <= MOST_KEPT_TEXT,
            "its names, paths and notices take more than the limit of {} MiB",
            MOST_KEPT_TEXT >> 20
        );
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
            _ if error.is_eof() && begins_a_header(line) && self.first_fault.is_none() => {
                self.is_cut = true;
            }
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
        self.batch.push(Line::Damaged { number, fault });
    }

    fn note_fault(&mut self, fault: String) {
        self.first_fault.get_or_insert(fault);
    }
}

/// A lone brace is how a file begins whose records were spread over lines.
fn begins_a_header(line: &[u8]) -> bool {
    line != b"{" && (line.starts_with(HEADER_START) || HEADER_START.starts_with(line))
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
