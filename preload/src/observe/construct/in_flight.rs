//! Drives one construct from its `begin` to its `done` record: each step has the records written
//! and the checkers told.

use super::arguments;
use super::call::{Call, Setting};
use super::list::MapList;
use super::mappers::Turn;
use super::records::Records;
use super::watch::Watch;
use crate::base::memory;
use crate::checks::kernels::{self, Checking, Plan, Running};
use crate::checks::{self, host, races};
use crate::observe::{self, crash, mappings};
use crate::process::runtime::abi::{Item, MapperFn, Substitute, add_bounds};
use crate::process::runtime::devices;
use crate::process::{device_memory, heap, images, settings};
use omplens_core::map::{Entry, Flags};
use omplens_core::requires::Requirements;
use omplens_core::trace::{Construct, Obstacle};

pub struct InFlight {
    call: Call,
    setting: Setting,
    pub list: MapList,
    records: Records,
    /// An address in the hook's own frame.
    frame: u64,
    /// `--sanitize` works on its device.
    is_checked: bool,
    /// Its list has only map bits that we know.
    is_understood: bool,
    /// The list that the runtime gets in place of the program's.
    pub substitute: Option<Substitute>,
    has_reached_kernel: bool,
    watch: Option<Watch>,
    kernel: Option<Running>,
    beside_host: Option<host::Launch>,
    threads: Option<races::Running>,
}

impl InFlight {
    /// `None` if the construct is not traced.
    pub fn begin(call: Call, setting: Setting, frame: u64) -> Option<Self> {
        settings::get().folder.as_ref()?;
        let runtime = setting.runtime;
        let checking = kernels::checking(runtime, setting.device, setting.target);
        if setting.target.offloads() {
            crash::watch();
        }
        let mut list = MapList::read(&call.list, call.kind, setting.acting, &runtime.behaviour)?;
        let records = Records::begin(&call, setting, &mut list.entries)?;
        if let Checking::Impossible(obstacle) = checking
            && call.kind == Construct::Launch
        {
            kernels::write_unchecked(obstacle);
        }

        let foreign = runtime.behaviour.strip_foreign_flags(&mut list.entries);
        let is_checked = checking == Checking::On;
        let watch = Watch::begin(checks::Construct {
            runtime,
            device: setting.device,
            target: setting.target,
            kind: call.kind,
            nowait: call.nowait,
            caller: call.caller,
            site: records.site,
            region: call.region,
            is_sampled: records.is_sampled,
            is_checked,
        });
        let mut construct = Self {
            call,
            setting,
            list,
            records,
            frame,
            is_checked,
            is_understood: foreign == Flags::NONE,
            substitute: None,
            has_reached_kernel: false,
            watch,
            kernel: None,
            beside_host: None,
            threads: None,
        };
        construct.announce(None, foreign);
        Some(construct)
    }

    /// For its own entries, or the components of the one at `listed_at`.
    fn announce(&mut self, listed_at: Option<usize>, foreign: Flags) {
        let entries = match listed_at {
            Some(index) => self.list.mappers.components(index),
            None => &self.list.entries,
        };
        if self.setting.acting.is_some() {
            let striding = self.setting.runtime.behaviour.striding;
            heap::announce_all(self.setting.device.into(), entries, striding);
        }
        if let Some(watch) = &mut self.watch {
            watch.announce(entries, foreign, self.list.maps());
        }
    }

    /// Prepares a list that makes the runtime call us back, if there is any need.
    pub fn prepare_substitute(&mut self, traced_mapper: MapperFn, marker: MapperFn) {
        let is_watched = self.watch.is_some() && !self.list.entries.is_empty();
        let is_wanted = self.records.is_sampled
            || is_watched
            || self.is_checked
            || self.records.stopwatch.wants_marker();
        // A fork may give its own entries a meaning by their place in the list.
        let may_grow = self.is_understood || self.setting.runtime.is_tested();
        let needs_marker = self.call.kind == Construct::Launch && is_wanted && may_grow;
        if self.setting.is_dry || (!needs_marker && self.list.mappers.is_empty()) {
            return;
        }
        let mut substitute = Substitute::of(&self.call.list);
        for index in self.list.mappers.positions() {
            substitute.replace_mapper(index, traced_mapper);
        }
        if needs_marker {
            let index = self.call.list.length() - self.call.reserved_slots;
            substitute.insert_marker(&self.call.list, index, marker);
        }
        self.substitute = Some(substitute);
    }

    /// In a dry run, the runtime calls none.
    pub fn mappers_left_to_us(&self) -> Vec<(Turn, Item)> {
        if !self.setting.is_dry {
            return Vec::new();
        }
        self.list.callable_mappers(&self.call.list)
    }

    pub fn checked_device(&self) -> Option<i32> {
        self.is_checked.then_some(self.setting.device)
    }

