//! A construct between its `begin` and its `done` record.

use super::mappers::{Mappers, Turn};
use super::stopwatch::{self, Stopwatch};
use super::{Call, Replacement, arguments, placement};
use crate::deep::{self, Watch};
use crate::openmp::abi::{Item, MapperFn, Substitute, add_bounds};
use crate::openmp::{Device, Runtime, STATE, devices};
use crate::sanitize::{self, Checking, Plan, Running};
use crate::{crash, images, linker, memory, settings, sys, trace};
use omplens_core::map::{self, Entry, Flags, Map};
use omplens_core::requires::Requirements;
use omplens_core::trace::{Begin, Construct, Done, Mapper, Obstacle, Placed, ReadOnly, Site};
use std::cell::OnceCell;

const DEFAULT_DEVICE: i64 = -1;

pub struct InFlight {
    call: Call,
    runtime: &'static Runtime,
    device: i32,
    /// What the runtime will do with the list, or would in a dry run: nothing, if the device is the
    /// host.
    acting: Option<Construct>,
    is_dry: bool,
    site: u32,
    began: u64,
    frame: u64,
    /// It is one of the runs of its site that get a closer look.
    is_sampled: bool,
    is_observed: bool,
    /// `--sanitize` works on its device.
    is_checked: bool,
    /// Its list has only map bits that we know.
    is_understood: bool,
    requirements: Requirements,
    entries: Vec<Entry>,
    pub mappers: Mappers,
    /// The entries with their mappers' components, as far as those are known.
    maps: OnceCell<Vec<Map>>,
    substitute: Option<Substitute>,
    has_reached_kernel: bool,
    stopwatch: Stopwatch,
    watch: Option<Watch>,
    kernel: Option<Running>,
}

impl InFlight {
    /// `None` if the construct is not traced. `frame` is an address in the hook's own frame.
    pub fn begin(call: Call, frame: u64) -> Option<Self> {
        let runtime = Runtime::offloading(call.caller)?;
        settings::get().folder.as_ref()?;
        let number = match call.device {
            DEFAULT_DEVICE => runtime.default_device().into(),
            number => number,
        };
        let device = i32::try_from(number).unwrap_or(i32::MAX);
        let is_dry = devices::is_imagined(runtime, device);
        let target = if is_dry {
            Device::Host
        } else {
            devices::prepare(runtime, device)
        };
        let checking = sanitize::checking(runtime, device, target);
        if target.offloads() {
            crash::watch();
        }
        let mut construct = Self {
            runtime,
            device,
            acting: (target.offloads() || is_dry).then_some(call.kind),
            is_dry,
            site: 0,
            began: 0,
            frame,
            is_sampled: false,
            is_observed: false,
            is_checked: checking == Checking::On,
            is_understood: true,
            requirements: Requirements::UNSTATED,
            entries: Vec::new(),
            mappers: Mappers::new(call.kind),
            maps: OnceCell::new(),
            substitute: None,
            has_reached_kernel: false,
            stopwatch: Stopwatch::on(target),
            watch: None,
            kernel: None,
            call,
        };
        if !construct.read_list() {
            return None;
        }
        construct.write_begin(number);
        if let Checking::Impossible(obstacle) = checking
            && construct.call.kind == Construct::Launch
        {
            sanitize::write_unchecked(obstacle);
        }

        let foreign = runtime
            .behaviour
            .strip_foreign_flags(&mut construct.entries);
        construct.is_understood = foreign == Flags::NONE;
        let mut watch = Watch::begin(deep::Construct {
            runtime,
            device,
            target,
            kind: construct.call.kind,
            nowait: construct.call.nowait,
            caller: construct.call.caller,
            site: construct.site,
            region: construct.call.region,
            is_sampled: construct.is_sampled,
            is_checked: construct.is_checked,
        });
        if let Some(watch) = &mut watch {
            watch.announce(&construct.entries, foreign, construct.maps());
        }
        construct.watch = watch;
        if is_dry {
            deep::heap::announce_all(
                device.into(),
                &construct.entries,
                runtime.behaviour.striding,
            );
        }
        Some(construct)
    }

    /// False if one of its arrays is missing.
    fn read_list(&mut self) -> bool {
        let list = &self.call.list;
        memory::require_for_entries(list.length());
        self.entries.reserve_exact(list.length());
        for index in 0..list.length() {
            let Some(item) = list.item(index) else {
                return false;
            };
            let mut entry = item.decode(&self.runtime.behaviour, self.acting);
            if let Some(function) = list.mapper(index)
                && entry.is_mapped()
            {
                entry.mapper = true;
                self.mappers.add(index, entry.begin, function);
            }
            self.entries.push(entry);
        }
        if self.acting.is_some() {
            add_bounds(&mut self.entries);
        }
        true
    }

