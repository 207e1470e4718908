//! The findings of all processes together. This is also the JSON report.

use crate::finding::{self, Finding, Severity};
use crate::replay::{Analysis, Summary, Traces};
use crate::rules::Checks;
use crate::untyped::Untyped;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Report {
    pub summary: Totals,
    pub findings: Vec<Finding>,
    /// What limits the report: damage, missing binaries, missing debug information.
    pub notices: BTreeSet<String>,
    pub processes: Vec<Summary>,
}

#[derive(Serialize)]
pub struct Totals {
    pub processes: usize,
    pub kernels: u64,
    pub constructs: u64,
    pub complete: bool,
    pub deep: bool,
}

impl Report {
    pub fn new(traces: &Traces) -> Result<Self> {
        Ok(Self::with(traces, || ())?.0)
    }

    /// Also gives another analysis of each process, from the same reading.
    pub fn with<A: Analysis>(
        traces: &Traces,
        extra: impl Fn() -> A + Sync,
    ) -> Result<(Self, Vec<A::Output>)> {
        let (mut processes, mut findings, mut notices, mut extras) =
            (Vec::new(), Vec::new(), BTreeSet::new(), Vec::new());
        for (summary, ((found, untyped), extra)) in
            traces.analyse(|| (<(Checks, Untyped)>::default(), extra()))?
        {
            extras.push(extra);
            let ranks = summary.rank.into_iter().collect::<BTreeSet<_>>();
            findings.extend(found.into_iter().map(|finding| Finding { ranks: ranks.clone(), ..finding }));
            notices.extend(summary.notices.iter().cloned().chain(untyped));
            processes.push(summary);
        }
        notices.extend(traces.debug_info.problems());
        let summary = Totals {
            processes: processes.len(),
            kernels: processes.iter().map(|process| process.kernels).sum(),
            constructs: processes.iter().map(|process| process.constructs).sum(),
            complete: processes.iter().all(|process| process.complete),
            deep: processes.iter().all(|process| process.deep),
        };
        Ok((Self { summary, findings: finding::merged(findings), notices, processes }, extras))
    }

    pub fn has(&self, level: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity >= level)
    }
}
