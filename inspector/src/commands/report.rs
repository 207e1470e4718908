use crate::cli::TraceOptions;
use crate::finding::Severity;
use crate::layout::collector as layout;
use crate::render::{self, terminal::Terminal};
use crate::report::Report;
use crate::{output, timeline};
use anyhow::Result;
use std::process::ExitCode;

/// Print the findings in traces
///
/// Exits with 0 if there is none at the --fail-on level or above, 1 if there is, and 2 if it
/// could not do its job.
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
    /// Show notes in full
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    silence: crate::silence::Options,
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
        let (traces, silence) = (self.traces.open()?, self.silence.load()?);
        let (report, drawings) = match self.format {
            Format::Html => Report::with(
                &traces,
                &silence,
                <(layout::Collector, timeline::Collector)>::default,
            )?,
            _ => (Report::new(&traces, &silence)?, Vec::new()),
        };
        output(|out| match self.format {
            Format::Text => Terminal::new(out, &std::io::stdout())
                .report(&report, self.notes || self.fail_on == Severity::Note),
            Format::Json => render::json(out, &report),
            Format::Sarif => {
                render::json(out, &render::sarif::log(&report, &std::env::current_dir()?))
            }
            Format::Html => {
                let (layouts, timelines): (Vec<_>, Vec<_>) = drawings.into_iter().unzip();
                writeln!(
                    out,
                    "{}",
                    render::html::page(
                        &report,
                        &layout::merged(layouts.into_iter().flatten()),
                        &timelines
                    )
                )
            }
        })?;
        Ok(u8::from(report.has(self.fail_on)).into())
    }
}
