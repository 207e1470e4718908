//! A place in the program's source.

use serde::{Deserialize, Serialize};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

const FIXED_FORM_EXTENSIONS: [&str; 5] = ["f", "for", "fpp", "ftn", "f77"];
const C_EXTENSIONS: [&str; 6] = ["c", "cc", "cpp", "cxx", "c++", "cu"];
const FREE_FORM_EXTENSIONS: [&str; 6] = ["f90", "f95", "f03", "f08", "f18", "cuf"];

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
    /// That of the file which the program was built from, if it was still there.
    #[serde(skip)]
    pub file_hash: Option<u64>,
    /// For a place in a kernel.
    #[serde(skip)]
    pub context: Option<Arc<Excerpt>>,
}

/// The lines around a statement.
#[derive(Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Excerpt {
    pub first_line: u32,
    pub lines: Vec<String>,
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
    has_extension(text, &FIXED_FORM_EXTENSIONS) || has_extension(text, &FREE_FORM_EXTENSIONS)
}

fn without_dots(path: &Path) -> PathBuf {
    let mut whole = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::Normal(part) => whole.push(part),
            Component::ParentDir => {
                whole.pop();
            }
            _ => {}
        }
    }
    whole
}

fn has_extension(text: &str, extensions: &[&str]) -> bool {
    let extension = Path::new(text).extension().unwrap_or_default();
    extensions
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

    pub fn is_in_template(&self) -> bool {
        let function = self.function.as_deref().unwrap_or_default();
        let before_parameters = function.split('(').next().unwrap_or_default();
        before_parameters.contains('<') || function.contains("operator()<")
    }

    /// Whether its file is one that others include, and not one that is compiled.
    pub fn is_included(&self) -> bool {
        let is_compiled = |file: &str| is_fortran_file(file) || has_extension(file, &C_EXTENSIONS);
        self.file.as_deref().is_some_and(|file| !is_compiled(file))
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

    /// The same from the root, and without `..`.
    pub fn whole_path(&self) -> Option<PathBuf> {
        Some(without_dots(&self.path()?))
    }

    pub fn may_be_fixed_form(&self) -> bool {
        !has_extension(
            self.file.as_deref().unwrap_or_default(),
            &FREE_FORM_EXTENSIONS,
        )
    }

    pub fn is_same_line(&self, other: &Self) -> bool {
        self.line == other.line && self.whole_path() == other.whole_path()
    }

    /// The same for every spelling of its file's path.
    pub fn key(&self) -> String {
        match (self.whole_path(), self.line) {
            (Some(path), Some(line)) => format!("{}:{line}", path.display()),
            _ => self.to_string(),
        }
    }

    /// For a reader: a file in the working folder is named from there.
    pub fn shown(&self) -> String {
        if let (Some(path), Some(line), Ok(root)) = (self.path(), self.line, env::current_dir())
            && path.is_absolute()
            && let Ok(inside) = without_dots(&path).strip_prefix(root)
        {
            return format!("{}:{line}", inside.display());
        }
        self.to_string()
    }

    /// For a column, which stays empty for what no code made.
    pub fn shown_if_known(&self) -> String {
        if *self == Self::default() {
            return String::new();
        }
        self.shown()
    }

    /// For the middle of a sentence.
    pub fn brief(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
            _ => self.to_string(),
        }
    }

    /// The best name inside `root` for `path`, which is its file or its binary.
    pub fn relative_to(&self, path: &Path, root: &Path) -> PathBuf {
        let whole = without_dots(path);
        let parts = Vec::from_iter(whole.iter().skip(1));
        if let Ok(inside) = whole.strip_prefix(root) {
            return inside.into();
        }
        // For a file that was compiled in another checkout, the longest end of its path that exists
        // here.
        for start in 0..parts.len() {
            let tail = PathBuf::from_iter(&parts[start..]);
            if root.join(&tail).is_file() {
                return tail;
            }
        }
        if let Some(directory) = &self.directory
            && let Ok(inside) = whole.strip_prefix(directory)
        {
            return inside.into();
        }
        whole.file_name().unwrap_or_default().into()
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
            file_hash: self.file_hash.or(other.file_hash),
            context: self.context.or(other.context),
        }
    }
}
