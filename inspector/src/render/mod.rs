//! Output formats. A renderer knows findings and layouts, and no rule.

pub mod html;
pub mod picture;
pub mod sarif;
pub mod terminal;

use std::io::{self, Write};

pub fn json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}
