//! The omplens inspector: trace reading, table replay, types from DWARF, rules, renderers.

mod cli;
mod commands;
mod debuginfo;
mod finding;
mod input;
mod launcher;
mod layout;
mod library;
#[allow(unsafe_code)]
mod os;
mod place;
mod render;
mod replay;
mod report;
mod rules;
mod silence;
mod text;
mod timeline;
mod transfers;
mod untyped;

use clap::Parser;
use std::io::{self, Write};
use std::process::ExitCode;

/// The exit status when omplens could not do its job.
const FAILED: u8 = 2;

fn main() -> ExitCode {
    cli::Cli::parse().command.run().unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        FAILED.into()
    })
}

/// Says something on stderr, if that is still open.
fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "omplens: {}", text::plain(message));
}

/// Writes to stdout. A reader that has seen enough and closed the pipe is no error.
fn output(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write the output: {error}")
        }
        _ => Ok(()),
    }
}
