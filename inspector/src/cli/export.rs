use super::options::TraceOptions;
use crate::output::export;
use anyhow::Result;

/// Write a timeline in Chrome's trace format, which Perfetto opens
#[derive(clap::Args)]
#[command(after_help = "Example:\n  omplens export traces > timeline.json")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
}

impl Options {
    pub fn run(self) -> Result<()> {
        export::print(&self.traces.open()?)
    }
}
