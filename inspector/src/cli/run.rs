use super::options::{SearchOptions, SilenceOptions};
use crate::analysis::severity::Severity;
use crate::launch::{self, Request};
use crate::output::console::complain;
use crate::output::terminal::Notes;
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

/// Run a program under the preload, then report on stderr
///
/// Exits with the program's status, or 128 + the signal that ended it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens run -- ./app input.dat
  omplens run --sanitize -- ./app
  omplens run --error-exitcode 3 -- ctest
  mpirun -n 4 omplens run -o traces -- ./app")]
pub struct Options {
    /// The folder for the traces [default: a new one for each run]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Also compare bytes and follow the heap; writes a pattern into fresh device memory
    #[arg(long)]
    deep: bool,
    /// Also check the accesses of kernels on the host plugin and of the host, and look for races; implies --deep
    #[arg(long)]
    sanitize: bool,
    /// Leave a part of --sanitize out
    #[arg(
        long,
        value_enum,
        value_name = "PART",
        value_delimiter = ',',
        requires = "sanitize"
    )]
    skip: Vec<Part>,
    /// Look for races in all of every launch, and not only in a sample
    #[arg(long, requires = "sanitize")]
    exhaustive: bool,
    /// Give each mapping its host address modulo 256, which ends a `misaligned address` that mapping causes
    #[arg(long)]
    realign: bool,
    /// Record each process's arguments, which reports then show; they can hold secrets
    #[arg(long)]
    arguments: bool,
    /// Exit with N if a finding reaches --fail-on, or the run could not be checked
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
    /// The least severity that counts for --error-exitcode [default: error]
    #[arg(long, value_enum, value_name = "LEVEL")]
    fail_on: Option<Severity>,
    /// Show notes in full
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    search: SearchOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    silence: SilenceOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// The host's own accesses, and what nothing waited for
    Host,
    /// Races between a kernel's threads; kernels still get the teams and threads that they ask for
    Races,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Races => "races",
        }
    }
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        if self.fail_on.is_some() && self.error_exitcode.is_none() {
            complain("--fail-on changes the exit status only together with --error-exitcode");
        }
        let fail_on = self.fail_on.unwrap_or(Severity::Error);
        let ending = launch::run(Request {
            program: &self.command[0],
            arguments: &self.command[1..],
            folder: self.output.as_deref(),
            deep: self.deep,
            sanitize: self.sanitize,
            skipped: self.skip.iter().map(|it| it.name()).collect(),
            exhaustive: self.exhaustive,
            realign: self.realign,
            records_arguments: self.arguments,
            fail_on,
            notes: Notes::for_options(self.notes, fail_on),
            search: &self.search.search_path,
            // Loaded first, so that a mistake in it does not wait until after a long run.
            silence: self.silence.load()?,
        })?;
        match self.error_exitcode {
            Some(status) if ending.has_failed => Ok(status.into()),
            _ => Ok(ending.status.into()),
        }
    }
}
