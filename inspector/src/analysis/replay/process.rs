//! The state of one traced process, as its records unfold.

use super::catalog::Catalog;
use super::clause::{Clause, Site};
use super::counts::RecentCounts;
use super::host::Earlier;
use super::known::Known;
use super::ledger::{Ledger, Venue};
use super::mapping::{Mapping, is_pointer};
use super::origin::Origin;
use crate::input::names::demangled;
use omplens_core::lineage::Lineage;
use omplens_core::llvm::{Behaviour, Llvm};
use omplens_core::model::{self, Action, Model, PerMapping};
use omplens_core::padding::{GPU_BLOCK_ALIGNMENT, HOST_BLOCK_ALIGNMENT};
use omplens_core::regions::RegionMap;
use omplens_core::requires::Requirements;
use omplens_core::span::Span;
use omplens_core::trace::{
    self, Association, Begin, Code, Device, DeviceKind, Devices, Header, Record, RegionKind,
};
use rustc_hash::FxHashMap;
use std::cell::Cell;

use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct SpecialMemory {
    pub kind: RegionKind,
    /// The host-plugin device whose own memory it is.
    pub device: Option<i32>,
}

pub struct Process<'a> {
    pub header: Header,
    pub catalog: Catalog<'a>,
    pub model: Model,
    /// The runtime that the program ran on; `model` may stand for another.
    pub lineage: Option<Lineage>,
    /// Known from the first construct or query on.
    pub census: Option<Devices>,
    pub regions: RegionMap<SpecialMemory>,
    /// The heap blocks that constructs have used, in deep mode.
    pub heap: RegionMap<()>,
    pub recent_counts: RecentCounts,
    pub ledger: Ledger,
    /// The latest time in the trace.
    pub now: u64,
    pub exited: bool,

    pub(super) earlier: Earlier,
    /// At the end of the trace.
    pub(super) threads_in_flight: Vec<u32>,
    /// The permanent mappings that have come or gone, and that no analysis has seen yet.
    pub(super) news: Vec<(Action, Rc<Mapping>)>,

    /// The call that last allocated each block of a checked device, by its address.
    allocations: FxHashMap<u64, Option<Code>>,
    simulated: Option<Llvm>,
    mappings: PerMapping<Rc<Mapping>>,
    launches: FxHashMap<i64, u64>,
    devices: FxHashMap<i64, Device>,
    /// By host address.
    global_names: FxHashMap<u64, String>,
    /// By the region's id.
    region_starts: FxHashMap<u64, u64>,
}

impl<'a> Process<'a> {
    pub(super) fn new(header: Header, catalog: Catalog<'a>, simulated: Option<Llvm>) -> Self {
        Self {
            ledger: Ledger::new(&header),
            header,
            catalog,
            model: Model::new(simulated.unwrap_or(Llvm::NEWEST).behaviour()),
            lineage: None,
            census: None,
            regions: RegionMap::new(),
            heap: RegionMap::new(),
            recent_counts: RecentCounts::default(),

            now: 0,
            exited: false,

            earlier: Earlier::default(),
            threads_in_flight: Vec::new(),
            news: Vec::new(),

            allocations: FxHashMap::default(),
            simulated,
            mappings: PerMapping::default(),
            launches: FxHashMap::default(),
            devices: FxHashMap::default(),
            global_names: FxHashMap::default(),
            region_starts: FxHashMap::default(),
        }
    }

    pub fn behaviour(&self) -> &Behaviour {
        self.model.behaviour()
    }

    pub fn live(&self) -> impl Iterator<Item = &Rc<Mapping>> {
        self.model.live().map(|facts| self.mapping(facts))
    }

    pub fn overlapping(&self, device: i64, span: Span) -> impl Iterator<Item = &Rc<Mapping>> {
        self.model
            .overlapping(device, span)
            .map(|facts| self.mapping(facts))
    }

    pub fn overlapping_on_any_device(&self, span: Span) -> impl Iterator<Item = &Rc<Mapping>> {
        self.model
            .devices()
            .iter()
            .flat_map(move |device| self.overlapping(*device, span))
    }

    /// The mapping that a pointer's value finds.
    pub fn find(&self, device: i64, address: u64) -> Option<&Rc<Mapping>> {
        Some(self.mapping(self.model.find(device, address)?))
    }

    /// Up to LLVM 22, the runtime keeps one reference to what a mapper's first component maps,
    /// whatever the program does.
    pub fn is_kept_by_runtime(&self, mapping: &Mapping) -> bool {
        self.behaviour().spares(mapping.origin.pattern().map()) && self.model.count(mapping.id) <= 1
    }

