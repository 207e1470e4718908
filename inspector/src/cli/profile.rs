use super::options::{FormatOption, TraceOptions};
use crate::analysis::profile::{Collector, Profile};
use crate::output::{profile, wording};
use anyhow::Result;

/// Show where time, bytes and device memory go
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens run -o traces -- ./app
  omplens profile traces
  omplens profile traces --by function")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    #[command(flatten)]
    format: FormatOption,
    /// What each row of the text stands for
    #[arg(long, value_enum, default_value = "directive")]
    by: Grouping,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Grouping {
    Directive,
    Function,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let traces = self.traces.open()?;
        let processes = traces.analyse(Collector::default)?;
        let mut notices = wording::caveats(&traces, &processes);
        let (summaries, costs): (Vec<_>, Vec<_>) = processes
            .into_iter()
            .map(|it| (it.summary, it.output))
            .unzip();
        let mut profile = Profile::new(&summaries, costs);
        profile.notices.append(&mut notices);
        match self.by {
            Grouping::Directive => self.format.print(&profile, profile::lines),
            Grouping::Function => self.format.print(&profile, profile::lines_by_function),
        }
    }
}
