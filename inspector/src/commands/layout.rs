use crate::cli::{FormatOption, TraceOptions};
use crate::layout::collector::{Collector, Drawn, merged};
use crate::render::picture;
use crate::text::counted;
use anyhow::{Context, Result};
use omplens_core::llvm::Llvm;
use serde::Serialize;
use std::collections::BTreeSet;

/// Draw every mapped struct: its host and device layout, its padding and why
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  omplens layout traces\n  omplens layout traces --llvm 16")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    /// Place the structs as this LLVM version would
    #[arg(long, value_name = "N")]
    llvm: Option<u32>,
    #[command(flatten)]
    format: FormatOption,
}

#[derive(Serialize)]
struct Page {
    layouts: Vec<Drawn>,
    notices: BTreeSet<String>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut traces = self.traces.open()?;
        let known = || {
            format!(
                "--llvm takes a version from {} to {}",
                Llvm::OLDEST.major(),
                Llvm::NEWEST.major()
            )
        };
        traces.simulated = self
            .llvm
            .map(|major| Llvm::new(major).with_context(known))
            .transpose()?;
        let (summaries, drawn): (Vec<_>, Vec<_>) =
            traces.analyse(Collector::default)?.into_iter().unzip();
        let notices = summaries
            .into_iter()
            .flat_map(|summary| summary.notices)
            .chain(traces.debug_info.problems())
            .collect();
        self.format.print(
            &Page {
                layouts: merged(drawn.into_iter().flatten()),
                notices,
            },
            lines,
        )
    }
}

fn lines(page: &Page) -> Vec<String> {
    let mut lines = Vec::new();
    for drawn in &page.layouts {
        let Drawn { layout, count, .. } = drawn;
        lines.push(format!(
            "{}: `{}`, allocated {}",
            layout.place,
            layout.subject,
            counted(*count, "time")
        ));
        lines.extend(
            picture::full(layout)
                .into_iter()
                .chain([drawn.verdict()])
                .map(|line| format!("  {line}")),
        );
        lines.push(String::new());
    }
    lines.extend(page.notices.iter().cloned());
    lines.push(counted(page.layouts.len() as u64, "mapped struct"));
    lines
}
