//! Options that several commands share.

use crate::analysis::replay::Traces;
use crate::analysis::silence::Silence;
use crate::input::config::{self, Ignore};
use crate::input::files;
use crate::output::console;
use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct TraceOptions {
    /// A trace file, plain or compressed, a folder of them, or - for standard input
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    search: SearchOptions,
}

#[derive(Args)]
pub struct SearchOptions {
    /// Where to look for binaries, debug files and sources that have moved
    #[arg(long, value_name = "DIR")]
    pub search_path: Vec<PathBuf>,
}

impl TraceOptions {
    pub fn open(&self) -> Result<Traces> {
        self.search.open(&self.traces)
    }
}

impl SearchOptions {
    pub fn open(&self, traces: &[PathBuf]) -> Result<Traces> {
        let search = &self.search_path;
        for folder in search {
            ensure!(
                folder.exists(),
                "--search-path {} does not exist",
                folder.display()
            );
        }
        let found = files::find(traces)?;
        let mut traces = Traces::new(found.files, search);
        traces.notices = found.notices;
        Ok(traces)
    }
}

#[derive(Args)]
pub struct FormatOption {
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl FormatOption {
    pub fn is_json(&self) -> bool {
        matches!(self.format, Format::Json)
    }

    pub fn print<T: Serialize>(&self, page: &T, lines: fn(&T) -> Vec<String>) -> Result<()> {
        match self.format {
            Format::Text => console::print_lines(&lines(page)),
            Format::Json => console::print_json(page),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Silencing findings")]
pub struct SilenceOptions {
    /// Leave out the findings of these rules
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Leave out the findings in matching source files; * and ? are wildcards
    #[arg(long, value_name = "PATTERN")]
    ignore_file: Vec<String>,
    /// Leave out the findings about matching variables
    #[arg(long, value_name = "PATTERN")]
    ignore_subject: Vec<String>,
    /// The configuration [default: the nearest omplens.toml from this folder upwards]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl SilenceOptions {
    pub fn load(&self) -> Result<Silence> {
        let mut silence = match self.config.clone().or_else(config::nearest) {
            Some(path) => configured(&path).with_context(|| path.display().to_string())?,
            None => Silence::default(),
        };
        for rule in &self.ignore {
            silence.add(
                Ignore {
                    rule: Some(rule.trim().into()),
                    ..Ignore::default()
                },
                None,
            )?;
        }
        for file in &self.ignore_file {
            silence.add(
                Ignore {
                    file: Some(file.clone()),
                    ..Ignore::default()
                },
                None,
            )?;
        }
        for subject in &self.ignore_subject {
            silence.add(
                Ignore {
                    subject: Some(subject.clone()),
                    ..Ignore::default()
                },
                None,
            )?;
        }
        Ok(silence)
    }
}

fn configured(path: &Path) -> Result<Silence> {
    let mut silence = Silence::default();
    for ignore in config::read(path)?.ignore {
        silence.add(ignore, Some(path))?;
    }
    Ok(silence)
}
