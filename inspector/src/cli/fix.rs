use super::options::{SilenceOptions, TraceOptions};
use crate::analysis::finding::Severity;
use crate::analysis::fix::patch::{ChangedFile, Patch};
use crate::analysis::report::Report;
use crate::output::{console, patch, wording};
use anyhow::{Context, Result, bail, ensure};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

/// Print a patch that mends the findings in traces, or apply it
///
/// Run it in a folder that holds the sources. Exits with 0 if every error and warning has an edit,
/// 1 if one has none, and 2 if it could not do its job.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  omplens run --sanitize -o traces -- ./app
  omplens fix traces | git apply
  omplens fix --write traces")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    /// Change the files
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    silence: SilenceOptions,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let report = Report::new(&self.traces.open()?, &self.silence.load()?)?;
        if let Some(verdict) = wording::unchecked(&report) {
            bail!(verdict);
        }
        let root = env::current_dir().context("cannot find the working folder")?;
        let patch = Patch::new(&report.findings, &root);
        if self.write {
            write_all(&patch.files, &root)?;
        } else {
            console::print_bytes(&patch::unified(&patch))?;
        }
        for line in patch::account(&patch, &report, self.write) {
            console::complain(&line);
        }
        let mut left = patch.left.iter();
        if left.any(|it| it.finding.severity > Severity::Note) {
            return Ok(ExitCode::FAILURE);
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// No file is replaced until every new one is whole on disk.
fn write_all(files: &[ChangedFile], root: &Path) -> Result<()> {
    let cannot_write = |file: &ChangedFile| format!("cannot write {}", file.path.display());
    let mut drafts = Vec::new();
    for file in files {
        drafts.push(draft(file, root).with_context(|| cannot_write(file))?);
    }
    for (file, draft) in files.iter().zip(drafts) {
        draft
            .persist(root.join(&file.path))
            .with_context(|| cannot_write(file))?;
    }
    Ok(())
}

fn draft(file: &ChangedFile, root: &Path) -> Result<tempfile::TempPath> {
    let path = root.join(&file.path);
    let permissions = fs::metadata(&path)?.permissions();
    ensure!(!permissions.readonly(), "it is read-only");
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(root))?;
    draft.write_all(&file.new)?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    Ok(draft.into_temp_path())
}
