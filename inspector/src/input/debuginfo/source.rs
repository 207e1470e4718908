//! The text of a statement.

use crate::input::files::on_disk;
use crate::input::place::{Place, file_name};
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 64 << 20;
const MOST_LINES: usize = 12;
const CONTINUATION_MARKS: [char; 2] = ['\\', '&'];

/// The lines of each file that has been looked for.
#[derive(Default)]
pub struct Sources(HashMap<PathBuf, Option<Vec<String>>>);

impl Sources {
    /// The OpenMP or CUDA statement at a place. Anything else means that the file has changed.
    pub fn statement(&mut self, place: &Place, search: &[PathBuf]) -> Option<String> {
        self.candidates(place, search)
            .into_iter()
            .find(|statement| is_ours(statement))
    }

    /// A line of a kernel, which can be anything.
    pub fn line(&mut self, place: &Place, search: &[PathBuf]) -> Option<String> {
        self.candidates(place, search).into_iter().next()
    }

    /// The text at a place in each file that may be the one.
    fn candidates(&mut self, place: &Place, search: &[PathBuf]) -> Vec<String> {
        let (Some(file), Some(line @ 1..)) = (&place.file, place.line) else {
            return Vec::new();
        };
        let mut paths = Vec::from_iter(place.path().map(|path| on_disk(&path)));
        for folder in search {
            paths.push(folder.join(file));
            paths.push(folder.join(file_name(file)));
        }
        let mut statements = Vec::new();
        for path in paths {
            if let Some(lines) = self.0.entry(path).or_insert_with_key(|path| lines_of(path)) {
                statements.push(statement_at(lines, line));
            }
        }
        statements
    }
}

fn lines_of(path: &Path) -> Option<Vec<String>> {
    if !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    let file = File::open(path).ok()?;
    file.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.lines().map(|line| line.trim_end().into()).collect())
}

fn statement_at(lines: &[String], number: u32) -> String {
    let mut statement = Vec::new();
    for line in lines.iter().skip(number as usize - 1).take(MOST_LINES) {
        statement.push(line.as_str());
        if !line.ends_with(CONTINUATION_MARKS) {
            break;
        }
    }
    statement.join("\n")
}

fn is_ours(statement: &str) -> bool {
    let statement = statement.to_lowercase();
    statement.contains("omp") || statement.contains("cu")
}
