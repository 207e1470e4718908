//! Records one construct around its forwarded call.
//!
//! The runtime calls us back in two ways. Each user-defined mapper is replaced by
//! [`traced_mapper`], which learns its components. A launch that is observed gets one more entry
//! whose mapper, [`marker`], runs when everything is mapped and again before anything is unmapped.

use super::abi::{Arrays, Extended, Ident, MapperFn, RawEntry, Text};
use super::{Runtime, STATE, devices};
use crate::arch::Caller;
use crate::deep::Watch;
use crate::guard::own;
use crate::hook::Passed;
use crate::settings::{self, Observe};
use crate::trace::{self, Recorder, SiteKey};
use crate::tracker;
use omplens_core::map::{self, Entry, Flags, Map};
use omplens_core::trace::{Begin, Construct, Done, Mapper, Padding, Placed, Placement, Site};
use std::cell::{OnceCell, RefCell};
use std::mem::ManuallyDrop;

/// A site is observed this many times, and then at each doubling of its runs.
const ALWAYS_OBSERVED: u64 = 16;
/// The addresses of more entries than this would not fit a line.
const MOST_OBSERVED: usize = 1 << 16;
const DEFAULT_DEVICE: i64 = -1;

/// The arguments of any data or launch entry point.
pub struct Call {
    pub kind: Construct,
    pub nowait: bool,
    pub caller: Caller,
    pub location: Passed<Ident>,
    pub device: i64,
    /// What identifies a launch's kernel; otherwise 0.
    pub region: u64,
    pub count: i32,
    pub arrays: Arrays,
}

struct InFlight {
    call: Call,
    runtime: &'static Runtime,
    device: i32,
    site: u32,
    began: u64,
    observed: bool,
    entries: Vec<Entry>,
    /// The index and the real mapper of each entry that has one.
    mappers: Vec<(usize, MapperFn)>,
    mapper_calls: usize,
    /// What each of `mappers` pushed on entry.
    components: Vec<Vec<Entry>>,
    maps: OnceCell<Vec<Map>>,
    pushed: Vec<RawEntry>,
    marker_calls: u32,
    watch: Option<Watch>,
    /// The arrays that the runtime got in place of the program's.
    extended: Option<Extended>,
    substitutes: Vec<Option<MapperFn>>,
}