    pub fn device(&self, number: i64) -> Option<&Device> {
        self.devices.get(&number)
    }

    pub fn is_host_plugin(&self, number: i64) -> bool {
        self.device(number)
            .is_some_and(|device| device.kind == DeviceKind::HostPlugin)
    }

    /// Whether it is neither the host plugin's nor CUDA's.
    pub fn is_foreign(&self, number: i64) -> bool {
        self.device(number)
            .is_some_and(|device| device.kind == DeviceKind::Other)
    }

    /// What a device's allocator guarantees of a block's start. Where accesses are checked, omplens
    /// places the blocks, as a GPU would.
    pub fn block_alignment(&self, device: i64) -> u64 {
        if self.is_host_plugin(device) && self.ledger.accesses_on(device) != Known::Seen {
            HOST_BLOCK_ALIGNMENT
        } else {
            GPU_BLOCK_ALIGNMENT
        }
    }

    /// The call of `omp_target_alloc` that made a block, even if it has been freed since.
    pub fn allocation(&self, begin: u64) -> Option<Rc<Site>> {
        Some(self.catalog.call_site(*self.allocations.get(&begin)?))
    }

    pub fn was_in_flight(&self, thread: u32) -> bool {
        self.threads_in_flight.contains(&thread)
    }

    /// This is also the host's number.
    pub fn device_count(&self) -> i32 {
        self.census.map_or(0, |census| census.count)
    }

    /// Whether the runtime ran everything on the host, and directives are played as a discrete GPU
    /// would play them.
    pub fn is_dry(&self) -> bool {
        self.census.is_some_and(Devices::is_dry)
    }

    pub fn is_untested(&self) -> bool {
        self.lineage.is_some_and(|it| !it.is_release)
    }

    /// In a dry run, whether it would.
    pub fn offloads_to(&self, device: i64) -> bool {
        match self.census {
            Some(census) if census.is_dry() => census.is_imagined(device),
            _ => (0..self.device_count().into()).contains(&device),
        }
    }

    /// The kernels that a device has begun so far.
    pub fn launches(&self, device: i64) -> u64 {
        self.launches.get(&device).copied().unwrap_or(0)
    }

    pub(super) fn venue_of(&self, launch: &Begin) -> Venue {
        if self.offloads_to(launch.device) {
            Venue::Device
        } else if self.is_dry() || launch.device != i64::from(self.device_count()) {
            Venue::NoDevice
        } else if launch.defaults_to_host {
            Venue::HostByDefault
        } else {
            Venue::HostOnRequest
        }
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.simulated.is_some()
    }

    pub(super) fn count_launch(&mut self, device: i64) {
        *self.launches.entry(device).or_default() += 1;
    }

    pub(super) fn mapping(&self, facts: &model::Mapping) -> &Rc<Mapping> {
        self.mappings
            .get(facts.id)
            .expect("every mapping is adopted when the model makes it")
    }

    /// Remembers how a mapping that the model has just made came to be.
    pub(super) fn adopt(
        &mut self,
        facts: model::Mapping,
        clause: &Clause,
        origin: Origin,
    ) -> Rc<Mapping> {
        let mapping = Rc::new(Mapping {
            facts,
            origin,
            is_pointer: is_pointer(clause, facts.span),
            launches_before: self.launches(facts.device),
            creation_time: Cell::new(None),
            has_first_copy: Cell::new(false),
            observed_origin: Cell::new(None),
            has_blind_spot: Cell::new(false),
        });
        if facts.is_permanent() {
            self.ledger.note_permanent(&mapping);
            self.news.push((Action::Created, mapping.clone()));
        }
        self.mappings.insert(facts.id, mapping).clone()
    }

    pub(super) fn forget(&mut self, facts: &model::Mapping) {
        if let Some(mapping) = self.mappings.remove(facts.id)
            && facts.is_permanent()
        {
            self.news.push((Action::Removed, mapping));
        }
    }

    pub(super) fn use_device(&mut self, device: i64) {
        for global in self.model.use_device(device) {
            self.adopt_global(global);
        }
    }

