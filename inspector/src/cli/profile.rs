use super::options::{FormatOption, TraceOptions};
use crate::analysis::profile::{Collector, Profile};
use crate::output::{profile, wording};
use anyhow::Result;

/// Show where time, bytes and device memory go
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens run -o traces -- ./app
  omplens profile traces")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    #[command(flatten)]
    format: FormatOption,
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
        self.format.print(&profile, profile::lines)
    }
}
