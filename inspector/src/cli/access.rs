use super::options::{FormatOption, TraceOptions};
use crate::analysis::access::Collector;
use crate::output::access::Page;
use anyhow::Result;

/// List tracked regions, and each omp_target_is_accessible query with its answer and reason
#[derive(clap::Args)]
#[command(after_help = "Example:\n  omplens access traces")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    #[command(flatten)]
    format: FormatOption,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let analysed = self.traces.open()?.analyse(Collector::default)?;
        self.format.print(&Page::new(analysed), Page::lines)
    }
}
