//! The findings of all processes together. This is also the JSON report.

use crate::finding::{self, Finding, Severity};
use crate::replay::{Analysis, Event, Process, Summary, Traces};
use crate::rules::Checks;
use anyhow::Result;
use omplens_core::table::Action;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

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

/// Says what could not be judged for want of types.
#[derive(Default)]
struct Untyped {
    modules: BTreeMap<Option<String>, Module>,
    /// By site.
    seen: Vec<bool>,
}

#[derive(Default)]
struct Module {
    has_mappings: bool,
    has_types: bool,
    structs: Vec<String>,
}

impl Analysis for Untyped {
    type Output = Vec<String>;

    fn observe(&mut self, process: &Process, event: &Event) {
        let Event::Step(step) = event else { return };
        let site = step.site();
        self.seen.resize(self.seen.len().max(site.id + 1), false);
        if std::mem::replace(&mut self.seen[site.id], true) {
            return;
        }
        let module = self.modules.entry(site.place.module.clone()).or_default();
        module.has_types |= step.clauses.items.iter().any(|item| item.object.is_some());
        if step.changes.is_empty() {
            return;
        }
        module.has_mappings = true;
        for change in step.with(Action::Created).filter(|change| change.clause.map().combined) {
            let entry = change.clause.entry();
            let padding = process.table[change.slot].device_offset(entry.begin);
            let end = entry.offset.saturating_add(entry.size);
            module.structs.push(format!(
                "{}: bytes {} to {end} of a struct are mapped, after {padding} of padding",
                site.place, entry.offset
            ));
        }
    }

    fn output(self) -> Vec<String> {
        const SHOWN: usize = 5;
        let notice = |(module, Module { structs, .. }): (Option<String>, Module)| {
            let module = module.as_deref().map_or("the program", crate::place::file_name);
            let advice = "-g would add types, variable names and source lines, and --search-path finds a separate debug file";
            let listed: String = structs.iter().take(SHOWN).map(|line| format!("\n  {line}")).collect();
            let more = if structs.len() > SHOWN { "\n  `omplens layout` shows the rest" } else { "" };
            format!("alignment was not checked in {module}, whose types are unknown: {advice}{listed}{more}")
        };
        self.modules
            .into_iter()
            .filter(|(_, module)| module.has_mappings && !module.has_types)
            .map(notice)
            .collect()
    }
}
