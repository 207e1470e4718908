//! Sums up the runs of bytes that met a condition.

use crate::span::Span;

/// Runs are reported up to this many from the start, and as many of the longest.
const RUNS_KEPT: usize = 16;

#[derive(Debug, Default)]
pub struct Found {
    pub bytes: u64,
    runs: Vec<Span>,
    /// The latest run, which the next may continue.
    open: Span,
}

impl Found {
    pub fn whole(span: Span) -> Self {
        let mut found = Self::default();
        found.add(span);
        found
    }

    pub fn add(&mut self, run: Span) {
        self.bytes += run.len();
        if run.begin == self.open.end {
            self.open.end = run.end;
        } else {
            self.close();
            self.open = run;
        }
    }

    pub fn into_runs(mut self) -> Vec<Span> {
        self.close();
        self.runs
    }

    fn close(&mut self) {
        let run = self.open;
        if run.is_empty() {
            return;
        }
        if self.runs.len() < 2 * RUNS_KEPT {
            self.runs.push(run);
            return;
        }
        let longest = &mut self.runs[RUNS_KEPT..];
        if let Some(shortest) = longest.iter_mut().min_by_key(|kept| kept.len())
            && run.len() > shortest.len()
        {
            *shortest = run;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_joined_and_kept_among_many_short_ones() {
        let mut found = Found::default();
        for begin in (3..900).step_by(3) {
            found.add(Span::sized(begin, 2));
        }
        found.add(Span::sized(1000, 50));
        found.add(Span::sized(1050, 50));
        assert_eq!(found.bytes, 698);
        let runs = found.into_runs();
        assert_eq!(runs.len(), 2 * RUNS_KEPT);
        assert!(runs.contains(&Span::sized(1000, 100)));
    }
}
