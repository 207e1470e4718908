//! Finds trace files and opens them, however they were carried here.

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const STDIN: &str = "-";
pub const SAVED_ENDING: &str = ".debuginfo.json";
const ENDINGS: [&str; 3] = [".jsonl", ".jsonl.gz", ".jsonl.zst"];
const BUFFER_SIZE: usize = 1 << 16;
/// Real traces shrink to a tenth or a twentieth.
const MOST_EXPANSION: u64 = 200;
/// So much may be unpacked from any file, since the blanks after a crash shrink to nearly nothing.
const FREE_EXPANSION: u64 = 8 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Whether it holds the debug information that a run has saved beside its traces.
pub fn is_saved_file(path: &Path) -> bool {
    path.to_string_lossy().ends_with(SAVED_ENDING)
}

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
        if !is_trace_name(&entry.file_name().to_string_lossy()) {
            continue;
        }
        // Opening a named pipe would wait for ever.
        if entry.path().metadata().is_ok_and(|it| !it.is_file()) {
            let name = entry.file_name();
            let fault = format!("{} is not a regular file", name.display());
            return Err(io::Error::other(fault));
        }
        files.push(entry.path());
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
    let packed = ProgressBar::hidden();
    let mut raw = BufReader::with_capacity(BUFFER_SIZE, packed.wrap_read(progress.wrap_read(raw)));
    let start = raw.fill_buf()?;
    let unpacked: Box<dyn Read + Send> = if start.starts_with(&GZIP_MAGIC) {
        Box::new(flate2::bufread::MultiGzDecoder::new(raw))
    } else if is_zstd(start) {
        Box::new(zstd::Decoder::with_buffer(raw)?)
    } else {
        Box::new(raw)
    };
    let bounded = Bounded {
        unpacked,
        packed,
        given: 0,
    };
    Ok(BufReader::with_capacity(BUFFER_SIZE, decoded(bounded)))
}

/// Keeps the memory that a trace takes in proportion to its size on disk.
struct Bounded<R> {
    unpacked: R,
    /// Counts the bytes that were taken from the file.
    packed: ProgressBar,
    given: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.unpacked.read(buffer)?;
        self.given += length as u64;
        if self.given > FREE_EXPANSION + MOST_EXPANSION * self.packed.position() {
            let fault = format!(
                "it unpacks to more than {MOST_EXPANSION} times its size, which is the limit; if \
                 it is a real trace, unpack it first"
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, fault));
        }
        Ok(length)
    }
}

/// All of a regular file, unless it is larger than `most` bytes.
pub fn read_whole(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let file = path.metadata()?;
    if !file.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if file.len() > most {
        let fault = format!("it is larger than the limit of {} MiB", most >> 20);
        return Err(io::Error::other(fault));
    }
    std::fs::read(path)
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
