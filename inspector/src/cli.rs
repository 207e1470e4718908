//! The command line.

use crate::commands::{access, binary, doctor, explain, export, layout, report, run};
use crate::replay::Traces;
use crate::{input, library, output};
use anyhow::{Context, Result, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

/// Explains what an OpenMP offload program does with its memory, with no rebuild.
#[derive(Parser)]
#[command(
    name = "omplens",
    version,
    after_help = "Examples:
  omplens run -- ./app input.dat            run it, then see the findings
  mpirun -n 4 omplens run -o traces -- ./app
  omplens report traces --format json
  omplens layout traces --llvm 16           where an older runtime would put each struct
  omplens explain misaligned"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Run(run::Options),
    Report(report::Options),
    Layout(layout::Options),
    Access(access::Options),
    Binary(binary::Options),
    Export(export::Options),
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
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(options) => return options.run(),
            Self::Report(options) => return options.run(),
            Self::Layout(options) => options.run()?,
            Self::Access(options) => options.run()?,
            Self::Binary(options) => options.run()?,
            Self::Export(options) => options.run()?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "omplens", &mut script);
                output(|out| out.write_all(&script))?;
            }
            Self::Man { folder } => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
            Self::Explain(options) => options.run()?,
            Self::Doctor(options) => options.run()?,
            Self::PreloadPath => {
                let path = library::path()?;
                output(|out| out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat()))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct TraceOptions {
    /// A trace file, plain or compressed, a folder of them, or - for standard input
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    search: SearchOptions,
}

#[derive(Args)]
pub struct SearchOptions {
    /// Where to look for binaries, debug files and sources that have moved
    #[arg(long, value_name = "DIR")]
    pub search_path: Vec<PathBuf>,
}

impl TraceOptions {
    pub fn open(&self) -> Result<Traces> {
        for folder in &self.search.search_path {
            ensure!(
                folder.exists(),
                "--search-path {} does not exist",
                folder.display()
            );
        }
        Ok(Traces::new(
            input::find(&self.traces)?,
            &self.search.search_path,
        ))
    }
}

#[derive(Args)]
pub struct FormatOption {
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl FormatOption {
    pub fn print<T: serde::Serialize>(
        &self,
        value: &T,
        lines: impl FnOnce(&T) -> Vec<String>,
    ) -> Result<()> {
        output(|out| match self.format {
            Format::Text => writeln!(out, "{}", crate::text::plain(&lines(value).join("\n"))),
            Format::Json => crate::render::json(out, value),
        })
    }
}
