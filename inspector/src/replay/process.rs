//! The state of one traced process, as its records unfold.

use super::catalog::Catalog;
use super::clause::{Clause, Clauses, Item, Site};
use super::history::History;
use crate::debuginfo::DebugInfo;
use omplens_core::llvm::Llvm;
use omplens_core::map::{self, Entry};
use omplens_core::regions::RegionMap;
use omplens_core::requires::Requirements;
use omplens_core::span::Span;
use omplens_core::table::{Slot, Table};
use omplens_core::trace::{Device, DeviceKind, Global, Header, Record, RegionKind};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How a mapping came to be.
#[derive(Clone)]
pub struct Origin {
    pub clause: Clause,
    /// Tells it from the earlier mappings in its slot.
    serial: u64,
    /// The kernels that its device had begun before.
    pub launches_before: u64,
    /// Where the program itself put it, with `omp_target_associate_ptr`.
    pub associated_at: Option<u64>,
}

pub struct Process<'a> {
    pub header: Header,
    pub catalog: Catalog<'a>,
    pub table: Table,
    /// The version that the program ran on; `table` may model another.
    pub llvm: Option<Llvm>,
    pub device_count: i32,
    pub requirements: Requirements,
    pub regions: RegionMap<RegionKind>,
    /// The heap blocks that constructs have used, in deep mode.
    pub heap: RegionMap<()>,
    pub history: History,
    /// Every construct that changed the table is in the trace so far.
    pub history_is_whole: bool,
    /// The latest time in the trace.
    pub now: u64,
    pub exited: bool,
    pub(super) simulated: Option<Llvm>,
    pub(super) launches: FxHashMap<i64, u64>,
    devices: FxHashMap<i64, Device>,
    globals: Vec<Global>,
    region_starts: FxHashMap<u64, u64>,
    origins: Vec<Option<Origin>>,
}

impl<'a> Process<'a> {
    pub fn new(header: Header, debug_info: &'a DebugInfo, simulated: Option<Llvm>) -> Self {
        Self {
            history_is_whole: header.forked_from.is_none(),
            header,
            catalog: Catalog::new(debug_info),
            table: Table::new(simulated.unwrap_or(Llvm::NEWEST)),
            llvm: None,
            device_count: 0,
            requirements: Requirements::default(),
            regions: RegionMap::new(),
            heap: RegionMap::new(),
            history: History::default(),
            now: 0,
            exited: false,
            simulated,
            launches: FxHashMap::default(),
            devices: FxHashMap::default(),
            globals: Vec::new(),
            region_starts: FxHashMap::default(),
            origins: Vec::new(),
        }
    }

    pub fn origin(&self, slot: Slot) -> &Origin {
        self.origins[slot]
            .as_ref()
            .expect("every mapping gets an origin when it is made")
    }

    /// Every version keeps one reference to what a mapper's first component maps, whatever the program does.
    pub fn is_kept_by_runtime(&self, slot: Slot) -> bool {
        self.origin(slot).clause.map().component == Some(0) && self.table[slot].count() <= 1
    }

    pub fn device(&self, number: i64) -> Option<&Device> {
        self.devices.get(&number)
    }

    /// The devices that have been used.
    pub fn devices(&self) -> impl Iterator<Item = i64> {
        self.devices.keys().copied()
    }

    pub fn is_host_plugin(&self, number: i64) -> bool {
        self.device(number)
            .is_some_and(|device| device.kind == DeviceKind::HostPlugin)
    }

    pub fn offloads_to(&self, device: i64) -> bool {
        (0..self.device_count.into()).contains(&device)
    }

    /// The kernels that a device has begun so far.
    pub fn launches(&self, device: i64) -> u64 {
        self.launches.get(&device).copied().unwrap_or(0)
    }

    pub(super) fn set_origin(&mut self, slot: Slot, clause: Clause, associated_at: Option<u64>) {
        if self.origins.len() <= slot {
            self.origins.resize(slot + 1, None);
        }
        let launches_before = self.launches(self.table[slot].device);
        let serial = self.origins[slot]
            .as_ref()
            .map_or(0, |earlier| earlier.serial + 1);
        self.origins[slot] = Some(Origin {
            clause,
            serial,
            launches_before,
            associated_at,
        });
    }

