use super::options::{SilenceOptions, TraceOptions};
use crate::analysis::fix::patch::Patch;
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::output::{console, in_place, patch, wording};
use anyhow::{Context, Result, bail};
use std::env;
use std::process::ExitCode;

/// Print a patch that mends the errors and warnings in traces, or apply it
///
/// Run it in a folder that holds the sources. Exits with 0 if every error and warning has an edit,
/// 1 if one has none, and 2 if it could not do its job.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens run --sanitize -o traces -- ./app
  omplens fix traces | git apply
  omplens fix --write traces")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    /// Change the files
    #[arg(long)]
    write: bool,
    /// Also remove the copies that these runs did not need; another input may need them
    #[arg(long)]
    waste: bool,
    #[command(flatten)]
    silence: SilenceOptions,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let report = Report::new(&self.traces.open()?, &self.silence.load()?)?;
        if let Some(verdict) = wording::unchecked(&report) {
            bail!(verdict);
        }
        let root = env::current_dir().context("cannot find the working folder")?;
        let patch = Patch::new(&report.findings, &root, self.waste);
        if self.write {
            in_place::write_all(&patch.files, &root)?;
        } else {
            console::print_bytes(&patch::unified(&patch))?;
        }
        for line in patch::account(&patch, &report, self.write) {
            console::complain(&line);
        }
        let mut left = patch.left.iter();
        if left.any(|it| it.finding.severity > Severity::Note) {
            return Ok(ExitCode::FAILURE);
        }
        Ok(ExitCode::SUCCESS)
    }
}
