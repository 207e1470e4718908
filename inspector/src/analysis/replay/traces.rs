//! Replays many files.

use super::analysis::{Analysed, Analysis};
use super::builds;
use super::catalog::Catalog;
use super::ledger::Gap;
use super::process::Process;
use super::reader::Reader;
use super::summary::Summary;
use crate::input::debuginfo::DebugInfo;
use crate::input::files;
use crate::input::lines::{self, Line, NoRecords};
use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use omplens_core::llvm::Llvm;
use omplens_core::trace::Record;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

const SHOW_PROGRESS_FROM: u64 = 8 << 20;
const PROGRESS: &str = "reading {wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left";

/// Traces, and the means to understand them.
pub struct Traces {
    files: Vec<PathBuf>,
    pub debug_info: DebugInfo,
    /// Model this version instead of the one that ran.
    pub simulated: Option<Llvm>,
    /// Leave out the processes that ran a binary before it was rebuilt.
    pub only_latest: bool,
    /// What is to be said about the choice of files.
    pub notices: Vec<String>,
}

impl Traces {
    pub fn new(files: Vec<PathBuf>, search: &[PathBuf]) -> Self {
        Self {
            debug_info: DebugInfo::new(&files, search),
            files,
            simulated: None,
            only_latest: false,
            notices: Vec::new(),
        }
    }

    /// Analyses every process, with the files in parallel.
    pub fn analyse<A: Analysis>(
        &self,
        new: impl Fn() -> A + Sync,
    ) -> Result<Vec<Analysed<A::Output>>> {
        let progress = self.progress_bar()?;
        let by_file: Vec<_> = self
            .files
            .par_iter()
            .map(|path| self.replay(path, &progress, &new))
            .collect::<Result<_>>()?;
        let mut analysed: Vec<_> = by_file.into_iter().flatten().collect();
        ensure_any_trace(&analysed)?;

        let all = Vec::from_iter(analysed.iter().map(|it| &it.summary.builds));
        let replaced = builds::replaced(&all);
        for (process, rebuilt) in analysed.iter_mut().zip(replaced) {
            process.summary.rebuilt = rebuilt;
        }
        if self.only_latest {
            analysed.retain(|process| process.summary.rebuilt.is_empty());
        }
        Ok(analysed)
    }

    /// The same one file after another, until `is_abandoned`.
    pub fn analyse_in_turn<A: Analysis>(
        &self,
        new: impl Fn() -> A,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<Vec<Analysed<A::Output>>> {
        let progress = self.progress_bar()?;
        let mut analysed = Vec::new();
        for path in &self.files {
            if is_abandoned() {
                break;
            }
            analysed.extend(self.replay(path, &progress, &new)?);
        }
        ensure_any_trace(&analysed)?;
        Ok(analysed)
    }

    fn progress_bar(&self) -> Result<ProgressBar> {
        let total = self
            .files
            .iter()
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum();
        if total < SHOW_PROGRESS_FROM {
            return Ok(ProgressBar::hidden());
        }
        Ok(ProgressBar::new(total)
            .with_style(ProgressStyle::with_template(PROGRESS)?)
            .with_finish(ProgressFinish::AndClear))
    }

    fn replay<A: Analysis>(
        &self,
        path: &Path,
        progress: &ProgressBar,
        new: impl Fn() -> A,
    ) -> Result<Vec<Analysed<A::Output>>> {
        let read = self.read(path, progress, &new);
        match read.with_context(|| path.display().to_string()) {
            // A process that was killed early, or found the disk full, leaves such a file.
            Err(error) if error.is::<NoRecords>() => {
                let mut summary = Summary {
                    is_blank: true,
                    ..Summary::default()
                };
                if !matches!(error.downcast_ref(), Some(NoRecords::Unused)) {
                    summary.account.gaps.push(Gap::of_damage());
                }
                summary.account.notices.insert(format!("{error:#}"));
                Ok(vec![Analysed {
                    summary,
                    output: new().output(),
                }])
            }
            read => read,
        }
    }

    /// A file holds several processes if traces were concatenated.
    fn read<A: Analysis>(
        &self,
        path: &Path,
        progress: &ProgressBar,
        new: impl Fn() -> A,
    ) -> Result<Vec<Analysed<A::Output>>> {
        let mut finished = Vec::new();
        let mut current: Option<Reader<A>> = None;
        lines::read(files::open(path, progress)?, |line| {
            match (line, &mut current) {
                (Line::Record(Record::Header(header)), _) => {
                    let process = Process::new(
                        header,
                        Catalog::new(&self.debug_info, A::NEEDS_TYPES),
                        self.simulated,
                    );
                    if let Some(previous) = current.replace(Reader::new(process, new())) {
                        finished.push(previous.finish());
                    }
                }
                (Line::Record(record), Some(reader)) => reader.record(record),
                (Line::Damaged { number, fault }, Some(reader)) => {
                    reader.damaged(path, number, &fault)
                }
                (Line::RestIsLost, Some(reader)) => reader.lose_the_rest(),
                (_, None) => {}
            }
        })?;
        if let Some(last) = current {
            finished.push(last.finish());
        }
        Ok(finished)
    }
}

fn ensure_any_trace<Output>(analysed: &[Analysed<Output>]) -> Result<()> {
    if analysed.iter().all(|it| it.summary.is_blank)
        && let Some(fault) = analysed
            .iter()
            .find_map(|it| it.summary.account.notices.first())
    {
        bail!("{fault}");
    }
    Ok(())
}
