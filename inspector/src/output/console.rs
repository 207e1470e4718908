//! Standard output and standard error.

use crate::text::plain;
use anyhow::{Result, bail};
use serde::Serialize;
use std::io::{self, Write};

/// Says something on stderr, if that is still open.
pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "omplens: {}", plain(message));
}

/// Writes to stdout. A reader that has seen enough and closed the pipe is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write the output: {error}")
        }
        _ => Ok(()),
    }
}

pub fn print_lines(lines: &[String]) -> Result<()> {
    print(|out| writeln!(out, "{}", plain(&lines.join("\n"))))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}
