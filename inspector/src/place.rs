//! A place in the program's source, and the texts in which compilers describe one.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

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

pub fn file_name(path: &str) -> &str {
    Path::new(path)
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or(path)
}

/// Splits `;TEXT;LINE;COLUMN;;`. A line or column of 0 is unknown.
fn fields(text: &str) -> Option<(&str, Option<u32>, Option<u32>)> {
    let mut parts = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(3, ';');
    let mut number = || Some(parts.next()?.parse().ok().filter(|number| *number != 0));
    let (column, line) = (number()?, number()?);
    Some((parts.next()?, line, column))
}

fn known(text: &str) -> Option<String> {
    (!matches!(text, "" | "unknown" | "FIRModule")).then(|| text.to_owned())
}

impl Place {
    /// From a directive's `;FILE;FUNCTION;LINE;COLUMN;;`.
    pub fn from_location(text: &str) -> Option<Self> {
        let (names, line, column) = fields(text)?;
        let (file, function) = names.rsplit_once(';')?;
        Some(Self {
            file: known(file),
            function: known(function),
            line,
            column,
            ..Self::default()
        })
    }

    /// From a kernel's `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`, which needs no `-g`.
    pub fn from_kernel(symbol: &str) -> Option<Self> {
        let (function, line) = symbol
            .strip_prefix("__omp_offloading_")?
            .splitn(3, '_')
            .nth(2)?
            .rsplit_once("_l")?;
        let line = line.split('_').next()?.parse().ok();
        Some(Self {
            function: Some(demangled(function)),
            line,
            ..Self::default()
        })
    }

    /// The file's path on the machine that compiled it.
    pub fn path(&self) -> Option<PathBuf> {
        Some(
            Path::new(self.directory.as_deref().unwrap_or_default())
                .join(self.file.as_ref()?)
                .components()
                .collect(),
        )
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

/// A C++ or flang symbol as its author wrote it.
pub fn demangled(symbol: &str) -> String {
    match symbol.strip_prefix("_Q") {
        Some("Qmain") => "main program".into(),
        // flang's names are lower case, and an upper-case letter says what each is.
        Some(name) => name
            .split(char::is_uppercase)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("::"),
        None => addr2line::demangle_auto(symbol.into(), None).into_owned(),
    }
}

/// What the compiler says about a mapped item.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ItemName {
    pub expression: Option<String>,
    /// The line that declares the member which the expression ends in, or else its variable.
    pub declared_at: Option<u32>,
    pub fortran: bool,
}

impl ItemName {
    /// From clang's `;EXPRESSION;FILE;LINE;COLUMN;;` or flang's `;FILE;EXPRESSION;LINE;COLUMN;;`.
    pub fn parse(text: &str) -> Self {
        let Some((names, line, _)) = fields(text) else {
            return Self::default();
        };
        match names.rsplit_once(';') {
            Some((file, expression)) if is_fortran_file(file) && !is_path(expression) => {
                // For a component, flang gives the directive's line.
                let declared_at = line.filter(|_| !expression.contains('%'));
                Self {
                    expression: known(expression),
                    declared_at,
                    fortran: true,
                }
            }
            _ => Self {
                expression: names.split(';').next().and_then(known),
                declared_at: line,
                fortran: false,
            },
        }
    }
}

fn is_fortran_file(text: &str) -> bool {
    let extension = Path::new(text)
        .extension()
        .unwrap_or_default()
        .to_ascii_lowercase();
    [
        "f", "for", "fpp", "ftn", "f77", "f90", "f95", "f03", "f08", "f18", "cuf",
    ]
    .iter()
    .any(|known| extension == *known)
}

/// The C expression `s.f` looks like a Fortran file, so the other field has to decide.
fn is_path(text: &str) -> bool {
    text.split('(')
        .next()
        .is_some_and(|head| head.contains(['.', '/', '<']))
        || (text.contains('.') && !text.contains(')'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_both_compilers() {
        let parsed = |text| {
            let name = ItemName::parse(text);
            (name.expression, name.declared_at, name.fortran)
        };
        assert_eq!(
            parsed(";s.p[2:4];e.c;9;21;;"),
            (Some("s.p[2:4]".into()), Some(9), false)
        );
        assert_eq!(
            parsed(";s.f;odd;name.c;9;21;;"),
            (Some("s.f".into()), Some(9), false)
        );
        assert_eq!(
            parsed(";/a/b.F90;grid(1:n/2);21;14;;"),
            (Some("grid(1:n/2)".into()), Some(21), true)
        );
        assert_eq!(
            parsed(";b.f90;x%v;21;14;;"),
            (Some("x%v".into()), None, true)
        );
        assert_eq!(parsed(";unknown;unknown;0;0;;"), (None, None, false));
    }

    #[test]
    fn kernel_symbols_carry_function_and_line() {
        let place = |symbol| Place::from_kernel(symbol).unwrap().to_string();
        assert_eq!(
            place("__omp_offloading_fe00_98c_step_left_l13"),
            "line 13 in `step_left`"
        );
        assert_eq!(
            place("__omp_offloading_fe00_98c__ZN1a1fEv_l7_2"),
            "line 7 in `a::f()`"
        );
        assert_eq!(
            place("__omp_offloading_fe00_98c__QMmeshPrelax_l25"),
            "line 25 in `mesh::relax`"
        );
    }
}
