mod child;
mod obstacles;

pub use obstacles::obstacle;

use super::access::Collector;
use crate::cli::SearchOptions;
use crate::finding::Severity;
use crate::launcher::{Job, host_name};
use crate::render::terminal::{self, Terminal};
use crate::replay::Traces;
use crate::report::Report;
use crate::silence::Silence;
use crate::{complain, input, library};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::SystemTime;

/// Run a program under the preload, then report on stderr
///
/// Exits with the program's status, or 128 + the signal that ended it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens run -- ./app input.dat
  omplens run --error-exitcode 3 -- ctest
  mpirun -n 4 omplens run -o traces -- ./app")]
pub struct Options {
    /// The folder for the traces [default: a new one for each run]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Also compare bytes and follow the heap, for the rules that need it
    #[arg(long)]
    deep: bool,
    /// Exit with N if an error was found
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
    /// Show notes in full
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    search: SearchOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    silence: crate::silence::Options,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        // A mistake here should not wait until after a long run.
        let silence = self.silence.load()?;
        let (job, pid, now) = (
            Job::current(),
            std::process::id(),
            SystemTime::UNIX_EPOCH.elapsed()?,
        );
        let unique = job
            .as_ref()
            .map_or_else(|| format!("{}-{pid}", now.as_secs()), |job| job.id.clone());
        let folder = self
            .output
            .clone()
            .unwrap_or_else(|| format!("omplens-trace-{unique}").into());
        let run = format!(
            "{:016x}",
            xxhash_rust::xxh3::xxh3_64(format!("{} {pid} {now:?}", host_name()).as_bytes())
        );

        // The user's own preloads stay first, where a sanitizer needs to be.
        let mut preloads = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        preloads.push(if preloads.is_empty() { "" } else { ":" });
        preloads.push(library::path()?);
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("LD_PRELOAD", preloads)
            .env("OMPLENS_RUN", &run);
        command.env(
            "OMPLENS_TRACE",
            std::path::absolute(&folder).context("cannot use the trace folder")?,
        );
        command.envs(self.deep.then_some(("OMPLENS_DEEP", "1")));
        let status = match child::run(command) {
            Ok(status) => status,
            Err(error) => {
                return Ok(obstacles::explain_failed_start(&self.command[0], &error).into());
            }
        };

        // From here on, no trouble of ours may hide the program's status.
        let found_error = self
            .report(&folder, &run, job.as_ref(), &silence)
            .unwrap_or_else(|error| {
                complain(&format!("{error:#}"));
                false
            });
        Ok(self
            .error_exitcode
            .filter(|_| found_error)
            .unwrap_or(status)
            .into())
    }

    fn report(
        &self,
        folder: &Path,
        run: &str,
        job: Option<&Job>,
        silence: &Silence,
    ) -> Result<bool> {
        let mut files = input::traces_in(folder).unwrap_or_default();
        files.retain(|file| file.to_string_lossy().ends_with(&format!(".{run}.jsonl")));
        if files.is_empty() {
            if job.is_none_or(|job| job.rank == 0) {
                complain(&obstacles::why_no_trace(&self.command[0], folder));
            }
            return Ok(false);
        }
        let traces = Traces::new(files, &self.search.search_path);
        // Collecting regions too makes the saved answers serve `omplens access`.
        let (mut report, _) = Report::with(&traces, silence, Collector::default)?;
        if let Err(error) = traces.debug_info.save(folder) {
            report.notices.insert(format!(
                "cannot save debug information in {}: {error}",
                folder.display()
            ));
        }
        let found_error = report.has(Severity::Error);

        // One write, so that the reports of several ranks do not interleave.
        let mut text = Vec::new();
        let mut terminal = Terminal::new(&mut text, &io::stderr());
        match job {
            None => {
                terminal.report(&report, self.notes)?;
                terminal.notice(&format!("the trace is in {}", folder.display()))?;
            }
            Some(job) => {
                let closing = format!(
                    "each finding is shown by the first rank to end; `omplens report {}` covers all ranks",
                    folder.display()
                );
                let notices: Vec<String> = terminal::notices(&report)
                    .into_iter()
                    .chain([closing])
                    .collect();
                report.findings.retain(|finding| {
                    job.is_first_to_say(folder, (finding.identity(), finding.severity))
                });
                terminal.findings(&report.findings, self.notes)?;
                notices
                    .iter()
                    .filter(|notice| job.is_first_to_say(folder, notice))
                    .try_for_each(|notice| terminal.notice(notice))?;
            }
        }
        let _ = io::stderr().write_all(&text);
        Ok(found_error)
    }
}