    pub fn is_reentered_by(&self, call: &Call) -> bool {
        let forwarded = match &self.substitute {
            Some(substitute) => substitute.arrays(),
            None => self.call.list.arrays(),
        };
        self.call.kind == call.kind
            && self.call.region == call.region
            && forwarded.begins.address() == call.list.arrays().begins.address()
    }

    pub fn mapper_returned(&mut self, turn: Turn) {
        let behaviour = &self.setting.runtime.behaviour;
        let acting = if turn.is_second {
            Some(Construct::Exit)
        } else {
            self.setting.acting
        };
        let pushed = self.list.mappers.take_pushed();
        memory::require_for_entries(pushed.len());
        let mut components = Vec::from_iter(pushed.iter().map(|it| it.decode(behaviour, acting)));
        add_bounds(&mut components);
        self.records.mapper(turn, &mut components, &pushed);

        let foreign = behaviour.strip_foreign_flags(&mut components);
        self.list.set_components(turn.listed_at, components);
        if !turn.is_second {
            self.announce(Some(turn.listed_at), foreign);
        }
    }

    pub fn marker_called(&mut self) {
        if std::mem::replace(&mut self.has_reached_kernel, true) {
            self.after_kernel();
        } else {
            self.before_kernel();
        }
    }

    fn before_kernel(&mut self) {
        // The runtime may have loaded the kernel's image only just now.
        if self.is_checked {
            (self.call.follow_new_objects)();
        }
        if self.records.is_sampled || self.watch.is_some() || self.is_checked {
            images::look_for_new(image_loaded);
        }
        self.observe_addresses();
        if self.records.is_sampled && !self.records.requirements.shares_memory() {
            arguments::check(&self.call, self.setting, self.list.maps());
        }
        if let Some(watch) = &mut self.watch {
            watch.before_kernel(self.list.maps());
        }
        if self.is_checked {
            let entries = arguments::with_values(&self.call, self.list.maps());
            self.beside_host =
                host::Launch::start(self.records.site, self.setting.device, &entries);
            self.kernel = Some(Running::start(Plan {
                site: self.records.site,
                device: self.setting.device,
                caller: self.call.caller,
                shares_memory: self.records.requirements.shares_memory(),
                frame: self.frame,
                entries,
                variable_touched: mappings::variable_touched,
                has_host_changed: mappings::has_host_changed,
            }));
            self.threads = Some(races::Running::start(races::Plan {
                site: self.records.site,
                counts: self.call.counts,
                // The runtime may add one of its own.
                arguments: self.call.list.length() + 1,
            }));
        } else if self.records.is_sampled && self.setting.target.is_host_plugin() {
            races::note_asked(self.records.site, self.call.counts);
        }
        self.records.stopwatch.start();
    }

    fn after_kernel(&mut self) {
        self.records.stopwatch.stop();
        self.end_kernel();
        if let Some(watch) = &mut self.watch {
            watch.after_kernel(self.list.maps());
        }
    }

    fn end_kernel(&mut self) {
        self.threads = None;
        if let Some(kernel) = self.kernel.take() {
            kernel.finish();
        }
        if let Some(launch) = self.beside_host.take() {
            launch.finish();
        }
    }

    fn observe_addresses(&mut self) {
        let Setting {
            runtime, device, ..
        } = self.setting;
        if self.records.is_observed
            && self.records.placed(self.list.maps())
            && devices::has_turned_to_zero_copy(runtime, device)
        {
            let flags = Requirements::AUTOMATIC_ZERO_COPY;
            self.records.requirements.merge(flags);
            mappings::required(runtime, flags);
        }
    }

    pub fn finish(mut self) {
        self.end_kernel();
        if self.is_checked && self.call.kind == Construct::Launch && !self.has_reached_kernel {
            kernels::write_unchecked(Obstacle::NotEntered);
        }
        if self.call.kind == Construct::Enter {
            self.observe_addresses();
        }
        let write_done = || self.records.done(&self.call);
        match self.watch {
            Some(watch) => watch.finish(self.list.maps(), write_done),
            None => write_done(),
        }
        if self.call.kind == Construct::Enter {
            reveal_addresses(&self.call, self.setting.device, &self.list.entries);
        }
    }
}

fn image_loaded(image: &'static images::Loaded) {
    if device_memory::MEMORY.lock().has_an_arena() {
        races::image_loaded(image);
        kernels::image_loaded(image);
    }
}

/// The program has learnt the device addresses of its `use_device_ptr` items.
fn reveal_addresses(call: &Call, device: i32, entries: &[Entry]) {
    for (index, entry) in entries.iter().enumerate() {
        if entry.has(Flags::RETURN_PARAM) {
            let address = call.list.base(index).unwrap_or(0);
            observe::memory::address_revealed(device, entry.object_base(), address);
        }
    }
}
