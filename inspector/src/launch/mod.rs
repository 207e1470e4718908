//! Runs a program under the preload, and reports on what it left.

mod child;
pub mod compiler;
mod death;
pub mod embedded;
mod job;
mod obstacles;
pub mod wrappers;

pub use child::shell_status;

use crate::analysis::access;
use crate::analysis::replay::{Gap, Traces};
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::analysis::silence::Silence;
use crate::input::files;
use crate::output::console::complain;
use crate::output::terminal::{Notes, Terminal};
use crate::output::wording;
use anyhow::{Context, Result};
use job::Job;
use nix::sys::signal::Signal;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use xxhash_rust::xxh3::xxh3_64;

pub struct Request<'a> {
    pub program: &'a OsStr,
    pub arguments: &'a [OsString],
    /// For the traces; a new one if `None`.
    pub folder: Option<&'a Path>,
    pub deep: bool,
    pub sanitize: bool,
    /// The parts of `--sanitize` that are left out.
    pub skipped: Vec<&'static str>,
    pub exhaustive: bool,
    pub realign: bool,
    pub records_arguments: bool,
    pub fail_on: Severity,
    pub notes: Notes,
    pub search: &'a [PathBuf],
    pub silence: Silence,
}

pub struct Ending {
    /// The program's exit status, as a shell would give it.
    pub status: u8,
    /// A finding reached the level that was asked for, or the run could not be checked.
    pub has_failed: bool,
}

pub fn run(request: Request) -> Result<Ending> {
    let run = Run::new(request)?;
    let status = match child::run(run.command()?) {
        Ok(status) => status,
        Err(error) => {
            return Ok(Ending {
                status: obstacles::explain_failed_start(run.request.program, &error),
                has_failed: false,
            });
        }
    };
    // From here on, no trouble of ours may hide the program's status.
    let has_failed = run.report(status).unwrap_or_else(|error| {
        complain(&format!("unchecked: {error:#}"));
        true
    });
    Ok(Ending { status, has_failed })
}

struct Run<'a> {
    request: Request<'a>,
    job: Option<Job>,
    folder: PathBuf,
    /// Tells this run's traces from others in the folder.
    id: String,
}

impl<'a> Run<'a> {
    fn new(request: Request<'a>) -> Result<Self> {
        let job = Job::current();
        let pid = std::process::id();
        let now = SystemTime::UNIX_EPOCH.elapsed()?;
        let folder = match (request.folder, &job) {
            (Some(folder), _) => folder.into(),
            (None, Some(job)) => format!("omplens-trace-{}", job.id).into(),
            (None, None) => format!("omplens-trace-{}-{pid}", now.as_secs()).into(),
        };
        let unique = format!("{} {pid} {now:?}", job::host_name());
        Ok(Self {
            request,
            job,
            folder,
            id: format!("{:016x}", xxh3_64(unique.as_bytes())),
        })
    }

    fn command(&self) -> Result<Command> {
        // The user's own preloads stay first, where a sanitizer needs to be.
        let mut preloads = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        if !preloads.is_empty() {
            preloads.push(":");
        }
        preloads.push(embedded::library()?);
        let folder = std::path::absolute(&self.folder).context("cannot use the trace folder")?;

        let mut command = Command::new(self.request.program);
        command
            .args(self.request.arguments)
            .env("LD_PRELOAD", preloads)
            .env("OMPLENS_RUN", &self.id)
            .env("OMPLENS_TRACE", folder);
        for (variable, is_on) in [
            ("OMPLENS_DEEP", self.request.deep),
            ("OMPLENS_SANITIZE", self.request.sanitize),
            ("OMPLENS_EXHAUSTIVE", self.request.exhaustive),
            ("OMPLENS_REALIGN", self.request.realign),
            ("OMPLENS_ARGUMENTS", self.request.records_arguments),
        ] {
            if is_on {
                command.env(variable, "1");
            }
        }
        if self.request.realign {
            // LLVM 15 reads this before the preload can set it.
            command.env("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0");
        }
        if !self.request.skipped.is_empty() {
            command.env("OMPLENS_SKIP", self.request.skipped.join(","));
        }
        Ok(command)
    }

    /// Says whether the run has failed.
    fn report(&self, status: u8) -> Result<bool> {
        let ending = format!(".{}.jsonl", self.id);
        let mut files = files::entries(&self.folder);
        files.sort();
        files.retain(|file| file.to_string_lossy().ends_with(&ending));
        if files.is_empty() {
            return Ok(self.explain_no_trace(status));
        }

        if let Err(error) = death::record(&files, i32::from(status) - child::SIGNALLED) {
            complain(&format!(
                "cannot add the program's end to its trace: {error:#}"
            ));
        }
        let traces = Traces::new(files, self.request.search);
        // Collecting regions too makes the saved answers serve `omplens access`.
        let (mut report, _) =
            Report::with(&traces, &self.request.silence, access::Collector::default)?;
        let folder = self.folder.display();
        if let Err(error) = traces.debug_info.save(&self.folder) {
            report.notices.insert(format!(
                "cannot save debug information in {folder}: {error}"
            ));
        }
        let has_failed = report.has(self.request.fail_on) || !report.summary.checked;

        // One write, so that the reports of several ranks do not interleave.
        let mut text = Vec::new();
        let mut terminal = Terminal::new(&mut text, &io::stderr(), self.request.notes);
        if let Some(job) = &self.job {
            self.report_as_rank(job, report, &mut terminal)?;
        } else {
            terminal.body(&report)?;
            terminal.notice(&format!("the trace is in {folder}"))?;
            terminal.notice(&wording::verdict(&report))?;
        }
        let _ = io::stderr().write_all(&text);
        Ok(has_failed)
    }

    /// Says whether the run has failed.
    fn explain_no_trace(&self, status: u8) -> bool {
        let name = self.request.program.display();
        let obstacle = obstacles::to_a_trace(self.request.program, &self.folder);
        let signal = Signal::try_from(i32::from(status) - child::SIGNALLED).ok();
        let death = signal.map(|signal| format!("{name} died of {signal} before it offloaded"));
        let explanation = obstacle.or(death).unwrap_or_else(|| {
            format!(
                "{name} never offloaded, allocated through CUDA or asked \
                 omp_target_is_accessible; offloading needs -fopenmp with -fopenmp-targets or \
                 --offload-arch, and `omplens run` must be inside any container or remote shell"
            )
        });
        let is_accepted = self.request.silence.accepts(&Gap::new("", ""));
        if self.job.as_ref().is_none_or(|job| job.rank == 0) {
            let verdict = if is_accepted {
                "accepted as unchecked"
            } else {
                "unchecked"
            };
            complain(&format!("{verdict}: no trace: {explanation}"));
        }
        !is_accepted
    }

    fn report_as_rank(
        &self,
        job: &Job,
        mut report: Report,
        terminal: &mut Terminal,
    ) -> io::Result<()> {
        let mut notices = wording::notices(&report);
        notices.push(format!(
            "each finding is shown by the first rank to end; `omplens report {}` covers all ranks",
            self.folder.display()
        ));
        let round = job.next_round(&self.folder);
        report
            .findings
            .retain(|it| round.is_first_to_say((it.identity(), it.severity)));
        terminal.findings(&report.findings)?;
        for notice in &notices {
            if round.is_first_to_say(notice) {
                terminal.notice(notice)?;
            }
        }
        if let Some(verdict) = wording::unchecked(&report)
            && round.is_first_to_say("unchecked")
        {
            terminal.notice(&verdict)?;
        }
        Ok(())
    }
}
