use super::options::{FormatOption, TraceOptions};
use crate::analysis::replay::Analysed;
use crate::analysis::table::{Collector, Line, Snapshot};
use crate::output::table::Page;
use crate::output::{console, wording};
use anyhow::{Result, anyhow};
use std::collections::BTreeSet;

const NEAREST_SHOWN: usize = 4;

/// List what is mapped where the traces end: at an exit, at a crash, or now
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens table traces
  omplens table traces --at solver.c:25
  (gdb) shell omplens table traces")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    /// List what was mapped when this directive was last reached, before it did anything
    #[arg(long, value_name = "FILE:LINE")]
    at: Option<Line>,
    #[command(flatten)]
    format: FormatOption,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let traces = self.traces.open()?;
        let processes = traces.analyse(|| Collector::new(self.at.clone()))?;
        let notices = wording::caveats(&traces, &processes);
        if let Some(line) = &self.at
            && processes.iter().all(|it| it.output.reached == 0)
        {
            for notice in &notices {
                console::complain(notice);
            }
            return Err(not_reached(line, processes));
        }
        let page = Page::new(processes, self.at.as_ref(), notices);
        self.format.print(&page, Page::lines)
    }
}

fn not_reached(line: &Line, processes: Vec<Analysed<Snapshot>>) -> anyhow::Error {
    let places = BTreeSet::from_iter(processes.into_iter().flat_map(|it| it.output.places));
    let nearest = line.nearest(&places).into_iter().take(NEAREST_SHOWN);
    let nearest = Vec::from_iter(nearest.map(|place| place.shown()));
    if nearest.is_empty() {
        return anyhow!("no directive in the traces has a file and a line; compile with -g");
    }
    anyhow!(
        "no directive at {line} ran; the nearest that did are at {}",
        nearest.join(", ")
    )
}
