use super::options::FormatOption;
use crate::input::binary::Binaries;
use crate::output;
use anyhow::Result;
use std::path::PathBuf;

/// Show what a binary was built for, without running it
///
/// What the binary cannot show is reported as unknown.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens binary ./app
  omplens binary ./app libsolver.so --format json")]
pub struct Options {
    /// An executable or shared library, and any libraries that it will run with
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatOption,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let binaries = Binaries::read(&self.files)?;
        self.format.print(&binaries, output::binary::lines)
    }
}
