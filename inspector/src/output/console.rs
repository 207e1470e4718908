//! Standard output and standard error.

use crate::text::plain;
use anyhow::{Result, bail};
use serde::Serialize;
use std::io::{self, IsTerminal, Write};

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

/// Exactly these bytes, unless a terminal would obey them.
pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() {
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        return print(|out| write!(out, "{}", plain(&text)));
    }
    print(|out| out.write_all(bytes))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}
