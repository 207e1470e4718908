//! Building programs, running them under omplens, and reading the results.

mod leftovers;
mod project;
mod toolchain;

pub use project::Project;
pub use toolchain::*;

use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

pub const OMPLENS: &str = env!("CARGO_BIN_EXE_omplens");

pub const C_SCALARS: [&str; 7] = [
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "long double",
];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().into()
}

#[derive(Debug, PartialEq)]
pub struct Done {
    /// As a shell gives it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        use std::os::unix::process::ExitStatusExt;
        let status = output
            .status
            .code()
            .unwrap_or_else(|| 128 + output.status.signal().unwrap());
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Done {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(
            self.status, 0,
            "stdout: {}\nstderr: {}",
            self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }
}

pub trait Finish {
    fn finish(&mut self) -> Done;
}

impl Finish for Command {
    #[track_caller]
    fn finish(&mut self) -> Done {
        self.output()
            .unwrap_or_else(|error| {
                panic!(
                    "{:?}: {error}; scripts/test installs the tools",
                    self.get_program()
                )
            })
            .into()
    }
}

pub fn omplens() -> Command {
    let mut command = Command::new(OMPLENS);
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub fn library() -> &'static str {
    static PATH: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    PATH.get_or_init(|| {
        omplens()
            .arg("preload-path")
            .finish()
            .succeeded()
            .stdout
            .trim()
            .into()
    })
}

/// A command line with its environment.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Program {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            arguments: Vec::new(),
            variables: Vec::new(),
        }
    }

    pub fn on(self, llvm: u32) -> Self {
        self.libraries(runtime(llvm))
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            // MPI needs no network.
            .env("UCX_TLS", "self,sm")
    }

    pub fn args<T: ToString>(mut self, arguments: impl IntoIterator<Item = T>) -> Self {
        self.arguments
            .extend(arguments.into_iter().map(|argument| argument.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    pub fn libraries(self, folder: impl AsRef<Path>) -> Self {
        self.extend("LD_LIBRARY_PATH", &text(folder))
    }

    pub fn preload(self, library: impl AsRef<Path>) -> Self {
        self.extend("LD_PRELOAD", &text(library))
    }

    fn extend(self, name: &str, item: &str) -> Self {
        let earlier = self
            .variables
            .iter()
            .rfind(|(known, _)| known == name)
            .map(|(_, list)| format!("{list}:"));
        self.env(name, earlier.unwrap_or_default() + item)
    }

    /// The same, started by another program.
    pub fn behind<T: ToString>(
        self,
        starter: &str,
        arguments: impl IntoIterator<Item = T>,
    ) -> Self {
        let Self {
            path,
            arguments: own,
            variables,
        } = self;
        Self {
            variables,
            ..Self::new(starter)
        }
        .args(arguments)
        .args([text(path)])
        .args(own)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command
            .args(&self.arguments)
            .envs(self.variables.iter().cloned())
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.current_dir(env!("CARGO_TARGET_TMPDIR"));
        command
    }

    pub fn bare(&self) -> Done {
        self.command().finish()
    }

    /// With `LD_PRELOAD` alone.
    pub fn preloaded(&self) -> Run {
        let folder = scratch();
        let mut program = self.clone().preload(library());
        program
            .variables
            .insert(0, ("OMPLENS_TRACE".into(), text(&folder)));
        Run {
            done: program.bare(),
            folder,
        }
    }

    /// Under `omplens run`.
    pub fn run(&self, options: &[&str]) -> Run {
        let folder = scratch();
        let path = text(&folder);
        Run {
            done: self
                .clone()
                .behind(OMPLENS, [&["run", "-o", &path], options, &["--"]].concat())
                .bare(),
            folder,
        }
    }
}

pub struct Run {
    pub done: Done,
    pub folder: TempDir,
}

impl Run {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        Self {
            done: self.done.succeeded(),
            folder: self.folder,
        }
    }

    pub fn traces(&self) -> Vec<PathBuf> {
        let files = self
            .folder
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        files
            .filter(|file| file.extension() == Some(OsStr::new("jsonl")))
            .collect()
    }

    /// The one trace's text.
    pub fn trace(&self) -> String {
        let [trace] = &self.traces()[..] else {
            panic!("{:?}: {}", self.traces(), self.done.stderr)
        };
        std::fs::read_to_string(trace).unwrap()
    }

    pub fn records(&self, kind: &str) -> Vec<Value> {
        let trace = self.trace();
        serde_json::Deserializer::from_str(&trace)
            .into_iter::<Value>()
            .filter_map(|line| line.unwrap().get(kind).cloned())
            .collect()
    }

    pub fn omplens(&self, arguments: &[&str]) -> Done {
        omplens().args(arguments).arg(self.folder.path()).finish()
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        self.omplens(&["report", "--format", "json"]).json()
    }

    /// A command's JSON form.
    #[track_caller]
    pub fn ask(&self, words: &[&str]) -> Value {
        let arguments = [words, &["--format", "json"]].concat();
        self.omplens(&arguments).succeeded().json()
    }

    /// The findings of one rule.
    #[track_caller]
    pub fn findings(&self, rule: &str) -> Vec<Value> {
        list(&self.report()["findings"])
            .iter()
            .filter(|finding| finding["rule"] == rule)
            .cloned()
            .collect()
    }

    /// "severity rule subject" for each error and warning.
    #[track_caller]
    pub fn faults(&self) -> Vec<String> {
        let report = self.report();
        let faults = list(&report["findings"])
            .iter()
            .filter(|finding| finding["severity"] != "note");
        faults
            .map(|it| {
                format!(
                    "{} {} {}",
                    string(&it["severity"]),
                    string(&it["rule"]),
                    string(&it["subject"])
                )
            })
            .collect()
    }

    pub fn coverage(&self) -> Coverage {
        Coverage::of(&self.report())
    }
}

/// How much of a run its report has seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coverage {
    pub kernels: u64,
    pub complete: bool,
}

impl Coverage {
    pub fn of(report: &Value) -> Self {
        Self {
            kernels: number(&report["summary"]["kernels"]),
            complete: report["summary"]["complete"] == true,
        }
    }

    pub fn whole(kernels: u64) -> Self {
        Self {
            kernels,
            complete: true,
        }
    }

    pub fn cut(kernels: u64) -> Self {
        Self {
            kernels,
            complete: false,
        }
    }
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("no list: {value}"))
}

#[track_caller]
pub fn string(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("no string: {value}"))
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("no number: {value}"))
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}

/// The number after `NAME=` in one of the runtime's `LIBOMPTARGET_INFO` lines.
pub fn info_field(line: &str, name: &str) -> Option<u64> {
    let value = line.split_once(&format!(" {name}="))?.1.split(',').next()?;
    value.strip_prefix("0x").map_or_else(
        || value.parse().ok(),
        |hex| u64::from_str_radix(hex, 16).ok(),
    )
}

/// A size for a seeded test: its default in CI, and more on request.
pub fn sample_size(default: u64) -> u64 {
    std::env::var("OMPLENS_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap()) * default
}
