//! The memory in use on each device, and what made up its peak.

use crate::analysis::replay::{Event, Mapping, Process, Site};
use crate::input::place::Place;
use omplens_core::model::{Action, Tenure};
use omplens_core::trace::{Record, Region, RegionKind};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, Serialize)]
pub struct Peak {
    /// `None` for CUDA's own allocations, whose device the trace does not have.
    pub device: Option<i64>,
    pub bytes: u64,
    /// The largest first.
    pub parts: Vec<Part>,
}

/// The blocks that one directive or call had made for one name.
#[derive(Clone, Serialize)]
pub struct Part {
    pub name: String,
    #[serde(flatten)]
    pub place: Place,
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    bytes: u64,
    blocks: u64,
}

struct Share {
    site: Rc<Site>,
    now: Amount,
    /// What it was at the peak of this number, if it has changed since.
    at_peak: Amount,
    peak_number: u64,
}

#[derive(Default)]
struct Device {
    bytes: u64,
    peak: u64,
    /// Rises with each new peak, which so costs nothing for the shares that it leaves alone.
    peak_number: u64,
    shares: FxHashMap<(usize, Rc<str>), Share>,
}

#[derive(Clone)]
struct Block {
    device: Option<i64>,
    site: Rc<Site>,
    name: Rc<str>,
    size: u64,
}

/// The bytes in use on a device from some time on.
#[derive(Clone, Copy)]
pub struct Level {
    pub device: Option<i64>,
    pub at: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct DeviceMemory {
    devices: BTreeMap<Option<i64>, Device>,
    /// By the region's id.
    regions: FxHashMap<u64, Block>,
    /// Those of the latest event.
    levels: Vec<Level>,
}

pub fn title(device: Option<i64>) -> String {
    match device {
        Some(number) => format!("memory of device {number}"),
        None => "memory of CUDA's allocations".into(),
    }
}

impl Device {
    fn share(&mut self, block: &Block) -> &mut Amount {
        let key = (block.site.id, block.name.clone());
        let share = self.shares.entry(key).or_insert_with(|| Share {
            site: block.site.clone(),
            now: Amount::default(),
            at_peak: Amount::default(),
            peak_number: self.peak_number,
        });
        if share.peak_number != self.peak_number {
            share.peak_number = self.peak_number;
            share.at_peak = share.now;
        }
        &mut share.now
    }

    fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for ((_, name), share) in &self.shares {
            let has_changed = share.peak_number == self.peak_number;
            let amount = if has_changed {
                share.at_peak
            } else {
                share.now
            };
            if amount.blocks > 0 {
                parts.push(Part {
                    name: name.to_string(),
                    place: share.site.place.clone(),
                    bytes: amount.bytes,
                    blocks: amount.blocks,
                });
            }
        }
        parts.sort_by_cached_key(|it| (Reverse(it.bytes), it.name.clone(), it.place.clone()));
        parts
    }
}

impl DeviceMemory {
    /// Gives the changes that the event makes.
    pub fn observe(&mut self, process: &Process, event: &Event) -> &[Level] {
        self.levels.clear();
        match event {
            Event::Step(step) => {
                for change in &step.changes {
                    match change.action {
                        Action::Created => self.add(&block_of(&change.mapping), step.at),
                        Action::Removed => self.remove(&block_of(&change.mapping), step.end()),
                        _ => {}
                    }
                }
            }
            // An association uses memory that is counted already.
            Event::Permanent { action, mapping } if mapping.tenure == Tenure::Global => {
                match action {
                    Action::Created => self.add(&block_of(mapping), process.now),
                    _ => self.remove(&block_of(mapping), process.now),
                }
            }
            Event::Record(Record::Region(region)) if is_on_a_device(region) => {
                let block = Block {
                    device: region.device.map(i64::from),
                    site: process.catalog.call_site(region.stack.first().copied()),
                    name: region.variable.as_deref().unwrap_or(&region.call).into(),
                    size: region.size,
                };
                self.add(&block, region.at);
                self.regions.insert(region.id, block);
            }
            Event::Record(Record::Release(release)) => {
                if let Some(block) = self.regions.remove(&release.region) {
                    self.remove(&block, release.at);
                }
            }
            _ => {}
        }
        &self.levels
    }

    /// The highest first.
    pub fn peaks(&self) -> Vec<Peak> {
        let mut peaks = Vec::new();
        for (number, device) in &self.devices {
            peaks.push(Peak {
                device: *number,
                bytes: device.peak,
                parts: device.parts(),
            });
        }
        peaks.sort_by_key(|peak| Reverse(peak.bytes));
        peaks
    }

    fn add(&mut self, block: &Block, at: u64) {
        let device = self.devices.entry(block.device).or_default();
        let share = device.share(block);
        share.bytes = share.bytes.saturating_add(block.size);
        share.blocks += 1;
        device.bytes = device.bytes.saturating_add(block.size);
        if device.bytes > device.peak {
            device.peak = device.bytes;
            device.peak_number += 1;
        }
        self.note_level(block.device, at);
    }

    fn remove(&mut self, block: &Block, at: u64) {
        let device = self.devices.entry(block.device).or_default();
        let share = device.share(block);
        share.bytes = share.bytes.saturating_sub(block.size);
        share.blocks = share.blocks.saturating_sub(1);
        device.bytes = device.bytes.saturating_sub(block.size);
        self.note_level(block.device, at);
    }

    fn note_level(&mut self, device: Option<i64>, at: u64) {
        self.levels.pop_if(|it| it.device == device && it.at == at);
        let bytes = self.devices[&device].bytes;
        self.levels.push(Level { device, at, bytes });
    }
}

fn block_of(mapping: &Mapping) -> Block {
    Block {
        device: Some(mapping.device),
        site: mapping.site().clone(),
        name: mapping.item().label.clone(),
        size: mapping.span.len(),
    }
}

fn is_on_a_device(region: &Region) -> bool {
    matches!(
        region.kind,
        RegionKind::Device | RegionKind::Pool | RegionKind::Virtual
    )
}
