//! The findings of all processes together. This is also the JSON report.

use super::finding::{self, Finding};
use super::fix;
use super::remedy::hazards::Hazards;
use super::replay::{Analysed, Analysis, Event, Gap, Process, Summary, Traces};
use super::rules::{self, Checks, Needs};
use super::severity::Severity;
use super::silence::Silence;
use super::transfers::{self, Transfer, Transfers};

use crate::input::place::file_name;
use crate::text::counted;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Report {
    pub summary: Totals,
    pub findings: Vec<Finding>,
    /// Where a fault could have happened and left no sign.
    pub gaps: Vec<Gap>,
    pub transfers: Vec<Transfer>,
    /// What limits the report: damage, missing binaries, missing debug information.
    pub notices: BTreeSet<String>,
    /// The rules that lacked the evidence of `--deep`.
    pub needs_deep: Vec<&'static str>,
    /// The rules that a dry run could not check.
    pub needs_device: Vec<&'static str>,
    pub processes: Vec<Summary>,
}

#[derive(Serialize)]
pub struct Totals {
    pub processes: usize,
    pub kernels: u64,
    /// Those whose accesses `--sanitize` checked.
    pub checked_kernels: u64,
    pub constructs: u64,
    pub complete: bool,
    /// There is no gap, or only accepted ones.
    pub checked: bool,
    /// Some process was judged without a device.
    pub dry_run: bool,
    pub deep: bool,
    /// The findings that were left out on request.
    pub silenced: usize,
}

impl Report {
    pub fn new(traces: &Traces, silence: &Silence) -> Result<Self> {
        let (report, _) = Self::with(traces, silence, || ())?;
        Ok(report)
    }

    /// Also gives another analysis of each process, from the same reading.
    pub fn with<A: Analysis>(
        traces: &Traces,
        silence: &Silence,
        extra: impl Fn() -> A + Sync,
    ) -> Result<(Self, Vec<A::Output>)> {
        let mut processes = Vec::new();
        let mut findings = Vec::new();
        let mut transfers = Vec::new();
        let mut notices = BTreeSet::new();
        let mut extras = Vec::new();
        let mut hazards = Hazards::default();
        let analysed = traces.analyse(|| Survey::new(extra()))?;
        let names_runs = needs_run_names(&analysed);
        for Analysed {
            mut summary,
            output,
        } in analysed
        {
            for gap in &mut summary.account.gaps {
                gap.accepted = silence.accepts(gap);
            }
            let open_gap = summary.account.gaps.iter().find(|gap| !gap.accepted);
            summary.unchecked = open_gap.map(|gap| gap.cause.clone());
            for mut finding in output.findings {
                if let Some(rank) = summary.rank {
                    finding.ranks.insert(rank);
                }
                if names_runs {
                    finding.commands.insert(run_name(&summary));
                }
                finding.earlier_build = !summary.rebuilt.is_empty();
                findings.push(finding);
            }
            transfers.extend(output.transfers);
            notices.extend(output.limits);
            notices.extend(summary.account.limits.iter().cloned());
            notices.extend(summary.account.notices.iter().cloned());
            hazards.merge(output.hazards);
            extras.push(output.extra);
            processes.push(summary);
        }
        notices.extend(traces.debug_info.problems());
        notices.extend(traces.notices.iter().cloned());

        let mut findings = finding::merged(findings);
        fix::resolve(&mut findings, &hazards);
        let gaps = distinct_gaps(&processes);
        notices.extend(silence.idle_entries(&findings, &gaps));
        let silenced = findings.extract_if(.., |it| silence.hides(it)).count();
        let summary = Totals::of(&processes, silenced);
        notices.extend(earlier_builds(&processes, &findings));
        let mut needs_deep = Vec::new();
        let mut needs_device = Vec::new();
        for rule in rules::ALL {
            if rule.needs_device() && summary.dry_run {
                needs_device.push(rule.name);
            } else if matches!(rule.needs, Needs::Heap | Needs::Deep) && !summary.deep {
                needs_deep.push(rule.name);
            }
        }
        let report = Self {
            needs_deep,
            needs_device,
            summary,
            findings,
            gaps,
            transfers: transfers::merged(transfers),
            notices,
            processes,
        };
        Ok((report, extras))
    }

