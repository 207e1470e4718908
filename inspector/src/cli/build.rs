use crate::launch::compiler::Compiler;
use crate::launch::shell_status;
use crate::launch::wrappers::{MARK, Wrappers};
use crate::output::console::complain;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// Run CMake, Make or a compiler so that it builds for the host plugin
///
/// CC, CXX, FC, clang, flang and MPI's compiler wrappers then lead to scripts, which drop the
/// project's GPU options and add those of `omplens flags`. Exits with the command's status.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens build -- cmake -B build-host && cmake --build build-host
  omplens build -- make -B
  omplens build --clang clang-22 -- mpifort app.f90 -o app")]
pub struct Options {
    /// The clang to use, with the flang beside it [default: clang, or else the newest clang-N]
    #[arg(long, value_name = "COMPILER")]
    clang: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let clang = Compiler::find(&self.clang.unwrap_or_else(Compiler::default_clang))?;
        let environment = Wrappers::new(&clang)?.environment()?;
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mark = scratch.path().join("called");

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(environment);
        let status = command.env(MARK, &mark).status();
        let status = status.with_context(|| format!("cannot run {}", self.command[0].display()))?;
        if !mark.exists() {
            complain(
                "nothing was compiled for the host plugin. Give CMake a new build folder. Have \
                 Make rebuild everything, with `make -B`, and add `CC=clang CXX=clang++ FC=flang` \
                 if the makefile names other compilers. A compiler that is named by its full path \
                 is not replaced.",
            );
        }
        Ok(shell_status(status).into())
    }
}