thread_local! {
    /// A stack, because the runtime may run another task while a construct waits. It has no
    /// destructor, so it still works in exit handlers.
    static IN_FLIGHT: RefCell<ManuallyDrop<Vec<InFlight>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

fn with_current<T>(work: impl FnOnce(&mut InFlight) -> T) -> Option<T> {
    IN_FLIGHT.with(|stack| stack.try_borrow_mut().ok()?.last_mut().map(work))
}

/// Calls `forward` exactly once, with the list to pass on.
pub fn record<R>(call: Call, forward: impl FnOnce(i32, Arrays) -> R) -> R {
    let (count, arrays) = (call.count, call.arrays);
    let Some((count, arrays)) = own(|| begin(call)) else {
        return forward(count, arrays);
    };
    let result = tracker::as_outer_call(tracker::RUNTIME, || forward(count, arrays));
    let finished = IN_FLIGHT.with_borrow_mut(|stack| {
        let finished = stack.pop();
        // A thread that ends must leave no buffer behind.
        stack.shrink_to_fit();
        finished
    });
    own(|| finished.map(InFlight::finish));
    result
}

fn begin(call: Call) -> Option<(i32, Arrays)> {
    // Some of the runtime's entry points call others.
    if with_current(|outer| outer.is_reentered_by(&call)) == Some(true) {
        return None;
    }
    let mut construct = InFlight::begin(call)?;
    let list = construct.list_to_forward();
    IN_FLIGHT.with_borrow_mut(|stack| {
        stack.reserve_exact(1);
        stack.push(construct);
    });
    Some(list)
}

impl InFlight {
    fn begin(call: Call) -> Option<Self> {
        let runtime = Runtime::serving(call.caller).filter(|_| settings::get().folder.is_some())?;
        let number = if call.device == DEFAULT_DEVICE {
            (runtime.default_device)().into()
        } else {
            call.device
        };
        let device = i32::try_from(number).unwrap_or(i32::MAX);
        let target = devices::device(runtime, device);

        let count = call.count.max(0) as usize;
        let entering =
            target.offloads() && matches!(call.kind, Construct::Launch | Construct::Enter);
        let (mut entries, mut mappers) = (Vec::with_capacity(count), Vec::new());
        for index in 0..count {
            let mut entry = call.arrays.entry(index)?.decode(entering);
            if let Some(mapper) = call
                .arrays
                .mappers
                .at(index)
                .flatten()
                .filter(|_| entry.is_mapped())
            {
                entry.mapper = true;
                mappers.push((index, mapper));
            }
            entries.push(entry);
        }
        let mut construct = Self {
            components: vec![Vec::new(); mappers.len()],
            call,
            runtime,
            device,
            site: 0,
            began: 0,
            observed: false,
            entries,
            mappers,
            mapper_calls: 0,
            maps: OnceCell::new(),
            pushed: Vec::new(),
            marker_calls: 0,
            watch: None,
            extended: None,
            substitutes: Vec::new(),
        };
        // Taken first, because the locks nest in this order.
        let state = STATE.lock();
        trace::with(|recorder| construct.write_begin(recorder, &state, number, entering));
        drop(state);
        let Call {
            kind,
            nowait,
            caller,
            ..
        } = construct.call;
        construct.watch = Watch::begin(runtime, device, target, kind, nowait, caller);
        construct
            .watch
            .iter_mut()
            .for_each(|watch| watch.announce(&construct.entries));
        Some(construct)
    }

    fn write_begin(
        &mut self,
        recorder: &mut Recorder,
        state: &super::State,
        device: i64,
        entering: bool,
    ) {
        let Call {
            kind,
            nowait,
            caller,
            location,
            region,
            arrays,
            ..
        } = self.call;
        let key = SiteKey {
            kind,
            caller: caller.address(),
            location: location.address(),
            region,
        };
        let (site, runs) = recorder.site(key, |id, code| {
            let location = location.get().and_then(|ident| ident.source.text());
            Site {
                id,
                kind,
                code,
                location,
                kernel: state.kernels.get(&region).cloned(),
                nowait,
            }
        });
        for (index, entry) in self.entries.iter_mut().enumerate() {
            entry.name = arrays.names.at(index).and_then(|name| recorder.name(name));
        }
        let due = match settings::get().observe {
            Observe::Off => false,
            Observe::Sampled => runs <= ALWAYS_OBSERVED || runs.is_power_of_two(),
            Observe::All => true,
        };
        (self.site, self.observed) = (
            site,
            due && entering && self.entries.iter().any(Entry::is_mapped),
        );
        let (list, is_new) = recorder.list(site, &self.entries);
        self.began = recorder.now();
        recorder.write(Begin {
            thread: trace::thread(),
            at: self.began,
            site,
            device,
            list,
        });
        if is_new && entering && !self.observed {
            self.write_computed_padding(
                recorder,
                &self.entries,
                state.requirements.shares_memory(),
            );
        }
    }

    fn list_to_forward(&mut self) -> (i32, Arrays) {
        let (count, mut arrays) = (self.entries.len(), self.call.arrays);
        let marked = self.call.kind == Construct::Launch
            && (self.observed || (self.watch.is_some() && count > 0));
        if !marked && self.mappers.is_empty() {
            return (self.call.count, arrays);
        }
        self.substitutes = (0..count)
            .map(|index| arrays.mappers.at(index).flatten())
            .collect();
        self.mappers
            .iter()
            .for_each(|(index, _)| self.substitutes[*index] = Some(traced_mapper));
        if marked {
            self.substitutes.push(Some(marker));
            arrays = self.extended.insert(Extended::new(&arrays, count)).arrays();
        }
        (
            self.substitutes.len() as i32,
            Arrays {
                mappers: Passed::replacement(&self.substitutes),
                ..arrays
            },
        )
    }

    fn is_reentered_by(&self, call: &Call) -> bool {
        let forwarded = self
            .extended
            .as_ref()
            .map_or(self.call.arrays, Extended::arrays);
        (self.call.kind, self.call.region) == (call.kind, call.region)
            && forwarded.begins.address() == call.arrays.begins.address()
    }

    /// Which of `mappers` the runtime is calling, and whether it is leaving the region. It walks
    /// the list forwards on entry and backwards on exit.
    fn next_mapper(&mut self, begin: u64) -> (usize, MapperFn, bool) {
        let (count, turn) = (self.mappers.len(), self.mapper_calls);
        self.mapper_calls += 1;
        let leaving = self.call.kind == Construct::Exit || turn >= count;
        let expected = if leaving {
            count - 1 - turn % count
        } else {
            turn
        };
        let fits = |position: &usize| self.entries[self.mappers[*position].0].begin == begin;
        let position = [expected]
            .into_iter()
            .chain(0..count)
            .find(fits)
            .unwrap_or(expected);
        (position, self.mappers[position].1, leaving)
    }

    fn mapper_returned(&mut self, position: usize, leaving: bool) {
        let (entering, second_call) = (
            !leaving && self.call.kind != Construct::Update,
            leaving && self.call.kind == Construct::Launch,
        );
        let pushed = std::mem::take(&mut self.pushed);
        let mut components: Vec<Entry> = pushed.iter().map(|raw| raw.decode(entering)).collect();
        let shares_memory = super::shares_memory();
        trace::with(|recorder| {
            components
                .iter_mut()
                .zip(&pushed)
                .for_each(|(entry, raw)| entry.name = recorder.name(raw.name));
            let ((list, is_new), entry) = (
                recorder.list(self.site, &components),
                self.mappers[position].0 as u32,
            );
            recorder.write(Mapper {
                thread: trace::thread(),
                entry,
                list,
                exit: second_call,
            });
            if is_new && entering && !self.observed {
                self.write_computed_padding(recorder, &components, shares_memory);
            }
        });
        if !second_call {
            self.watch
                .iter_mut()
                .for_each(|watch| watch.announce(&components));
            self.components[position] = components;
        }
    }

    /// For use once every mapper has been called.
    fn maps(&self) -> &[Map] {
        let position = |index| {
            self.mappers
                .iter()
                .position(|(listed_at, _)| *listed_at == index)
        };
        let components =
            |index| position(index).map_or(&[][..], |position| &self.components[position]);
        self.maps
            .get_or_init(|| map::expand(&self.entries, components))
    }

    /// Looks up where everything lies, now that all of it is mapped.
    fn observe(&self) {
        let maps = self.maps();
        let look_up = |map: &Map| {
            self.runtime
                .device_address(self.device, map.entry.begin)
                .filter(|_| map.entry.is_mapped())
        };
        let addresses: Vec<u64> = maps
            .iter()
            .take(MOST_OBSERVED)
            .map(|map| look_up(map).unwrap_or(0))
            .collect();
        trace::with(|recorder| {
            for (map, address) in maps
                .iter()
                .zip(&addresses)
                .filter(|(map, address)| map.combined && **address != 0)
            {
                recorder.write(self.padding(&map.entry, Some(*address)));
            }
            recorder.write(Placed {
                thread: trace::thread(),
                addresses,
            });
        });
    }

    fn marker_called(&mut self) {
        self.marker_calls += 1;
        let is_before_kernel = self.marker_calls == 1;
        if is_before_kernel && self.observed {
            self.observe();
        }
        if let Some(mut watch) = self.watch.take() {
            if is_before_kernel {
                watch.before_kernel(self.maps())
            } else {
                watch.after_kernel(self.maps())
            }
            self.watch = Some(watch);
        }
    }

    fn write_computed_padding(&self, recorder: &mut Recorder, list: &[Entry], shares_memory: bool) {
        for (index, entry) in list.iter().enumerate() {
            if map::is_combined(list, index)
                && entry.is_mapped()
                && (!shares_memory || entry.has(Flags::CLOSE))
            {
                recorder.write(self.padding(entry, None));
            }
        }
    }

    fn padding(&self, entry: &Entry, device_address: Option<u64>) -> Padding {
        let (base, begin, rule) = (entry.base(), entry.begin, self.runtime.llvm.padding_rule());
        let placement = if device_address.is_some() {
            Placement::Observed
        } else {
            Placement::Computed
        };
        let padding = rule.padding(base, begin);
        Padding {
            site: self.site,
            base,
            begin,
            size: entry.size,
            rule,
            padding,
            device_address,
            placement,
        }
    }

    fn finish(mut self) {
        if let Some(watch) = self.watch.take() {
            watch.finish(self.maps());
        }
        if self.call.kind == Construct::Enter {
            // The runtime has replaced the bases of `use_device_ptr` items.
            for (index, entry) in self
                .entries
                .iter()
                .enumerate()
                .filter(|(_, entry)| entry.has(Flags::RETURN_PARAM))
            {
                devices::reveal(
                    self.device,
                    entry.object_base(),
                    self.call.arrays.bases.at(index).unwrap_or(0),
                );
            }
            if self.observed {
                self.observe();
            }
        }
        trace::with(|recorder| {
            recorder.write(Done {
                thread: trace::thread(),
                took: recorder.now().saturating_sub(self.began),
            });
        });
    }
}

extern "C-unwind" fn traced_mapper(
    handle: u64,
    base: u64,
    begin: u64,
    size: i64,
    map_type: u64,
    name: Text,
) {
    // Outside `own`: the program's mapper must run even after a fault of ours.
    let Some((position, real, leaving)) = with_current(|construct| construct.next_mapper(begin))
    else {
        return;
    };
    real(handle, base, begin, size, map_type, name);
    own(|| with_current(|construct| construct.mapper_returned(position, leaving)));
}

pub fn component_pushed(component: RawEntry) {
    own(|| with_current(|construct| construct.pushed.push(component)));
}

extern "C-unwind" fn marker(_: u64, _: u64, _: u64, _: i64, _: u64, _: Text) {
    own(|| with_current(InFlight::marker_called));
}
