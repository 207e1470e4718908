//! The text of a statement.

use crate::place::{Place, file_name};
use std::io::Read;
use std::path::PathBuf;

const LARGEST_FILE: u64 = 64 << 20;
const MOST_LINES: usize = 12;

/// The OpenMP or CUDA statement at a place. Anything else means that the file has changed.
pub fn statement(place: &Place, search: &[PathBuf]) -> Option<String> {
    let (file, line) = (place.file.as_ref()?, place.line?);
    let moved = search
        .iter()
        .flat_map(|folder| [folder.join(file), folder.join(file_name(file))]);
    place
        .path()
        .into_iter()
        .chain(moved)
        .filter(|path| path.is_file())
        .find_map(|path| {
            let mut bytes = Vec::new();
            std::fs::File::open(path)
                .ok()?
                .take(LARGEST_FILE)
                .read_to_end(&mut bytes)
                .ok()?;
            let text = String::from_utf8_lossy(&bytes);
            let lines: Vec<&str> = text
                .lines()
                .skip((line as usize).checked_sub(1)?)
                .take(MOST_LINES)
                .map(str::trim_end)
                .collect();
            let last = lines
                .iter()
                .position(|line| !line.ends_with(['\\', '&']))
                .unwrap_or(lines.len().checked_sub(1)?);
            let statement = lines[..=last].join("\n");
            ["omp", "cu"]
                .iter()
                .any(|word| statement.to_lowercase().contains(word))
                .then_some(statement)
        })
}
