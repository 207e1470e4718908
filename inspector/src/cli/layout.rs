use super::options::{FormatOption, TraceOptions};
use crate::analysis::layout::collector::Collector;
use crate::output::layout::Page;
use anyhow::{Context, Result};
use omplens_core::llvm::Llvm;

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

impl Options {
    pub fn run(self) -> Result<()> {
        let mut traces = self.traces.open()?;
        if let Some(major) = self.llvm {
            traces.simulated = Some(Llvm::new(major).with_context(known_versions)?);
        }
        let analysed = traces.analyse(Collector::default)?;
        let page = Page::new(analysed, traces.debug_info.problems());
        self.format.print(&page, Page::lines)
    }
}

fn known_versions() -> String {
    format!(
        "--llvm takes a version from {} to {}",
        Llvm::OLDEST.major(),
        Llvm::NEWEST.major()
    )
}
