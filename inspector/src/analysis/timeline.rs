//! How many bytes of each mapping and region were live over time, at a fixed resolution.

use super::profile::memory::{self, DeviceMemory};
use super::replay::{Analysis, Event, Mapping, Process, Step};
use omplens_core::model::Action;
use omplens_core::trace::{Record, RegionKind};
use rustc_hash::FxHashMap;
use std::rc::Rc;

const BUCKETS: u64 = 480;
/// Any further variables share one lane.
const MOST_LANES: usize = 40;

pub struct Lane {
    pub name: String,
    pub is_region: bool,
    /// The most bytes that were live in each bucket.
    pub peaks: Vec<u64>,
    live: u64,
}

pub struct Timeline {
    pub lanes: Vec<Lane>,
    /// Doubled whenever the run outgrows the buckets.
    pub bucket_nanoseconds: u64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            lanes: Vec::new(),
            bucket_nanoseconds: 1,
        }
    }
}

impl Timeline {
    pub fn buckets(&self) -> usize {
        self.lanes
            .iter()
            .map(|lane| lane.peaks.len())
            .max()
            .unwrap_or(1)
    }

    fn add(&mut self, lane: usize, at: u64, size: u64) {
        self.set(lane, at, self.lanes[lane].live.saturating_add(size));
    }

    fn remove(&mut self, lane: usize, at: u64, size: u64) {
        self.set(lane, at, self.lanes[lane].live.saturating_sub(size));
    }

    fn extend_to(&mut self, at: u64) {
        for lane in 0..self.lanes.len() {
            self.set(lane, at, self.lanes[lane].live);
        }
    }

    fn set(&mut self, lane: usize, at: u64, live: u64) {
        while at / self.bucket_nanoseconds >= BUCKETS {
            self.halve_resolution();
        }
        let bucket = (at / self.bucket_nanoseconds) as usize;
        let lane = &mut self.lanes[lane];
        if lane.peaks.len() <= bucket {
            lane.peaks.resize(bucket + 1, lane.live);
        }
        lane.live = live;
        lane.peaks[bucket] = lane.peaks[bucket].max(live);
    }

    fn halve_resolution(&mut self) {
        self.bucket_nanoseconds *= 2;
        for lane in &mut self.lanes {
            let pairs = lane.peaks.chunks(2);
            lane.peaks = pairs.map(|it| it[0].max(it[it.len() - 1])).collect();
        }
    }
}

#[derive(Clone, Eq, Hash, PartialEq)]
enum Owner {
    Variable {
        device: i64,
        name: Rc<str>,
    },
    Regions(RegionKind),
    /// Its mappings and allocations together.
    Device(Option<i64>),
}

struct LiveRegion {
    lane: usize,
    size: u64,
}

#[derive(Default)]
pub struct Collector {
    timeline: Timeline,
    lanes: FxHashMap<Owner, usize>,
    regions: FxHashMap<u64, LiveRegion>,
    memory: DeviceMemory,
}

impl Collector {
    fn variable_lane(&mut self, mapping: &Mapping) -> usize {
        let device = mapping.device;
        let own = Owner::Variable {
            device,
            name: mapping.item().label.clone(),
        };
        if self.lanes.len() < MOST_LANES || self.lanes.contains_key(&own) {
            return self.lane(own);
        }
        self.lane(Owner::Variable {
            device,
            name: "all others".into(),
        })
    }

    fn lane(&mut self, owner: Owner) -> usize {
        *self.lanes.entry(owner).or_insert_with_key(|owner| {
            let name = match owner {
                Owner::Variable { device, name } => format!("{name}, device {device}"),
                Owner::Regions(kind) => format!("{} memory", kind.name()),
                Owner::Device(device) => format!("all {}", memory::title(*device)),
            };
            self.timeline.lanes.push(Lane {
                name,
                is_region: !matches!(owner, Owner::Variable { .. }),
                peaks: Vec::new(),
                live: 0,
            });
            self.timeline.lanes.len() - 1
        })
    }

    fn follow(&mut self, step: &Step) {
        for change in &step.changes {
            if change.action == Action::Created {
                let lane = self.variable_lane(&change.mapping);
                self.timeline.add(lane, step.at, change.span.len());
            } else if change.action == Action::Removed {
                let lane = self.variable_lane(&change.mapping);
                self.timeline.remove(lane, step.end(), change.span.len());
            }
        }
    }
}

impl Analysis for Collector {
    type Output = Timeline;

    fn observe(&mut self, process: &Process, event: &Event) {
        for level in self.memory.observe(process, event).to_vec() {
            let lane = self.lane(Owner::Device(level.device));
            self.timeline.set(lane, level.at, level.bytes);
        }
        match event {
            Event::Step(step) => self.follow(step),
            Event::Record(Record::Region(region)) => {
                let lane = self.lane(Owner::Regions(region.kind));
                let size = region.size;
                self.regions.insert(region.id, LiveRegion { lane, size });
                self.timeline.add(lane, region.at, size);
            }
            Event::Record(Record::Release(release)) => {
                if let Some(region) = self.regions.remove(&release.region) {
                    self.timeline.remove(region.lane, release.at, region.size);
                }
            }
            Event::Finished => self.timeline.extend_to(process.now),
            _ => {}
        }
    }

    fn output(self) -> Timeline {
        self.timeline
    }
}