    pub fn has(&self, level: Severity) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.severity >= level)
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    }
}

fn distinct_gaps(processes: &[Summary]) -> Vec<Gap> {
    let mut known = BTreeSet::new();
    let gaps = processes.iter().flat_map(|process| &process.account.gaps);
    let distinct = gaps.filter(|gap| known.insert((&gap.cause, gap.place.key())));
    distinct.cloned().collect()
}

/// Whether findings must say which run had them, as for the tests of a suite. The ranks of one job
/// are one run.
fn needs_run_names<Output>(processes: &[Analysed<Output>]) -> bool {
    let summaries = Vec::from_iter(processes.iter().map(|it| &it.summary));
    let programs = BTreeSet::from_iter(summaries.iter().map(|it| &it.program));
    let ranks = BTreeSet::from_iter(summaries.iter().map(|it| it.rank));
    let has_arguments = summaries.iter().any(|it| it.has_arguments);
    has_arguments || programs.len() > 1 || ranks.len() < summaries.len()
}

/// Without its arguments, a run is known by the process id that its trace file has too.
fn run_name(process: &Summary) -> String {
    match &process.command {
        Some(command) => command.clone(),
        None => format!("{} (process {})", file_name(&process.program), process.pid),
    }
}

fn earlier_builds(processes: &[Summary], findings: &[Finding]) -> Option<String> {
    let rebuilt = processes.iter().flat_map(|process| &process.rebuilt);
    let names: BTreeSet<&str> = rebuilt.map(|path| file_name(path)).collect();
    if names.is_empty() {
        return None;
    }
    let earlier = processes.iter().filter(|it| !it.rebuilt.is_empty()).count();
    let theirs = findings.iter().filter(|it| it.earlier_build).count();
    Some(format!(
        "{} {} rebuilt between these runs: {} ran an earlier build, with {} that no later one \
         has; `omplens report --latest` leaves those out",
        Vec::from_iter(names.clone()).join(", "),
        if names.len() == 1 { "was" } else { "were" },
        counted(earlier, "process"),
        counted(theirs, "finding")
    ))
}

impl Totals {
    fn of(processes: &[Summary], silenced: usize) -> Self {
        Self {
            silenced,
            processes: processes.len(),
            kernels: processes.iter().map(|process| process.kernels).sum(),
            checked_kernels: processes
                .iter()
                .map(|process| process.checked_kernels)
                .sum(),
            constructs: processes.iter().map(|process| process.constructs).sum(),
            complete: processes.iter().all(|process| process.complete),
            checked: processes.iter().all(|process| process.unchecked.is_none()),
            dry_run: processes.iter().any(|process| process.dry_run),
            deep: processes.iter().all(|process| process.deep),
        }
    }
}

/// The analyses of a report.
struct Survey<A> {
    checks: Checks,

    transfers: Transfers,
    hazards: fix::Collector,
    extra: A,
}

struct Surveyed<Extra> {
    findings: Vec<Finding>,
    /// Those that a rule ran into.
    limits: Vec<String>,
    transfers: Vec<Transfer>,
    hazards: Hazards,
    extra: Extra,
}

impl<A> Survey<A> {
    fn new(extra: A) -> Self {
        Self {
            checks: Checks::default(),

            transfers: Transfers::default(),
            hazards: fix::Collector::default(),
            extra,
        }
    }
}

impl<A: Analysis> Analysis for Survey<A> {
    type Output = Surveyed<A::Output>;

    fn observe(&mut self, process: &Process, event: &Event) {
        self.checks.observe(process, event);

        self.transfers.observe(process, event);
        self.hazards.observe(process, event);
        self.extra.observe(process, event);
    }

    fn output(self) -> Self::Output {
        let checked = self.checks.output();
        let mut hazards = self.hazards.output();
        hazards.merge(checked.hazards);
        Surveyed {
            hazards,
            findings: checked.findings,
            limits: checked.limits,
            transfers: self.transfers.output(),
            extra: self.extra.output(),
        }
    }
}
