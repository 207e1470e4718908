mod reasons;

use crate::cli::{FormatOption, TraceOptions};
use crate::place::{Place, file_name};
use crate::replay::{Analysis, Event, Process, Summary};
use crate::text::{bytes, counted, duration, table};
use anyhow::Result;
use omplens_core::access::Reason;
use omplens_core::trace::{self, Code, Record, RegionKind};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;

/// Further regions from the same stack are only counted, so that memory stays flat.
const REGIONS_A_STACK: u64 = 32;

/// List tracked regions, and each omp_target_is_accessible query with its answer and reason
#[derive(clap::Args)]
#[command(after_help = "Example:\n  omplens access traces")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
    #[command(flatten)]
    format: FormatOption,
}

#[derive(Serialize)]
pub struct Region {
    id: u64,
    pub kind: RegionKind,
    begin: u64,
    pub size: u64,
    /// The function that the program called.
    pub call: String,
    variable: Option<String>,
    #[serde(flatten)]
    pub place: Place,
    pub allocated_at: u64,
    pub released_at: Option<u64>,
    released_by: Option<String>,
    /// Later regions from the same stack that are not listed.
    unlisted: u64,
}

#[derive(Serialize)]
struct Query {
    #[serde(flatten)]
    place: Place,
    begin: u64,
    size: u64,
    device: i32,
    answer: u8,
    reason: Reason,
    explanation: &'static str,
    help: Option<&'static str>,
    region: Option<u64>,
    count: u64,
}

#[derive(Serialize)]
pub struct Accesses {
    pub regions: Vec<Region>,
    queries: Vec<Query>,
}

#[derive(Serialize)]
struct OfProcess {
    #[serde(flatten)]
    process: Summary,
    #[serde(flatten)]
    accesses: Accesses,
}

#[derive(Serialize)]
struct Page {
    processes: Vec<OfProcess>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let analysed = self.traces.open()?.analyse(Collector::default)?;
        let processes = analysed
            .into_iter()
            .map(|(process, accesses)| OfProcess { process, accesses })
            .collect();
        self.format.print(&Page { processes }, |page| {
            page.processes.iter().flat_map(lines).collect()
        })
    }
}

fn lines(OfProcess { process, accesses }: &OfProcess) -> Vec<String> {
    let mut lines = vec![process.title()];
    lines.extend(process.notices.iter().map(|notice| format!("  {notice}")));
    let mut rows = vec![
        ["region", "kind", "size", "allocated by", "lifetime"]
            .map(String::from)
            .into(),
    ];
    for region in &accesses.regions {
        let origin = region
            .variable
            .as_ref()
            .map_or(format!("at {}", region.place), |name| {
                format!("for `{name}`")
            });
        let lifetime = match region.released_at.zip(region.released_by.as_ref()) {
            Some((at, call)) => format!(
                "{}, until {call}",
                duration(at.saturating_sub(region.allocated_at))
            ),
            None => "never released".into(),
        };
        rows.push(vec![
            region.id.to_string(),
            region.kind.name().into(),
            bytes(region.size),
            format!("{} {origin}", region.call),
            lifetime,
        ]);
        rows.extend((region.unlisted > 0).then(|| {
            [
                "",
                "",
                "",
                &format!("and {} more from there", region.unlisted),
            ]
            .map(String::from)
            .into()
        }));
    }
    match accesses.regions.is_empty() {
        true => {
            lines.push("  no pinned, managed, registered or device memory was allocated".into())
        }
        false => lines.extend(table(&rows, &[0, 2]).iter().map(|line| format!("  {line}"))),
    }
    lines.extend(
        accesses
            .queries
            .is_empty()
            .then(|| "  omp_target_is_accessible was not called".into()),
    );
    for query in &accesses.queries {
        let Query {
            place,
            begin,
            device,
            answer,
            ..
        } = query;
        let region = query
            .region
            .map(|id| format!(" in region {id}"))
            .unwrap_or_default();
        let repeats = if query.count > 1 {
            format!(" ({})", counted(query.count, "time"))
        } else {
            String::new()
        };
        lines.push(format!(
            "\n  {place}: {} at {begin:#x}{region}, device {device}: {answer}{repeats}",
            bytes(query.size)
        ));
        lines.push(format!("    {}", query.explanation));
        lines.extend(query.help.map(|help| format!("    help: {help}")));
    }
    lines
}

#[derive(Default)]
pub struct Collector {
    regions: BTreeMap<u64, Region>,
    /// For each stack: its regions so far, and the last that is listed.
    stacks: FxHashMap<Vec<Code>, (u64, u64)>,
    queries: Vec<Query>,
}

