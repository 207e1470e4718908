//! How many bytes of each mapping and region were live over time, at a fixed resolution.

use crate::replay::{Analysis, Event, Process};
use omplens_core::table::Action;
use omplens_core::trace::Record;
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub const BUCKETS: usize = 480;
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

impl Timeline {
    pub fn buckets(&self) -> usize {
        self.lanes
            .iter()
            .map(|lane| lane.peaks.len())
            .max()
            .unwrap_or(1)
    }

    fn change(&mut self, lane: usize, at: u64, added: u64, removed: u64) {
        while at / self.bucket_nanoseconds >= BUCKETS as u64 {
            self.bucket_nanoseconds *= 2;
            self.lanes.iter_mut().for_each(|lane| {
                lane.peaks = lane
                    .peaks
                    .chunks(2)
                    .map(|pair| pair[0].max(pair[pair.len() - 1]))
                    .collect()
            });
        }
        let (lane, bucket) = (
            &mut self.lanes[lane],
            (at / self.bucket_nanoseconds) as usize,
        );
        lane.peaks
            .resize(lane.peaks.len().max(bucket + 1), lane.live);
        lane.live = lane.live.saturating_add(added).saturating_sub(removed);
        lane.peaks[bucket] = lane.peaks[bucket].max(lane.live);
    }
}

pub struct Collector {
    timeline: Timeline,
    /// By device and name; a region has no device.
    lanes: FxHashMap<(Option<i64>, Rc<str>), usize>,
    /// Each live region's lane and size.
    regions: FxHashMap<u64, (usize, u64)>,
}

impl Default for Collector {
    fn default() -> Self {
        Self {
            timeline: Timeline {
                lanes: Vec::new(),
                bucket_nanoseconds: 1,
            },
            lanes: FxHashMap::default(),
            regions: FxHashMap::default(),
        }
    }
}

impl Collector {
    fn lane(&mut self, device: Option<i64>, name: &Rc<str>) -> usize {
        let is_crowded = self.lanes.len() >= MOST_LANES
            && device.is_some()
            && !self.lanes.contains_key(&(device, name.clone()));
        let name = if is_crowded {
            "all others".into()
        } else {
            name.clone()
        };
        *self.lanes.entry((device, name.clone())).or_insert_with(|| {
            let name = device.map_or(name.to_string(), |device| {
                format!("{name}, device {device}")
            });
            self.timeline.lanes.push(Lane {
                name,
                is_region: device.is_none(),
                peaks: Vec::new(),
                live: 0,
            });
            self.timeline.lanes.len() - 1
        })
    }
}

impl Analysis for Collector {
    type Output = Timeline;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Step(step) => {
                for change in &step.changes {
                    let (at, added, removed) = match change.action {
                        Action::Created => (step.at, change.span.len(), 0),
                        Action::Removed => (
                            step.at.saturating_add(step.took.unwrap_or(0)),
                            0,
                            change.span.len(),
                        ),
                        _ => continue,
                    };
                    let lane = self.lane(
                        Some(step.device),
                        &process.origin(change.slot).clause.item().label,
                    );
                    self.timeline.change(lane, at, added, removed);
                }
            }
            Event::Record(Record::Region(region)) => {
                let lane = self.lane(None, &format!("{} memory", region.kind.name()).into());
                self.regions.insert(region.id, (lane, region.size));
                self.timeline.change(lane, region.at, region.size, 0);
            }
            Event::Record(Record::Release(release)) => {
                self.regions
                    .remove(&release.region)
                    .into_iter()
                    .for_each(|(lane, size)| self.timeline.change(lane, release.at, 0, size));
            }
            Event::Record(_) => {}
            Event::Finished => (0..self.timeline.lanes.len())
                .for_each(|lane| self.timeline.change(lane, process.now, 0, 0)),
        }
    }

    fn output(self) -> Timeline {
        self.timeline
    }
}
