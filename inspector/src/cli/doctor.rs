use super::options::FormatOption;
use crate::input::machine::Machine;
use crate::launch::embedded;
use crate::output;
use anyhow::Result;

/// Show what this machine offers: runtimes, the driver, and each GPU's memory attributes
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: FormatOption,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let machine = Machine::examine(embedded::library());
        self.format.print(&machine, output::machine::lines)
    }
}
