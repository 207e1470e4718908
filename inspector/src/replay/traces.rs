//! Replays many files.

use super::{Analysis, Replay, Summary};
use crate::debuginfo::DebugInfo;
use crate::input::{self, Line};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use omplens_core::llvm::Llvm;
use omplens_core::trace::Record;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

const SHOW_PROGRESS_FROM: u64 = 8 << 20;

/// Traces, and the means to understand them.
pub struct Traces {
    files: Vec<PathBuf>,
    pub debug_info: DebugInfo,
    /// Model this version instead of the one that ran.
    pub simulated: Option<Llvm>,
}

/// Each process, and what an analysis made of it.
type Analysed<A> = Vec<(Summary, <A as Analysis>::Output)>;

impl Traces {
    pub fn new(files: Vec<PathBuf>, search: &[PathBuf]) -> Self {
        Self {
            debug_info: DebugInfo::new(&files, search),
            files,
            simulated: None,
        }
    }

    /// Analyses every process, with the files in parallel.
    pub fn analyse<A: Analysis>(&self, new: impl Fn() -> A + Sync) -> Result<Analysed<A>> {
        self.with_progress(|progress| {
            self.files
                .par_iter()
                .map(|path| self.replay(path, progress, &new))
                .collect()
        })
    }

    /// The same one file after another, until `is_abandoned`.
    pub fn analyse_in_turn<A: Analysis>(
        &self,
        new: impl Fn() -> A,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<Analysed<A>> {
        self.with_progress(|progress| {
            self.files
                .iter()
                .take_while(|_| !is_abandoned())
                .map(|path| self.replay(path, progress, &new))
                .collect()
        })
    }

    fn with_progress<T>(
        &self,
        read: impl FnOnce(&ProgressBar) -> Result<Vec<Vec<T>>>,
    ) -> Result<Vec<T>> {
        let total = self
            .files
            .iter()
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum();
        let style = ProgressStyle::with_template(
            "reading {wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left",
        )?;
        let progress = if total < SHOW_PROGRESS_FROM {
            ProgressBar::hidden()
        } else {
            ProgressBar::new(total).with_style(style)
        };
        let results = read(&progress);
        progress.finish_and_clear();
        Ok(results?.into_iter().flatten().collect())
    }

    /// A file holds several processes if traces were concatenated.
    fn replay<A: Analysis>(
        &self,
        path: &Path,
        progress: &ProgressBar,
        new: impl Fn() -> A,
    ) -> Result<Analysed<A>> {
        let (mut finished, mut current) = (Vec::new(), None::<Replay<A>>);
        let each = |line| match (line, &mut current) {
            (Line::Record(Record::Header(header)), _) => {
                finished.extend(
                    current
                        .replace(Replay::new(header, self, new()))
                        .map(Replay::finish),
                );
            }
            (Line::Record(record), Some(replay)) => replay.record(record),
            (Line::Damaged(number, fault), Some(replay)) => replay.damaged(path, number, &fault),
            (_, None) => {}
        };
        let read = input::open(path, progress)
            .map_err(Into::into)
            .and_then(|lines| input::read(lines, each));
        match read.with_context(|| path.display().to_string()) {
            // A process that found the disk full leaves a file with nothing in it.
            Err(error)
                if self.files.len() > 1
                    && path
                        .metadata()
                        .is_ok_and(|file| file.is_file() && file.len() == 0) =>
            {
                Ok(vec![(
                    Summary {
                        notices: [format!("{error:#}")].into(),
                        ..Summary::default()
                    },
                    new().output(),
                )])
            }
            read => read.map(|()| {
                finished
                    .into_iter()
                    .chain(current.map(Replay::finish))
                    .collect()
            }),
        }
    }
}
