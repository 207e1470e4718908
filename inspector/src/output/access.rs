//! The page of `omplens access`.

use crate::analysis::access::{Accesses, Query, Region};
use crate::analysis::replay::{Analysed, Summary};
use crate::text::Align::{Left, Right};
use crate::text::{Table, bytes, duration};
use serde::Serialize;

#[derive(Serialize)]
pub struct Page {
    processes: Vec<OfProcess>,
}

#[derive(Serialize)]
struct OfProcess {
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    accesses: Accesses,
}

impl Page {
    pub fn new(analysed: Vec<Analysed<Accesses>>) -> Self {
        let processes = analysed.into_iter().map(|process| OfProcess {
            summary: process.summary,
            accesses: process.output,
        });
        Self {
            processes: processes.collect(),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for OfProcess { summary, accesses } in &self.processes {
            lines.push(summary.title());
            for notice in &summary.account.notices {
                lines.push(format!("  {notice}"));
            }
            lines.extend(regions(&accesses.regions));
            if accesses.queries.is_empty() {
                lines.push("  omp_target_is_accessible was not called".into());
            }
            lines.extend(accesses.queries.iter().flat_map(query));
        }
        lines
    }
}

fn regions(regions: &[Region]) -> Vec<String> {
    if regions.is_empty() {
        return vec!["  no pinned, managed, registered or device memory was allocated".into()];
    }
    let mut table = Table::new(&[Right, Left, Right, Left, Left]);
    table.row(&["region", "kind", "size", "allocated by", "lifetime"]);
    for region in regions {
        let origin = match &region.variable {
            Some(name) => format!("{} for `{name}`", region.call),
            None => format!("{} at {}", region.call, region.place),
        };
        table.row(&[
            &region.id.to_string(),
            region.kind.name(),
            &bytes(region.size),
            &origin,
            &lifetime(region),
        ]);
        if region.unlisted > 0 {
            let more = format!("and {} more from there", region.unlisted);
            table.row(&["", "", "", &more]);
        }
    }
    table.lines("  ")
}

fn lifetime(region: &Region) -> String {
    let (Some(at), Some(call)) = (region.released_at, &region.released_by) else {
        return "never released".into();
    };
    let time = duration(at.saturating_sub(region.allocated_at));
    format!("{time}, until {call}")
}

fn query(query: &Query) -> Vec<String> {
    let size = bytes(query.size);
    let mut heading = format!("\n  {}: {size} at {:#x}", query.place, query.begin);
    if let Some(id) = query.region {
        heading += &format!(" in region {id}");
    }
    heading += &format!(", device {}: {}", query.device, query.answer);
    if query.count > 1 {
        heading += &format!(" ({} times)", query.count);
    }
    let mut lines = vec![heading, format!("    {}", query.explanation)];
    if let Some(help) = query.help {
        lines.push(format!("    help: {help}"));
    }
    lines
}