    /// Takes in a record that is not part of a construct.
    pub(super) fn apply(&mut self, record: &Record) {
        match record {
            Record::Module(module) => self.catalog.add_module(module.clone()),
            Record::Name(name) => self.catalog.add_name(name),
            Record::Site(site) => self.catalog.add_site(site),
            Record::Runtime(runtime) => {
                self.llvm = Llvm::new(runtime.llvm);
                self.table = Table::new(self.simulated.or(self.llvm).unwrap_or(Llvm::NEWEST));
            }
            Record::Untraced(_) | Record::Dropped(_) => self.history_is_whole = false,
            Record::Requires(requires) if !requires.implied => {
                self.requirements.merge(requires.flags);
                self.table.shares_memory = self.requirements.shares_memory();
            }
            Record::Devices(devices) => self.device_count = devices.count,
            Record::Device(device) => {
                self.devices.insert(device.number.into(), *device);
                self.globals
                    .clone()
                    .iter()
                    .for_each(|global| self.map_global(device.number.into(), global));
            }
            Record::Global(global) => {
                self.devices
                    .clone()
                    .keys()
                    .for_each(|device| self.map_global(*device, global));
                self.globals.push(global.clone());
            }
            Record::Unload(unload) => {
                for global in self
                    .globals
                    .extract_if(.., |global| global.module == unload.module)
                {
                    self.devices
                        .keys()
                        .for_each(|device| self.table.remove_permanent(*device, global.begin));
                }
            }
            Record::Association(association) if association.device_address.is_some() => {
                let (site, span) = (
                    self.catalog.call_site(association.code),
                    Span::sized(association.begin, association.size),
                );
                self.add_permanent(
                    association.device.into(),
                    span,
                    site,
                    "associated memory",
                    association.device_address,
                );
            }
            Record::Association(association) => self
                .table
                .remove_permanent(association.device.into(), association.begin),
            Record::Region(region) => {
                self.regions
                    .insert(Span::sized(region.begin, region.size), region.kind);
                self.region_starts.insert(region.id, region.begin);
                self.now = self.now.max(region.at);
            }
            Record::Release(release) => {
                self.region_starts
                    .remove(&release.region)
                    .and_then(|begin| self.regions.remove(begin));
                self.now = self.now.max(release.at);
            }
            Record::Block(block) => _ = self.heap.insert(block.span, ()),
            Record::Freed(freed) => _ = self.heap.remove(freed.span.begin),
            Record::End(end) => (self.exited, self.now) = (true, self.now.max(end.at)),
            _ => {}
        }
    }

    fn map_global(&mut self, device: i64, global: &Global) {
        let name = crate::place::demangled(&global.name);
        self.add_permanent(
            device,
            Span::sized(global.begin, global.size),
            self.catalog.call_site(None),
            &name,
            None,
        );
    }

    fn add_permanent(
        &mut self,
        device: i64,
        span: Span,
        site: Rc<Site>,
        name: &str,
        associated_at: Option<u64>,
    ) {
        if let Some(slot) = self.table.add_permanent(device, span) {
            let maps = map::expand(
                &[Entry::new(span.begin, span.begin, span.len() as i64, 0)],
                |_| &[],
            );
            let list = Rc::new(Clauses {
                site,
                maps,
                items: vec![Item::named(Some(name), 0)],
            });
            self.set_origin(slot, list.get(0), associated_at);
        }
    }
}

/// A value for each mapping, which starts as the default.
#[derive(Default)]
pub struct PerMapping<T>(Vec<(u64, T)>);

impl<T: Default> PerMapping<T> {
    pub fn at(&mut self, process: &Process, slot: Slot) -> &mut T {
        if self.0.len() <= slot {
            self.0.resize_with(slot + 1, Default::default);
        }
        let (held, serial) = (&mut self.0[slot], process.origin(slot).serial);
        if held.0 != serial {
            *held = (serial, T::default());
        }
        &mut held.1
    }
}