    /// Takes in a record that is not part of a construct.
    pub(super) fn apply(&mut self, record: &Record) {
        self.ledger.note_record(record);
        match record {
            Record::Module(module) => self.catalog.add_module(module.clone()),
            Record::Name(name) => self.catalog.add_name(name),
            Record::Site(site) => self.catalog.add_site(site),
            Record::Runtime(runtime) => self.set_runtime(runtime),

            Record::ZeroCopy(_) => self.turn_to_zero_copy(),

            Record::Requires(requires) if requires.flags == Requirements::AUTOMATIC_ZERO_COPY => {
                self.turn_to_zero_copy()
            }
            Record::Requires(requires) if !requires.implied => self.model.require(requires.flags),
            Record::Devices(devices) => self.census = Some(*devices),
            Record::Device(device) => {
                self.devices.insert(device.number.into(), *device);
            }

            Record::Global(global) => self.add_global(global),
            Record::Unload(unload) => {
                for global in self.model.unload(unload.module) {
                    self.forget(&global);
                }
            }
            Record::Association(association) => self.associate(association),
            Record::Region(region) => {
                let memory = SpecialMemory {
                    kind: region.kind,
                    device: region.device,
                };
                self.regions
                    .insert(Span::sized(region.begin, region.size), memory);
                if let Some(device) = region.device
                    && self.ledger.accesses_on(device.into()) == Known::Seen
                {
                    self.allocations
                        .insert(region.begin, region.stack.first().copied());
                }
                self.region_starts.insert(region.id, region.begin);
                self.now = self.now.max(region.at);
            }
            Record::Release(release) => {
                if let Some(begin) = self.region_starts.remove(&release.region) {
                    self.regions.remove(begin);
                }
                self.now = self.now.max(release.at);
            }
            Record::Block(block) => {
                self.heap.insert(block.span, ());
            }
            Record::Freed(freed) => {
                self.heap.remove(freed.span.begin);
                self.earlier.forget(freed.span);
            }
            Record::Memcpy(copy) if !self.offloads_to(copy.to_device.into()) => {
                self.earlier
                    .fetches
                    .remove_overlapping(Span::sized(copy.to, copy.size));
            }
            Record::HostUnchecked(unchecked) => {
                let place = self.catalog.frames(unchecked.code.as_slice()).last();
                self.ledger
                    .note_unchecked_code(unchecked.cause, place.unwrap_or_default());
            }
            Record::End(end) => {
                self.exited = true;
                self.now = self.now.max(end.at);
            }
            _ => {}
        }
    }

    fn set_runtime(&mut self, runtime: &trace::Runtime) {
        let lineage = runtime.lineage().unwrap_or(Lineage {
            llvm: Llvm::NEWEST,
            vendor: runtime.vendor,
            is_release: false,
        });
        if !lineage.is_release {
            self.ledger.notice(format!(
                "omplens was never tested on {} ({}): it is judged by that version's rules, \
                 except where an observed address says otherwise, and nothing was written to its \
                 devices",
                runtime.soname,
                lineage.description()
            ));
        }
        self.lineage = Some(lineage);
        self.model = Model::new(self.simulated.map_or(lineage.behaviour(), Llvm::behaviour));
        self.mappings = PerMapping::default();
    }

    fn turn_to_zero_copy(&mut self) {
        self.model.require(Requirements::AUTOMATIC_ZERO_COPY);
        self.ledger.notice(
            "the runtime chose automatic zero-copy, so maps allocated and copied nothing, and \
             could show no fault; with OMP_TARGET_OFFLOAD=disabled they are judged for a discrete \
             GPU"
            .into(),
        );
    }

    fn add_global(&mut self, global: &trace::Global) {
        self.global_names
            .insert(global.begin, demangled(&global.name));
        let global = model::Global {
            module: global.module,
            span: Span::sized(global.begin, global.size),
        };
        for mapping in self.model.add_global(global) {
            self.adopt_global(mapping);
        }
    }

    fn adopt_global(&mut self, facts: model::Mapping) {
        let name = &self.global_names[&facts.span.begin];
        let site = self.catalog.call_site(None);
        let clause = self.catalog.stand_in_clause(site, facts.span, name);
        self.adopt(facts, &clause, Origin::whole(clause.clone()));
    }

    fn associate(&mut self, association: &Association) {
        let device = association.device.into();
        let Some(device_address) = association.device_address else {
            if let Some(removed) = self.model.disassociate(device, association.begin) {
                self.forget(&removed);
            }
            return;
        };
        self.use_device(device);
        let span = Span::sized(association.begin, association.size);
        if let Some(facts) = self.model.associate(device, span, device_address) {
            let site = self.catalog.call_site(association.code);
            let clause = self
                .catalog
                .stand_in_clause(site, span, "associated memory");
            self.adopt(facts, &clause, Origin::whole(clause.clone()));
        }
    }
}