    fn enters(&self) -> bool {
        self.acting.is_some_and(Construct::enters)
    }

    fn write_begin(&mut self, device: i64) {
        let may_be_host = self.is_dry && devices::may_be_host(self.runtime, self.call.device);
        // Taken first, because the locks nest in this order.
        let state = STATE.lock();
        self.requirements = state.requirements;
        trace::with(|recorder| {
            let call = &self.call;
            let site = recorder.site(call.site_key(), |id, code| Site {
                id,
                kind: call.kind,
                code,
                location: call.location.get().and_then(|ident| ident.source.text()),
                kernel: state.kernels.get(&call.region).cloned(),
                nowait: call.nowait,
            });
            for (index, entry) in self.entries.iter_mut().enumerate() {
                entry.name = recorder.name(call.list.name(index));
            }
            self.site = site.id;
            self.stopwatch.was_slow = site.is_slow;
            self.is_sampled = placement::is_due(site.runs) && self.enters() && !self.is_dry;
            self.is_observed = self.is_sampled && self.entries.iter().any(Entry::is_mapped);

            let list = recorder.list(site.id, &self.entries);
            self.began = recorder.now();
            recorder.write(Begin {
                thread: trace::thread(),
                at: self.began,
                site: site.id,
                device,
                list: list.id,
                may_be_host,
                defaults_to_host: call.device == DEFAULT_DEVICE && self.acting.is_none(),
            });
            if placement::is_due(site.runs) && self.acting.is_some() {
                self.write_read_only(recorder);
            }
            if list.is_new {
                self.write_padding(recorder, &self.entries);
            }
        });
    }

    /// If a copy into one of these kills the process, a handler of its own may hide the address.
    fn write_read_only(&self, recorder: &mut trace::Recorder) {
        for (index, entry) in self.entries.iter().enumerate() {
            let is_fetched = entry.names_a_range() && entry.has(Flags::FROM) && entry.size > 0;
            if is_fetched && linker::is_read_only(entry.begin) {
                recorder.write(ReadOnly {
                    thread: trace::thread(),
                    entry: index as u32,
                });
            }
        }
    }

    fn write_padding(&self, recorder: &mut trace::Recorder, list: &[Entry]) {
        if self.enters() && !self.is_observed {
            placement::compute(recorder, self.runtime, self.site, list, self.requirements);
        }
    }

    /// Prepares a list that makes the runtime call us back, if there is any need.
    pub fn substitute(&mut self, traced_mapper: MapperFn, marker: MapperFn) {
        let is_watched = self.watch.is_some() && !self.entries.is_empty();
        // A fork may give its own entries a meaning by their place in the list.
        let may_grow = self.is_understood || self.runtime.is_tested();
        let needs_marker = self.call.kind == Construct::Launch
            && (self.is_sampled || is_watched || self.is_checked || self.stopwatch.wants_marker())
            && may_grow;
        if self.is_dry || (!needs_marker && self.mappers.is_empty()) {
            return;
        }
        let mut substitute = Substitute::of(&self.call.list);
        for index in self.mappers.positions() {
            substitute.replace_mapper(index, traced_mapper);
        }
        if needs_marker {
            let index = self.call.list.length() - self.call.reserved_slots;
            substitute.insert_marker(&self.call.list, index, marker);
        }
        self.substitute = Some(substitute);
    }

    /// In a dry run, the mappers with their items. One whose item cannot be read would crash a
    /// program that otherwise goes on.
    pub fn mappers_left_to_us(&self) -> Vec<(Turn, Item)> {
        let mut due = Vec::new();
        if !self.is_dry {
            return due;
        }
        for turn in self.mappers.first_turns() {
            let entry = &self.entries[turn.listed_at];
            if entry.size >= 0 && sys::has_readable_ends(entry.span()) {
                due.extend(self.call.list.item(turn.listed_at).map(|item| (turn, item)));
            }
        }
        due
    }

    pub fn checked_device(&self) -> Option<i32> {
        self.is_checked.then_some(self.device)
    }

