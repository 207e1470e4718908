//! Finds trace files and reads their records, however they were carried here.

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use omplens_core::trace::{FORMAT, LINE_LIMIT, Record};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

const STDIN: &str = "-";
const ENDINGS: [&str; 3] = [".jsonl", ".jsonl.gz", ".jsonl.zst"];
/// How far into a file its first header must be.
const LINES_BEFORE_HEADER: u64 = 100;

pub fn traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files: Vec<PathBuf> = folder
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<_>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.') && ENDINGS.iter().any(|ending| name.ends_with(ending))
    });
    files.sort();
    Ok(files)
}

/// The files that the arguments stand for, each once.
pub fn find(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for argument in arguments {
        if argument.is_dir() {
            let inside = traces_in(argument)
                .with_context(|| format!("cannot read {}", argument.display()))?;
            ensure!(
                !inside.is_empty(),
                "{} holds no trace (*.jsonl); a process writes one only if it offloads, allocates through CUDA \
                 or asks omp_target_is_accessible",
                argument.display()
            );
            files.extend(inside);
        } else {
            files.push(argument.clone());
        }
    }
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<impl BufRead + use<>> {
    let raw: Box<dyn Read> = if path == Path::new(STDIN) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut raw = BufReader::with_capacity(1 << 16, progress.wrap_read(raw));
    let unpacked: Box<dyn Read> = match raw.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(raw)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(raw)?)
        }
        _ => Box::new(raw),
    };
    Ok(BufReader::with_capacity(1 << 16, decoded(unpacked)))
}

/// Text as UTF-8, whatever byte order mark it has.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

pub enum Line {
    Record(Record),
    /// Its number, and what is wrong with it.
    Damaged(u64, String),
}

/// Passes on every line from the first header on. An error means that this is no trace we can read.
pub fn read(mut input: impl BufRead, mut each: impl FnMut(Line)) -> Result<()> {
    let (mut buffer, mut number, mut has_header, mut first_fault) = (Vec::new(), 0, false, None);
    loop {
        buffer.clear();
        number += 1;
        match input
            .by_ref()
            .take(LINE_LIMIT as u64 + 1)
            .read_until(b'\n', &mut buffer)
        {
            Ok(0) => break,
            Ok(length) => ensure!(
                length <= LINE_LIMIT,
                "line {number} is longer than the limit of {} MiB",
                LINE_LIMIT >> 20
            ),
            Err(error) if has_header => {
                each(Line::Damaged(number, error.to_string()));
                break;
            }
            Err(error) => return Err(error.into()),
        }
        let mut line = trimmed(&buffer);
        while !line.is_empty() {
            let rest = match parse(line)? {
                Ok(record) => {
                    has_header |= matches!(record, Record::Header(_));
                    match has_header {
                        true => each(Line::Record(record)),
                        false => {
                            _ = first_fault
                                .get_or_insert("it does not begin with a header record".into())
                        }
                    }
                    None
                }
                Err(fault) => {
                    match has_header {
                        true => each(Line::Damaged(number, fault)),
                        false if line == b"[" => {
                            bail!("it is one JSON array; `jq -c '.[]'` puts each record on a line")
                        }
                        false if line == b"{" => {
                            bail!("its records span several lines; `jq -c .` puts each on one")
                        }
                        false => {
                            _ = first_fault.get_or_insert(format!(
                                "it is not JSON Lines of records (line {number}: {fault})"
                            ))
                        }
                    }
                    // Another trace may have been appended to a cut line.
                    memchr::memmem::find(&line[1..], b"{\"header\":")
                        .map(|start| &line[1 + start..])
                }
            };
            line = rest.unwrap_or_default();
        }
        if first_fault.is_some() && !has_header && number > LINES_BEFORE_HEADER {
            break;
        }
    }
    ensure!(
        has_header,
        "not an omplens trace: {}",
        first_fault.as_deref().unwrap_or("it is empty")
    );
    Ok(())
}

/// A crash leaves blanks after the last record, and some file systems leave zeros.
fn trimmed(line: &[u8]) -> &[u8] {
    let is_content = |byte: &u8| *byte != 0 && !byte.is_ascii_whitespace();
    let start = line.iter().position(is_content).unwrap_or(line.len());
    &line[start
        ..line
            .iter()
            .rposition(is_content)
            .map_or(start, |last| last + 1)]
}

/// The outer error is a format that we cannot read; the inner one is damage to this line.
fn parse(line: &[u8]) -> Result<Result<Record, String>> {
    let parsed = serde_json::from_slice::<Record>(line);
    let format = match &parsed {
        Ok(Record::Header(header)) => Some(header.format.into()),
        Ok(_) => None,
        Err(_) => serde_json::from_slice::<serde_json::Value>(line)
            .ok()
            .and_then(|line| line["header"]["format"].as_u64()),
    };
    if let Some(format) = format.filter(|format| *format > FORMAT.into()) {
        bail!(
            "it is in trace format {format}, and this omplens reads format {FORMAT}; install a newer omplens"
        );
    }
    Ok(parsed.map_err(|error| match error.is_eof() {
        true => "the line is cut short".into(),
        false => error
            .to_string()
            .replace(" at line 1 column ", " at column "),
    }))
}
