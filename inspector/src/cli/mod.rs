//! The command line. A command parses its options and calls the other modules.

mod access;
mod binary;
mod build;
mod diff;
mod doctor;
pub mod explain;
mod export;
mod fix;
mod flags;
mod history;
mod layout;
mod options;
mod profile;
mod report;
mod run;
mod table;

use crate::launch::embedded;
use crate::output::console;
use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The exit status when omplens could not do its job.
const FAILED: u8 = 2;

pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        console::complain(&format!("{error:#}"));
        FAILED.into()
    })
}

/// Finds the mapping bugs, bad accesses and races of an OpenMP offload program.
#[derive(Parser)]
#[command(
    name = "omplens",
    version,
    after_help = "Examples:
  omplens run -- ./app input.dat            run it, then see the findings
  omplens build -- make -B                  build it so that every check can run, with no GPU
  omplens run --sanitize -- ./app           run every check
  mpirun -n 4 omplens run -o traces -- ./app
  omplens report traces --format json
  omplens history u traces                  what happened to `u`
  omplens layout traces --llvm 16           where an older runtime would put each struct
  omplens explain misaligned"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Build(build::Options),
    Run(run::Options),
    Report(report::Options),
    Fix(fix::Options),
    History(history::Options),
    Table(table::Options),
    Profile(profile::Options),
    Diff(diff::Options),
    Layout(layout::Options),
    Access(access::Options),
    Binary(binary::Options),
    Export(export::Options),
    Flags(flags::Options),
    Explain(explain::Options),
    Doctor(doctor::Options),
    /// Print the absolute path of libomplens.so
    #[command(
        after_help = "Example:\n  LD_PRELOAD=$(omplens preload-path) OMPLENS_TRACE=traces ./app"
    )]
    PreloadPath,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(omplens completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    #[command(after_help = "Example:\n  omplens man ~/.local/share/man/man1")]
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Build(options) => return options.run(),
            Self::Run(options) => return options.run(),
            Self::Report(options) => return options.run(),
            Self::Fix(options) => return options.run(),
            Self::Diff(options) => return options.run(),
            Self::History(options) => options.run()?,
            Self::Table(options) => options.run()?,
            Self::Profile(options) => options.run()?,
            Self::Layout(options) => options.run()?,
            Self::Access(options) => options.run()?,
            Self::Binary(options) => options.run()?,
            Self::Export(options) => options.run()?,
            Self::Flags(options) => options.run()?,
            Self::Explain(options) => options.run()?,
            Self::Doctor(options) => options.run()?,
            Self::PreloadPath => print_preload_path()?,
            Self::Completions { shell } => print_completions(shell)?,
            Self::Man { folder } => write_man_pages(&folder)
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_preload_path() -> Result<()> {
    let path = embedded::library()?;
    console::print(|out| {
        out.write_all(path.as_os_str().as_bytes())?;
        writeln!(out)
    })
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "omplens", &mut script);
    console::print(|out| out.write_all(&script))
}

fn write_man_pages(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)
}