    pub fn replacement(&self) -> Option<Replacement> {
        let substitute = self.substitute.as_ref()?;
        Some(Replacement {
            count: substitute.count(),
            arrays: substitute.arrays(),
        })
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
        let behaviour = &self.runtime.behaviour;
        let acting = if turn.is_second {
            Some(Construct::Exit)
        } else {
            self.acting
        };
        let pushed = self.mappers.take_pushed();
        memory::require_for_entries(pushed.len());
        let decode = |item: &Item| item.decode(behaviour, acting);
        let mut components: Vec<Entry> = pushed.iter().map(decode).collect();
        add_bounds(&mut components);
        trace::with(|recorder| {
            for (entry, item) in components.iter_mut().zip(&pushed) {
                entry.name = recorder.name(item.name);
            }
            let list = recorder.list(self.site, &components);
            recorder.write(Mapper {
                thread: trace::thread(),
                entry: turn.listed_at as u32,
                list: list.id,
                exit: turn.is_second,
            });
            if list.is_new && !turn.is_second {
                self.write_padding(recorder, &components);
            }
        });

        let foreign = behaviour.strip_foreign_flags(&mut components);
        if self.is_dry {
            deep::heap::announce_all(self.device.into(), &components, behaviour.striding);
        }
        self.mappers.set_components(turn.listed_at, components);
        self.maps.take();
        if !turn.is_second {
            self.with_watch(|watch, construct| {
                let components = construct.mappers.components(turn.listed_at);
                watch.announce(components, foreign, construct.maps());
            });
        }
    }

    fn maps(&self) -> &[Map] {
        self.maps.get_or_init(|| {
            memory::require_for_entries(self.entries.len() + self.mappers.component_count());
            map::expand(&self.entries, |index| self.mappers.components(index))
        })
    }

    fn with_watch(&mut self, work: impl FnOnce(&mut Watch, &Self)) {
        if let Some(mut watch) = self.watch.take() {
            work(&mut watch, self);
            self.watch = Some(watch);
        }
    }

    pub fn marker_called(&mut self) {
        if self.has_reached_kernel {
            self.stopwatch.stop();
            self.end_kernel();
            self.with_watch(|watch, construct| watch.after_kernel(construct.maps()));
            return;
        }
        self.has_reached_kernel = true;
        if self.is_sampled || self.watch.is_some() || self.is_checked {
            images::look_for_new();
        }
        self.observe();
        if self.is_sampled {
            self.check_arguments();
        }
        self.with_watch(|watch, construct| watch.before_kernel(construct.maps()));
        if self.is_checked {
            self.kernel = Some(Running::start(self.plan()));
        }
        self.stopwatch.start();
    }

    fn end_kernel(&mut self) {
        if let Some(kernel) = self.kernel.take() {
            kernel.finish();
        }
    }

    fn plan(&self) -> Plan {
        let mut entries = Vec::new();
        for map in self.maps() {
            let mut entry = map.entry.clone();
            if arguments::may_be_address(&entry) {
                entry.begin = self.call.list.base(map.listed_at).unwrap_or(0);
            }
            entries.push(entry);
        }
        Plan {
            site: self.site,
            device: self.device,
            caller: self.call.caller,
            shares_memory: self.requirements.shares_memory(),
            frame: self.frame,
            entries,
        }
    }

    fn check_arguments(&self) {
        for (index, map) in self.maps().iter().enumerate() {
            if arguments::may_be_address(&map.entry)
                && !self.requirements.shares_memory()
                && let Some(value) = self.call.list.base(map.listed_at)
            {
                arguments::check(self.runtime, self.call.caller, self.device, index, value);
            }
        }
    }

    fn observe(&mut self) {
        if !self.is_observed {
            return;
        }
        let addresses = placement::observe(self.runtime, self.device, self.site, self.maps());
        if !self.requirements.shares_memory() && placement::lacks_a_copy(self.maps(), &addresses) {
            devices::suspect_zero_copy(self.runtime, self.device);
            self.requirements = STATE.lock().requirements;
        }
        let thread = trace::thread();
        trace::write(Placed { thread, addresses });
    }

    pub fn finish(mut self) {
        self.end_kernel();
        if self.is_checked && self.call.kind == Construct::Launch && !self.has_reached_kernel {
            sanitize::write_unchecked(Obstacle::NotEntered);
        }
        if self.call.kind == Construct::Enter {
            self.observe();
        }
        match self.watch.take() {
            Some(watch) => watch.finish(self.maps(), || self.write_done()),
            None => self.write_done(),
        }
        if self.call.kind == Construct::Enter {
            self.reveal_addresses();
        }
    }

    fn write_done(&self) {
        trace::with(|recorder| {
            let took = recorder.now().saturating_sub(self.began);
            recorder.write(Done {
                thread: trace::thread(),
                took,
                kernel: self.stopwatch.kernel,
            });
            if stopwatch::is_slow(took) != self.stopwatch.was_slow {
                recorder.set_slow(self.call.site_key(), !self.stopwatch.was_slow);
            }
        });
    }

    /// The program has learnt the device addresses of its `use_device_ptr` items.
    fn reveal_addresses(&self) {
        for (index, entry) in self.entries.iter().enumerate() {
            if entry.has(Flags::RETURN_PARAM) {
                let address = self.call.list.base(index).unwrap_or(0);
                devices::reveal(self.device, entry.object_base(), address);
            }
        }
    }
}
