//! A change to one directive, or a new one, as a replacement in its file.

use crate::input::directive::{Change, Directive};
use crate::input::place::Place;
use serde::Serialize;

/// Edits that mend a finding together.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Fix {
    /// It removes copies, which another input may need.
    pub rests_on_runs: bool,
    pub edits: Vec<Edit>,
}

/// Columns count characters from 1, and the end is excluded.
#[derive(Clone, Debug, Serialize)]
pub struct Edit {
    pub file: Option<String>,
    pub directory: Option<String>,
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    pub end_column: usize,
    pub text: String,
    /// The whole directive afterwards.
    pub result: String,
    #[serde(skip)]
    pub place: Place,
    #[serde(skip)]
    pub changes: Vec<Change>,
}

impl Edit {
    /// A new line before the place's.
    pub fn insertion(place: &Place, new_line: String) -> Self {
        let line = place.line.unwrap_or(1) as usize;
        Self {
            file: place.file.clone(),
            directory: place.directory.clone(),
            line,
            column: 1,
            end_line: line,
            end_column: 1,
            text: format!("{new_line}\n"),
            result: new_line,
            place: place.clone(),
            changes: Vec::new(),
        }
    }

    pub fn is_insertion(&self) -> bool {
        self.changes.is_empty()
    }
    /// An error says why the text cannot be edited. `changes` are missing if the directive does not
    /// list the item.
    pub fn new(place: &Place, changes: Option<Vec<Change>>) -> Result<Self, &'static str> {
        let (Some(old), Some(line)) = (&place.source, place.line) else {
            return Err(
                "the directive's text was not found: a macro writes it, or its source is missing",
            );
        };
        let directive =
            Directive::at(place).ok_or("a macro or the preprocessor makes the directive")?;
        if let Some(obstacle) = directive.obstacle() {
            return Err(obstacle);
        }
        let changes = changes.ok_or("the directive does not list it in plain words")?;
        let new = String::from_utf8_lossy(&directive.rewritten(&changes)).into_owned();
        let start = common_length(old.chars(), new.chars());
        let kept = common_length(old[start..].chars().rev(), new[start..].chars().rev());
        let position = |at: usize| {
            let column = old[..at].rsplit('\n').next().unwrap_or_default();
            let lines = old[..at].matches('\n').count();
            (line as usize + lines, column.chars().count() + 1)
        };
        let (line, column) = position(start);
        let (end_line, end_column) = position(old.len() - kept);
        Ok(Self {
            file: place.file.clone(),
            directory: place.directory.clone(),
            line,
            column,
            end_line,
            end_column,
            text: new[start..new.len() - kept].into(),
            result: new,
            place: place.clone(),
            changes,
        })
    }
}

/// In bytes.
fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    let common = a.zip(b).take_while(|(a, b)| a == b);
    common.map(|(character, _)| character.len_utf8()).sum()
}
