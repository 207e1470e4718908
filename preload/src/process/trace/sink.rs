//! The trace file. A line is in the kernel's hands when `append` returns.
//!
//! The file is grown ahead of use by writing blanks. That turns a full disk into an error instead
//! of a `SIGBUS`, and leaves a tail after a crash that every JSON reader skips.

use super::window::Window;
use crate::base::lock;
use crate::base::sys::without_signals;
use crate::process::settings::Settings;
use nix::sys::statfs::{self, FsType};
use omplens_core::span::Span;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Room that is kept for saying why recording stopped.
const LAST_WORDS: u64 = 512;
const SMALLEST_STEP: u64 = 16 << 10;
const LARGEST_STEP: u64 = 1 << 20;
/// The last quarter of the cap is kept for evidence of faults, or at most this much.
const MOST_KEPT_FOR_EVIDENCE: u64 = 64 << 20;

/// Tells our file from another that has taken its name or its descriptor.
#[derive(PartialEq)]
struct Identity {
    device: u64,
    inode: u64,
}

pub struct Sink {
    path: PathBuf,
    identity: Identity,
    cap: u64,
    /// Why the file could not grow. `cap` is then the size that it has.
    failure: Option<String>,
    may_map: bool,
    written: u64,
    reserved: u64,
    window: Option<Window>,
    /// Kept open only where there is no window.
    file: Option<File>,
}

impl Sink {
    /// Creates `STEM.jsonl`, or `STEM-2.jsonl` and so on: an `exec` keeps the process id.
    pub fn create(folder: &Path, stem: &str, settings: &Settings) -> io::Result<Self> {
        lock::slowly(|| {
            std::fs::create_dir_all(folder)?;
            let ending = match &settings.run {
                Some(run) => format!("{run}.jsonl"),
                None => "jsonl".into(),
            };
            let mut path = folder.join(format!("{stem}.{ending}"));
            let mut attempt = 1;
            let file = loop {
                match File::create_new(&path) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                    created => break created?,
                }
                path = folder.join(format!("{stem}-{attempt}.{ending}"));
            };
            Ok(Self {
                path,
                identity: identity(&file)?,
                cap: settings.size_cap,
                failure: None,
                may_map: settings.may_map && overwrites_in_place(&file),
                written: 0,
                reserved: 0,
                window: None,
                file: None,
            })
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn room(&self) -> u64 {
        self.cap.saturating_sub(self.written + LAST_WORDS)
    }

    pub fn is_nearly_full(&self) -> bool {
        self.failure.is_some() || self.room() < MOST_KEPT_FOR_EVIDENCE.min(self.cap / 4)
    }

    /// What keeps the file from growing without end.
    pub fn limit(&self) -> String {
        let capped = || format!("it is limited to OMPLENS_MAX_SIZE, {} bytes", self.cap);
        self.failure.clone().unwrap_or_else(capped)
    }

    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let needed = self.written + line.len() as u64 + LAST_WORDS;
        // It grows early, so that a full disk still leaves room for evidence.
        let step = self.written.clamp(SMALLEST_STEP, LARGEST_STEP);
        if self.cap.min(needed + step / 2) > self.reserved {
            self.grow(self.cap.min(needed + step + step / 2))?;
        }
        if needed > self.reserved {
            return Err(io::Error::other(self.limit()));
        }
        self.append_last_words(line)
    }

    /// Puts shorter lines in the place of all that follows an offset.
    pub fn replace_from(&mut self, offset: u64, mut lines: Vec<u8>) -> io::Result<()> {
        let end = offset + lines.len() as u64;
        lines.resize((self.written - offset) as usize, b' ');
        self.with_file(|file| file.write_all_at(&lines, offset))?;
        self.written = end;
        self.map_the_rest()
    }

    /// Appends a short line to a file that may no longer be able to grow.
    pub fn append_last_words(&mut self, line: &[u8]) -> io::Result<()> {
        let offset = self.written;
        match &mut self.window {
            Some(window) if offset + line.len() as u64 <= self.reserved => {
                window.write(offset, line)?
            }
            _ => self.with_file(|file| file.write_all_at(line, offset))?,
        }
        self.written += line.len() as u64;
        Ok(())
    }

    /// Ends the file with `line`. A later `append` takes its place.
    pub fn close(&mut self, line: &[u8]) -> io::Result<()> {
        let offset = self.written;
        self.window = None;
        self.reserved = offset;
        self.with_file(|file| {
            file.write_all_at(line, offset)?;
            file.set_len(offset + line.len() as u64)
        })
    }

    fn grow(&mut self, wanted: u64) -> io::Result<()> {
        let mut reserved = self.reserved;
        let filled = self.with_file(|file| {
            static BLANKS: [u8; 64 << 10] = [b' '; 64 << 10];
            while reserved < wanted {
                let length = BLANKS.len().min((wanted - reserved) as usize);
                reserved += file.write_at(&BLANKS[..length], reserved)? as u64;
            }
            Ok(())
        });
        self.reserved = reserved;
        if let Err(error) = filled {
            self.failure = Some(error.to_string());
            self.cap = reserved;
        }
        self.map_the_rest()
    }

    fn map_the_rest(&mut self) -> io::Result<()> {
        let offsets = Span::between(self.written, self.reserved);
        self.window = None;
        if self.may_map {
            self.window = self.with_file(|file| Ok(Window::map(file, offsets)))?;
        }
        if self.window.is_some() {
            self.release_file();
        }
        Ok(())
    }

    fn with_file<T>(&mut self, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        without_signals(|| {
            lock::slowly(|| {
                let file = match self.take_file() {
                    Some(file) => file,
                    None => self.reopen()?,
                };
                work(self.file.insert(file))
            })
        })
    }

    fn reopen(&self) -> io::Result<File> {
        let file = OpenOptions::new().read(true).write(true).open(&self.path)?;
        if identity(&file)? != self.identity {
            return Err(io::Error::other("the file was replaced"));
        }
        // `try_clone` picks a number above 2: a program with no stdout must not print into the
        // trace.
        file.try_clone()
    }

    /// The open file, unless the program has closed its descriptor and perhaps reused the number.
    fn take_file(&mut self) -> Option<File> {
        let file = self.file.take()?;
        if identity(&file).is_ok_and(|identity| identity == self.identity) {
            return Some(file);
        }
        let _not_ours = file.into_raw_fd();
        None
    }

    fn release_file(&mut self) {
        drop(self.take_file());
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.release_file();
    }
}

fn identity(file: &File) -> io::Result<Identity> {
    let metadata = file.metadata()?;
    Ok(Identity {
        device: metadata.dev(),
        inode: metadata.ino(),
    })
}

/// On other file systems, copy-on-write and networked ones among them, a store to a mapped page
/// can fail, and the only report of that is a signal.
fn overwrites_in_place(file: &File) -> bool {
    const KNOWN: [FsType; 4] = [
        statfs::EXT4_SUPER_MAGIC,
        statfs::XFS_SUPER_MAGIC,
        statfs::TMPFS_MAGIC,
        statfs::OVERLAYFS_SUPER_MAGIC,
    ];
    statfs::fstatfs(file).is_ok_and(|status| KNOWN.contains(&status.filesystem_type()))
}
