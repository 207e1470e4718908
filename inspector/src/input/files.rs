//! Finds trace files and opens them, however they were carried here.

use super::debuginfo::is_saved_file;
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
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

/// The files that a command's arguments stand for, each once.
#[derive(Default)]
pub struct Found {
    pub files: Vec<PathBuf>,
    /// About traces that lie close by and were left out.
    pub notices: Vec<String>,
}

pub fn find(arguments: &[PathBuf]) -> Result<Found> {
    let mut found = Found::default();
    for argument in arguments {
        if argument.is_dir() {
            found.add_folder(argument)?;
        } else {
            found.files.push(argument.clone());
        }
    }
    // `FOLDER/*` names these too, and they are read anyway.
    if !found.files.iter().all(|file| is_saved_file(file)) {
        found.files.retain(|file| !is_saved_file(file));
    }
    found.drop_repeats();
    Ok(found)
}

impl Found {
    /// Takes the traces in a folder, or if it has none, those one folder down.
    fn add_folder(&mut self, path: &Path) -> Result<()> {
        let folder = path.display();
        let own = traces_in(path).with_context(|| format!("cannot read {folder}"))?;
        let mut below = Vec::new();
        for entry in entries(path) {
            let is_hidden = entry
                .file_name()
                .is_some_and(|it| it.as_bytes().starts_with(b"."));
            if !is_hidden && entry.is_dir() {
                below.extend(traces_in(&entry).unwrap_or_default());
            }
        }
        below.sort();
        ensure!(
            !own.is_empty() || !below.is_empty(),
            "{folder} holds no trace (*.jsonl), nor does any folder directly in it; a process \
             writes one only if it offloads, allocates through CUDA or asks \
             omp_target_is_accessible"
        );
        if own.is_empty() {
            self.files.extend(below);
            return Ok(());
        }
        if let Some(first) = below.first() {
            self.notices.push(format!(
                "{folder} has traces of its own, so those in its folders were not read, such as \
                 {}; name those folders too to include them",
                first.display()
            ));
        }
        self.files.extend(own);
        Ok(())
    }

    /// A trace and its compressed copy are one.
    fn drop_repeats(&mut self) {
        let real = |file: &PathBuf| file.canonicalize().unwrap_or_else(|_| file.clone());
        let all: BTreeSet<PathBuf> = self.files.iter().map(real).collect();
        let mut seen = BTreeSet::new();
        self.files.retain(|file| {
            let file = real(file);
            let is_packed = file.extension().is_some_and(|it| it == "gz" || it == "zst");
            if !is_packed {
                return seen.insert(file);
            }
            let plain = file.with_extension("");
            !all.contains(&plain) && seen.insert(plain)
        });
    }
}

/// The file that a path in a trace or in debug information means. Those hold text, in which each
/// byte that is not UTF-8 has become U+FFFD.
pub fn on_disk(path: &Path) -> PathBuf {
    let mut found = PathBuf::new();
    for part in path {
        let text = part.to_string_lossy();
        let mut matching = None;
        if text.contains(char::REPLACEMENT_CHARACTER) {
            let mut names = entries(&Path::new(".").join(&found)).into_iter();
            matching =
                names.find(|it| it.file_name().unwrap_or_default().to_string_lossy() == text);
        }
        found.push(
            matching
                .as_deref()
                .and_then(Path::file_name)
                .unwrap_or(part),
        );
    }
    found
}

pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<impl BufRead + Send + use<>> {
    let raw: Box<dyn Read + Send> = if path == Path::new(STDIN) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut raw = BufReader::with_capacity(BUFFER_SIZE, progress.wrap_read(raw));
    let start = raw.fill_buf()?;
    let unpacked: Box<dyn Read + Send> = if start.starts_with(&GZIP_MAGIC) {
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
