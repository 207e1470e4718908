//! The text of a statement.

use crate::input::files::on_disk;
use crate::input::place::{Place, file_name};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 64 << 20;
const MOST_LINES: usize = 12;
const CONTINUATION_MARKS: [char; 2] = ['\\', '&'];

/// The OpenMP or CUDA statement at a place. Anything else means that the file has changed.
pub fn statement(place: &Place, search: &[PathBuf]) -> Option<String> {
    candidates(place, search)
        .into_iter()
        .find(|statement| is_ours(statement))
}

/// A line of a kernel, which can be anything.
pub fn line(place: &Place, search: &[PathBuf]) -> Option<String> {
    candidates(place, search).into_iter().next()
}

/// The text at a place in each file that may be the one.
fn candidates(place: &Place, search: &[PathBuf]) -> Vec<String> {
    let Some(file) = &place.file else {
        return Vec::new();
    };
    let line = place.line.unwrap_or(0);
    let mut paths = Vec::from_iter(place.path().map(|path| on_disk(&path)));
    for folder in search {
        paths.push(folder.join(file));
        paths.push(folder.join(file_name(file)));
    }
    let files = paths.iter().filter(|path| path.is_file());
    files.filter_map(|path| statement_in(path, line)).collect()
}

fn statement_in(path: &Path, line: u32) -> Option<String> {
    let mut bytes = Vec::new();
    let file = File::open(path).ok()?;
    file.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = Vec::new();
    for line in text
        .lines()
        .skip(line.checked_sub(1)? as usize)
        .take(MOST_LINES)
    {
        let line = line.trim_end();
        lines.push(line);
        if !line.ends_with(CONTINUATION_MARKS) {
            break;
        }
    }
    Some(lines.join("\n"))
}

fn is_ours(statement: &str) -> bool {
    let statement = statement.to_lowercase();
    statement.contains("omp") || statement.contains("cu")
}
