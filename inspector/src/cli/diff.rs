use super::options::{FormatOption, SearchOptions, SilenceOptions};
use crate::analysis::profile::{Collector, Profile};
use crate::analysis::report::Report;
use crate::analysis::severity::Severity;
use crate::analysis::silence::Silence;
use crate::output::diff::{Page, Side};
use crate::output::terminal::Notes;
use crate::output::{console, wording};
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Compare two runs: new and fixed findings, and the change in bytes, copies and time
///
/// Exits with 0 if no new finding is at the --fail-on level or above, 1 if one is, and 2 if it
/// could not do its job.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens diff before after
  omplens diff main-traces traces --fail-on warning")]
pub struct Options {
    /// The earlier run: a trace file or a folder of them
    old: PathBuf,
    /// The later run
    new: PathBuf,
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    format: FormatOption,
    /// The least severity of a new finding that makes the exit status 1
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "error")]
    fail_on: Severity,
    /// Show new notes in full
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    silence: SilenceOptions,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let is_piped = |path: &Path| path == Path::new("-");
        ensure!(
            !(is_piped(&self.old) && is_piped(&self.new)),
            "only one of the two runs can come from standard input"
        );
        let silence = self.silence.load()?;
        let (old, new) = rayon::join(
            || self.read(&self.old, &silence),
            || self.read(&self.new, &silence),
        );
        let page = Page::new(&old?, &new?);
        if self.format.is_json() {
            console::print_json(&page)?;
        } else {
            console::print(|out| page.print(out, Notes::for_options(self.notes, self.fail_on)))?;
        }
        if page.new.iter().any(|it| it.severity >= self.fail_on) {
            return Ok(ExitCode::FAILURE);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn read(&self, path: &Path, silence: &Silence) -> Result<Side> {
        let traces = self.search.open(&[path.into()])?;
        let (report, costs) = Report::with(&traces, silence, Collector::default)?;
        if let Some(verdict) = wording::unchecked(&report) {
            bail!("{}: {verdict}", path.display());
        }
        let profile = Profile::new(&report.processes, costs);
        Ok(Side { report, profile })
    }
}
