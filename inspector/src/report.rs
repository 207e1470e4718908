//! The findings of all processes together. This is also the JSON report.

use crate::finding::{self, Finding, Severity};
use crate::replay::{Analysis, Summary, Traces};
use crate::rules::{self, Checks};
use crate::silence::Silence;
use crate::transfers::{self, Transfer, Transfers};
use crate::untyped::Untyped;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Report {
    pub summary: Totals,
    pub findings: Vec<Finding>,
    pub transfers: Vec<Transfer>,
    /// What limits the report: damage, missing binaries, missing debug information.
    pub notices: BTreeSet<String>,
    /// The rules that lacked the evidence of `--deep`.
    pub needs_deep: Vec<&'static str>,
    pub processes: Vec<Summary>,
}

#[derive(Serialize)]
pub struct Totals {
    pub processes: usize,
    pub kernels: u64,
    pub constructs: u64,
    pub complete: bool,
    pub deep: bool,
    /// The findings that were left out on request.
    pub silenced: usize,
}

impl Report {
    pub fn new(traces: &Traces, silence: &Silence) -> Result<Self> {
        Ok(Self::with(traces, silence, || ())?.0)
    }

    /// Also gives another analysis of each process, from the same reading.
    pub fn with<A: Analysis>(
        traces: &Traces,
        silence: &Silence,
        extra: impl Fn() -> A + Sync,
    ) -> Result<(Self, Vec<A::Output>)> {
        let (mut processes, mut findings, mut notices, mut extras) =
            (Vec::new(), Vec::new(), BTreeSet::new(), Vec::new());
        let mut transfers = Vec::new();
        for (summary, ((found, (untyped, moved)), extra)) in
            traces.analyse(|| (<(Checks, (Untyped, Transfers))>::default(), extra()))?
        {
            transfers.extend(moved);
            extras.push(extra);
            let ranks = summary.rank.into_iter().collect::<BTreeSet<_>>();
            findings.extend(found.into_iter().map(|finding| Finding {
                ranks: ranks.clone(),
                ..finding
            }));
            notices.extend(summary.notices.iter().cloned().chain(untyped));
            processes.push(summary);
        }
        notices.extend(traces.debug_info.problems());
        let (silenced, findings): (Vec<_>, Vec<_>) = finding::merged(findings)
            .into_iter()
            .partition(|finding| silence.hides(finding));
        let summary = Totals {
            silenced: silenced.len(),
            processes: processes.len(),
            kernels: processes.iter().map(|process| process.kernels).sum(),
            constructs: processes.iter().map(|process| process.constructs).sum(),
            complete: processes.iter().all(|process| process.complete),
            deep: processes.iter().all(|process| process.deep),
        };
        let needs_deep = rules::ALL
            .iter()
            .filter(|rule| rule.needs_deep && !summary.deep)
            .map(|rule| rule.name)
            .collect();
        Ok((
            Self {
                needs_deep,
                summary,
                findings,
                transfers: transfers::merged(transfers),
                notices,
                processes,
            },
            extras,
        ))
    }

    pub fn has(&self, level: Severity) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.severity >= level)
    }
}
