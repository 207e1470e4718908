use crate::launch::compiler::Compiler;
use crate::output::console;
use anyhow::Result;
use std::path::PathBuf;

/// Print the options that build a program for the host plugin
///
/// Use them in place of --offload-arch, when compiling and when linking. They are tried before they
/// are printed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  clang $(omplens flags) app.c -o app
  make CFLAGS=\"$(omplens flags clang-19)\"
  make FFLAGS=\"$(omplens flags flang)\"")]
pub struct Options {
    /// A clang, clang++ or flang, by name or path
    #[arg(default_value = "clang")]
    compiler: PathBuf,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let options = Compiler::find(&self.compiler)?.host_plugin_options()?;
        console::print(|out| writeln!(out, "{}", options.join(" ")))
    }
}
