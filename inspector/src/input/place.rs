//! A place in the program's source.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

const FORTRAN_EXTENSIONS: [&str; 11] = [
    "f", "for", "fpp", "ftn", "f77", "f90", "f95", "f03", "f08", "f18", "cuf",
];

#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Place {
    /// As the compiler was given it.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub function: Option<String>,
    /// The folder in which the file was compiled.
    pub directory: Option<String>,
    /// The executable or library.
    pub module: Option<String>,
    /// The statement's text, with its continuation lines.
    pub source: Option<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let module = self.module.as_deref().map(file_name);
        match (&self.file, self.line, &self.function) {
            (Some(file), Some(line), _) => write!(f, "{file}:{line}"),
            (_, Some(line), Some(function)) => write!(f, "line {line} in `{function}`"),
            (_, _, Some(function)) => {
                write!(f, "`{function}` in {}", module.unwrap_or("the program"))
            }
            _ => f.write_str(module.unwrap_or("an unknown place")),
        }
    }
}

pub fn is_fortran_file(text: &str) -> bool {
    let extension = Path::new(text).extension().unwrap_or_default();
    FORTRAN_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

pub fn file_name(path: &str) -> &str {
    Path::new(path)
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or(path)
}

impl Place {
    pub fn is_fortran(&self) -> bool {
        self.file.as_deref().is_some_and(is_fortran_file)
    }

    /// Whether it is a line of the program, and not of the C++ or Fortran library.
    pub fn is_users(&self) -> bool {
        let file = self.file.as_deref().unwrap_or_default();
        let is_library = ["/include/c++/", "/lib/clang/", "flang-rt/"]
            .iter()
            .any(|it| file.contains(it));
        self.line.is_some() && !is_library
    }

    /// The file's path on the machine that compiled it.
    pub fn path(&self) -> Option<PathBuf> {
        let directory = Path::new(self.directory.as_deref().unwrap_or_default());
        let path = directory.join(self.file.as_ref()?);
        Some(path.components().collect())
    }

    /// Fills in what this lacks from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            column: if self.line.is_some() {
                self.column
            } else {
                other.column
            },
            file: self.file.or(other.file),
            line: self.line.or(other.line),
            function: self.function.or(other.function),
            directory: self.directory.or(other.directory),
            module: self.module.or(other.module),
            source: self.source.or(other.source),
        }
    }
}