impl Analysis for Collector {
    type Output = Accesses;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Record(Record::Region(region)) => self.add_region(process, region),
            Event::Record(Record::Release(release)) => {
                if let Some(region) = self.regions.get_mut(&release.region) {
                    (region.released_at, region.released_by) =
                        (Some(release.at), Some(release.call.clone()));
                }
            }
            Event::Record(Record::Query(query)) => self.add_query(process, query),
            _ => {}
        }
    }

    fn output(self) -> Accesses {
        Accesses {
            regions: self.regions.into_values().collect(),
            queries: self.queries,
        }
    }
}

impl Collector {
    fn add_region(&mut self, process: &Process, region: &trace::Region) {
        let trace::Region {
            id,
            kind,
            begin,
            size,
            at,
            ..
        } = *region;
        let (count, last_listed) = self.stacks.entry(region.stack.clone()).or_default();
        *count += 1;
        if *count > REGIONS_A_STACK && region.variable.is_none() {
            return self
                .regions
                .get_mut(last_listed)
                .into_iter()
                .for_each(|listed| listed.unlisted += 1);
        }
        *last_listed = id;
        let ((call, place), variable) = (programs_call(process, region), region.variable.clone());
        let (released_at, released_by) = (None, None);
        self.regions.insert(
            id,
            Region {
                id,
                kind,
                begin,
                size,
                call,
                variable,
                place,
                allocated_at: at,
                released_at,
                released_by,
                unlisted: 0,
            },
        );
    }

    fn add_query(&mut self, process: &Process, query: &trace::Query) {
        let trace::Query {
            begin,
            size,
            device,
            reason,
            region,
            count,
            ..
        } = *query;
        let place = process.catalog.call_site(query.code).place.clone();
        // A counted record stands for calls like one that is listed already.
        let is_alike = |known: &&mut Query| {
            (&known.place, known.device, known.reason) == (&place, device, reason)
                && (count > 1 || (known.begin, known.size) == (begin, size))
        };
        if let Some(known) = self.queries.iter_mut().rev().find(is_alike) {
            known.count = known.count.saturating_add(count);
        } else {
            let ((explanation, help), answer) = (reasons::explain(reason), query.answer.into());
            self.queries.push(Query {
                place,
                begin,
                size,
                device,
                answer,
                reason,
                explanation,
                help,
                region,
                count,
            });
        }
    }
}

/// The first frame outside the runtimes, and the outermost allocating function that it called.
fn programs_call(process: &Process, region: &trace::Region) -> (String, Place) {
    const LIBRARIES: [&str; 4] = ["libcudart", "libcuda.", "libomp", "libflang_rt"];
    const INTERNAL: [&str; 4] = [
        "libcudart_static",
        "__cudart",
        "cudart::",
        "Fortran::runtime::",
    ];
    const ENTRY_POINTS: [&str; 7] = [
        "cudaMalloc",
        "cudaHost",
        "cudaIpc",
        "cudaMemPool",
        "CUF",
        "_FortranA",
        "omp_alloc",
    ];
    let frames: Vec<Place> = region
        .stack
        .iter()
        .flat_map(|code| process.catalog.frames(*code))
        .collect();
    let function = |frame: &Place| frame.function.clone().unwrap_or_default();
    let starts =
        |text: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    // A template's name follows its return type.
    let entry_point = |frame: &Place| {
        function(frame)
            .split([' ', '(', '<'])
            .find(|word| starts(word, &ENTRY_POINTS))
            .map(str::to_owned)
    };
    let is_runtime = |frame: &Place| {
        entry_point(frame).is_some()
            || starts(&function(frame), &INTERNAL)
            || starts(
                file_name(frame.module.as_deref().unwrap_or_default()),
                &LIBRARIES,
            )
    };
    let runtime_frames = frames.iter().rposition(is_runtime).filter(|last| {
        frames[..*last]
            .iter()
            .all(|it| is_runtime(it) || it.line.is_none())
    });
    let first_own = runtime_frames.map_or_else(
        || frames.iter().take_while(|frame| is_runtime(frame)).count(),
        |last| last + 1,
    );
    let call = frames[..first_own]
        .iter()
        .rev()
        .find_map(entry_point)
        .unwrap_or_else(|| region.call.clone());
    (
        call,
        frames
            .get(first_own)
            .or(frames.last())
            .cloned()
            .unwrap_or_default(),
    )
}
