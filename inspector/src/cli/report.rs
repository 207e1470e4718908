use super::explain;
use super::options::{SilenceOptions, TraceOptions};
use crate::analysis::drawings;
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::output::terminal::{Notes, Terminal};
use crate::output::{console, html, sarif};
use anyhow::Result;
use std::process::ExitCode;
use std::{env, io};

/// Print the findings in traces
///
/// Exits with 0 if there is none at the --fail-on level or above, 1 if there is, and 2 if it
/// could not do its job, or a part of the run went unchecked.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens report traces
  omplens report traces --fail-on warning --format json
  omplens report traces --format html > report.html
  zcat trace.jsonl.gz | omplens report -")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// The least severity that makes the exit status 1
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "error")]
    fail_on: Severity,
    /// Leave out the runs that were made before a rebuild
    #[arg(long)]
    latest: bool,
    /// Show notes in full
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    silence: SilenceOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Html,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let mut traces = self.traces.open()?;
        traces.only_latest = self.latest;
        let silence = self.silence.load()?;
        let (report, drawings) = match self.format {
            Format::Html => Report::with(&traces, &silence, drawings::Collector::default)?,
            _ => (Report::new(&traces, &silence)?, Vec::new()),
        };
        let notes = Notes::for_options(self.notes, self.fail_on);
        match self.format {
            Format::Text => {
                console::print(|out| Terminal::new(out, &io::stdout(), notes).report(&report))?
            }
            Format::Json => console::print_json(&report)?,
            Format::Sarif => {
                let log = sarif::log(&report, &explain::pages(), &env::current_dir()?);
                console::print_json(&log)?;
            }
            Format::Html => {
                let page = html::page(&report, drawings);
                console::print(|out| writeln!(out, "{page}"))?;
            }
        }
        if !report.summary.checked {
            return Ok(super::FAILED.into());
        }
        if report.has(self.fail_on) {
            return Ok(ExitCode::FAILURE);
        }
        Ok(ExitCode::SUCCESS)
    }
}
