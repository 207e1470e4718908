//! The regions that a process allocated, and its `omp_target_is_accessible` queries.

mod caller;
mod reasons;

use super::replay::{Analysis, Event, Process};
use crate::input::place::Place;
use caller::Call;
use omplens_core::access::Reason;
use omplens_core::trace;
use omplens_core::trace::{Code, Record, RegionKind};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;

/// Further regions from the same stack are only counted, so that memory stays flat.
const REGIONS_A_STACK: u64 = 32;

#[derive(Serialize)]
pub struct Region {
    pub id: u64,
    pub kind: RegionKind,
    pub begin: u64,
    pub size: u64,
    /// The function that the program called.
    pub call: String,
    pub variable: Option<String>,
    #[serde(flatten)]
    pub place: Place,
    pub allocated_at: u64,
    pub released_at: Option<u64>,
    pub released_by: Option<String>,
    /// Later regions from the same stack that are not listed.
    pub unlisted: u64,
}

#[derive(Serialize)]
pub struct Query {
    #[serde(flatten)]
    pub place: Place,
    pub begin: u64,
    pub size: u64,
    pub device: i32,
    pub answer: u8,
    pub reason: Reason,
    pub explanation: &'static str,
    pub help: Option<&'static str>,
    pub region: Option<u64>,
    pub count: u64,
}

#[derive(Serialize)]
pub struct Accesses {
    pub regions: Vec<Region>,
    pub queries: Vec<Query>,
}

#[derive(Default)]
struct OfStack {
    regions: u64,
    last_listed: u64,
}

#[derive(Default)]
pub struct Collector {
    regions: BTreeMap<u64, Region>,
    stacks: FxHashMap<Vec<Code>, OfStack>,
    queries: Vec<Query>,
}

impl Analysis for Collector {
    type Output = Accesses;
    const NEEDS_TYPES: bool = false;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Record(Record::Region(region)) => self.add_region(process, region),
            Event::Record(Record::Release(release)) => {
                if let Some(region) = self.regions.get_mut(&release.region) {
                    region.released_at = Some(release.at);
                    region.released_by = Some(release.call.clone());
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
        let of_stack = self.stacks.entry(region.stack.clone()).or_default();
        of_stack.regions += 1;
        if of_stack.regions > REGIONS_A_STACK && region.variable.is_none() {
            if let Some(listed) = self.regions.get_mut(&of_stack.last_listed) {
                listed.unlisted += 1;
            }
            return;
        }
        of_stack.last_listed = region.id;
        let frames: Vec<Place> = process.catalog.frames(&region.stack).collect();
        let call = Call::by_program(&frames, &region.call);
        let listed = Region {
            id: region.id,
            kind: region.kind,
            begin: region.begin,
            size: region.size,
            call: call.function,
            variable: region.variable.clone(),
            place: call.place,
            allocated_at: region.at,
            released_at: None,
            released_by: None,
            unlisted: 0,
        };
        self.regions.insert(region.id, listed);
    }

    fn add_query(&mut self, process: &Process, query: &trace::Query) {
        let site = process.catalog.call_site(query.code);
        for known in self.queries.iter_mut().rev() {
            if known.place == site.place && known.stands_for(query) {
                known.count = known.count.saturating_add(query.count);
                return;
            }
        }
        let explanation = reasons::explain(query.reason);
        self.queries.push(Query {
            place: site.place.clone(),
            begin: query.begin,
            size: query.size,
            device: query.device,
            answer: query.answer.into(),
            reason: query.reason,
            explanation: explanation.text,
            help: explanation.help,
            region: query.region,
            count: query.count,
        });
    }
}

impl Query {
    /// A counted record stands for calls like one that is listed already, whatever their range.
    fn stands_for(&self, query: &trace::Query) -> bool {
        let has_same_range = self.begin == query.begin && self.size == query.size;
        self.device == query.device
            && self.reason == query.reason
            && (query.count > 1 || has_same_range)
    }
}
