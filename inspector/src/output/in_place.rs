//! Writes a patch into the files themselves. A new file in an old one's place would lose its owner,
//! its hard links and its extended attributes.

use crate::analysis::fix::patch::ChangedFile;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Changes all of the files, or none.
pub fn write_all(changes: &[ChangedFile], root: &Path) -> Result<()> {
    let mut files = Vec::new();
    for change in changes {
        let file = open(&root.join(&change.path)).with_context(|| cannot_write(change))?;
        files.push((file, change));
    }
    let outcome = write_opened(&files);
    if outcome.is_err() {
        for (file, change) in &files {
            // The first error is the one to report. The old bytes need no more room than they had.
            let _ = overwrite(file, &change.old);
        }
    }
    outcome
}

fn open(path: &Path) -> Result<File> {
    ensure!(
        !path.metadata()?.permissions().readonly(),
        "it is read-only"
    );
    Ok(File::options().write(true).open(path)?)
}

/// Every file grows before any is overwritten, so that a full disk shows while all are whole.
fn write_opened(files: &[(File, &ChangedFile)]) -> Result<()> {
    for (file, change) in files {
        let room = vec![b'\n'; change.new.len().saturating_sub(change.old.len())];
        file.write_all_at(&room, change.old.len() as u64)
            .and_then(|()| file.sync_all())
            .with_context(|| cannot_write(change))?;
    }
    for (file, change) in files {
        overwrite(file, &change.new).with_context(|| cannot_write(change))?;
    }
    Ok(())
}

fn overwrite(file: &File, text: &[u8]) -> io::Result<()> {
    file.write_all_at(text, 0)?;
    file.set_len(text.len() as u64)?;
    file.sync_all()
}

fn cannot_write(change: &ChangedFile) -> String {
    format!("cannot write {}", change.path.display())
}
