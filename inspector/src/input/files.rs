//! Finds trace files and opens them, however they were carried here.

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

const STDIN: &str = "-";
const ENDINGS: [&str; 3] = [".jsonl", ".jsonl.gz", ".jsonl.zst"];
const BUFFER_SIZE: usize = 1 << 16;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// What a folder holds; nothing if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = folder.read_dir() else {
        return Vec::new();
    };
    entries.flatten().map(|entry| entry.path()).collect()
}

pub fn traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if is_trace_name(&entry.file_name().to_string_lossy()) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn is_trace_name(name: &str) -> bool {
    !name.starts_with('.') && ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The files that the arguments stand for, each once.
pub fn find(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for argument in arguments {
        if !argument.is_dir() {
            files.push(argument.clone());
            continue;
        }
        let folder = argument.display();
        let inside = traces_in(argument).with_context(|| format!("cannot read {folder}"))?;
        ensure!(
            !inside.is_empty(),
            "{folder} holds no trace (*.jsonl); a process writes one only if it offloads, \
             allocates through CUDA or asks omp_target_is_accessible"
        );
        files.extend(inside);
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
    let mut raw = BufReader::with_capacity(BUFFER_SIZE, progress.wrap_read(raw));
    let start = raw.fill_buf()?;
    let unpacked: Box<dyn Read> = if start.starts_with(&GZIP_MAGIC) {
        Box::new(flate2::bufread::MultiGzDecoder::new(raw))
    } else if is_zstd(start) {
        Box::new(zstd::Decoder::with_buffer(raw)?)
    } else {
        Box::new(raw)
    };
    Ok(BufReader::with_capacity(BUFFER_SIZE, decoded(unpacked)))
}

fn is_zstd(start: &[u8]) -> bool {
    use zstd::zstd_safe::{MAGIC_SKIPPABLE_MASK, MAGIC_SKIPPABLE_START, MAGICNUMBER};
    let Some(magic) = start.first_chunk() else {
        return false;
    };
    let magic = u32::from_le_bytes(*magic);
    magic == MAGICNUMBER || magic & MAGIC_SKIPPABLE_MASK == MAGIC_SKIPPABLE_START
}

/// Text as UTF-8, whatever byte order mark it has.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}
