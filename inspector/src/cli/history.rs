use super::options::{FormatOption, TraceOptions};
use crate::analysis::history::{self, Collector, Gathered};
use crate::output::history::Page;
use crate::output::{console, wording};
use crate::text::quoted_list;
use anyhow::{Result, bail};

/// Tell what happened to a variable: where it was mapped, copied, used and released, and why
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens history u traces
  omplens history 'grid->u' traces
  omplens history state%rho traces --format json")]
pub struct Options {
    /// A variable, member or component, under any name that a directive has for it
    name: String,
    #[command(flatten)]
    traces: TraceOptions,
    #[command(flatten)]
    format: FormatOption,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let name = self.name.trim();
        let traces = self.traces.open()?;
        let processes = traces.analyse(|| Collector::about(name))?;
        let mut notices = wording::caveats(&traces, &processes);
        let mut gathered = Gathered::from_iter(processes.into_iter().map(|it| it.output));
        notices.append(&mut gathered.notices);
        if let Some(story) = gathered.stories.remove(name) {
            return self
                .format
                .print(&Page::new(name, story, notices), Page::lines);
        }
        for notice in &notices {
            console::complain(notice);
        }
        let nearest = history::nearest(name, &gathered.names);
        if nearest.is_empty() {
            bail!("the traces name no variable; compile with -g, and run a target construct");
        }
        bail!(
            "no directive that ran names `{name}`; the nearest names are {}",
            quoted_list(&nearest, nearest.len())
        )
    }
}
