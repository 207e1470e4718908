//! The text of a statement.

use crate::input::directive::{self, Directive};
use crate::input::files::{on_disk, read_whole};
use crate::input::place::{Excerpt, Place, file_name};
use crate::input::syntax::Syntax;
use crate::text::words;
use md5::{Digest, Md5};
use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

pub const LARGEST_SOURCE: u64 = 64 << 20;
/// Of a statement that is no directive.
const MOST_LINES: usize = 12;
const CONTEXT_LINES: u32 = 3;
const CONTINUATION_MARKS: [char; 2] = ['\\', '&'];

/// Each file that has been looked for.
#[derive(Default)]
pub struct Sources(HashMap<PathBuf, Option<Source>>);

struct Source {
    text: Vec<u8>,
    line_starts: Vec<usize>,
    version: Version,
    syntax: OnceCell<Option<Syntax>>,
}

/// The MD5 by which DWARF knows a file.
pub type Checksum = [u8; 16];

#[derive(Clone, Copy)]
pub struct Version {
    pub hash: u64,
    pub checksum: Checksum,
    /// In seconds since 1970.
    pub modified: i64,
}

pub struct Statement {
    pub text: String,
    pub context: Excerpt,
    pub file: Version,
}

impl Statement {
    /// Anything else at a directive's place means that the file has changed.
    pub fn is_openmp_or_cuda(&self) -> bool {
        let text = self.text.to_lowercase();
        text.contains("omp") || text.contains("cu")
    }
}

impl Sources {
    /// The text at a place in each file that may be the one.
    pub fn candidates(&mut self, place: &Place, search: &[PathBuf]) -> Vec<Statement> {
        let Some(line @ 1..) = place.line else {
            return Vec::new();
        };
        let statement = |source: &Source| Statement {
            text: source.statement_at(line, place),
            context: source.around(line),
            file: source.version,
        };
        self.files_of(place, search).map(statement).collect()
    }

    /// The names on either side of a `=>`, in lower case. `None` if the file is missing.
    pub fn renamed(&mut self, place: &Place, search: &[PathBuf]) -> Option<BTreeSet<String>> {
        let source = self.files_of(place, search).next()?;
        let text = String::from_utf8_lossy(&source.text).to_lowercase();
        let mut names = BTreeSet::new();
        for (at, arrow) in text.match_indices("=>") {
            names.extend(words(&text[..at]).next_back().map(String::from));
            names.extend(words(&text[at + arrow.len()..]).next().map(String::from));
        }
        Some(names)
    }

    /// For fixed-form Fortran, which is not parsed: the words from a kernel's directive up to the next
    /// `target` or the end of its procedure, in the order in which they first appear.
    pub fn words_of_kernel(&mut self, place: &Place, search: &[PathBuf]) -> Option<Vec<String>> {
        let number = place.line.filter(|it| *it > 0)?;
        let source = self.files_of(place, search).next()?;
        let text = String::from_utf8_lossy(source.text_from(number)).to_lowercase();
        let mut names = Vec::new();
        for (index, line) in text.lines().enumerate() {
            if line.starts_with(['c', '*', '!']) && !line[1..].starts_with("$omp") {
                continue;
            }
            let code = line.trim_start_matches(['c', '*', '!']);
            let all = Vec::from_iter(words(code).map(String::from));
            let has = |word| all.iter().any(|it| it == word);
            if index > 0 && (all == ["end"] || ["target", "subroutine", "function"].iter().any(has))
            {
                break;
            }
            for word in all {
                if !names.contains(&word) {
                    names.push(word);
                }
            }
        }
        Some(names)
    }

    /// Of the file at a place, unless it is known to be another than the one that was compiled.
    pub fn syntax(&mut self, place: &Place, search: &[PathBuf]) -> Option<&Syntax> {
        let source = self
            .files_of(place, search)
            .find(|it| place.file_hash.is_none_or(|hash| hash == it.version.hash))?;
        source
            .syntax
            .get_or_init(|| Syntax::parse(&source.text, place))
            .as_ref()
    }

    fn files_of(&mut self, place: &Place, search: &[PathBuf]) -> impl Iterator<Item = &Source> {
        let mut paths = Vec::from_iter(place.path().map(|path| on_disk(&path)));
        if let Some(file) = &place.file {
            for folder in search {
                paths.push(folder.join(file));
                paths.push(folder.join(file_name(file)));
            }
        }
        for path in &paths {
            self.0
                .entry(path.clone())
                .or_insert_with(|| Source::read(path, place));
        }
        paths.into_iter().filter_map(|path| self.0[&path].as_ref())
    }
}

impl Source {
    fn read(path: &Path, place: &Place) -> Option<Self> {
        let saved = read_whole(path, LARGEST_SOURCE).ok()?;
        let version = Version {
            hash: xxh3_64(&saved),
            checksum: Md5::digest(&saved).into(),
            modified: path.metadata().ok()?.mtime(),
        };
        let text = directive::with_line_feeds(&saved, place);
        let mut line_starts = vec![0];
        line_starts.extend(memchr::memchr_iter(b'\n', &text).map(|end| end + 1));
        Some(Self {
            text,
            line_starts,
            version,
            syntax: OnceCell::new(),
        })
    }

    fn text_from(&self, number: u32) -> &[u8] {
        let start = self.line_starts.get(number as usize - 1);
        &self.text[start.copied().unwrap_or(self.text.len())..]
    }

    fn around(&self, number: u32) -> Excerpt {
        let first_line = number.saturating_sub(CONTEXT_LINES).max(1);
        let count = number - first_line + 1 + CONTEXT_LINES;
        let lines = directive::lines(self.text_from(first_line)).take(count as usize);
        Excerpt {
            first_line,
            lines: lines.map(tidy).collect(),
        }
    }

    fn statement_at(&self, number: u32, place: &Place) -> String {
        let rest = self.text_from(number);
        if let Some(directive) = Directive::parse(rest, place) {
            return Vec::from_iter(directive::lines(directive.text()).map(tidy)).join("\n");
        }
        let mut statement = Vec::new();
        for line in directive::lines(rest).take(MOST_LINES).map(tidy) {
            let is_continued = line.ends_with(CONTINUATION_MARKS);
            statement.push(line);
            if !is_continued {
                break;
            }
        }
        statement.join("\n")
    }
}

fn tidy(line: &[u8]) -> String {
    String::from_utf8_lossy(line).trim_end().to_owned()
}
