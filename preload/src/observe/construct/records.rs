//! Writes what every mode records of a construct: its beginning, its mappers' components, where its
//! items lie, and its end.

use super::call::{Call, Setting};
use super::mappers::Turn;
use super::placement;
use super::stopwatch::{self, Stopwatch};
use crate::base::linker;
use crate::process::runtime::abi::Item;
use crate::process::runtime::{STATE, devices};
use crate::process::trace::{self, Recorder};
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::requires::Requirements;
use omplens_core::trace::{Begin, Done, Mapper, Placed, ReadOnly, Site};

pub struct Records {
    setting: Setting,
    /// The id of its `site` record.
    pub site: u32,
    began: u64,
    /// It is one of the runs of its site that get a closer look.
    pub is_sampled: bool,
    /// Its device addresses are looked up.
    pub is_observed: bool,
    pub requirements: Requirements,
    pub stopwatch: Stopwatch,
}

impl Records {
    /// It also gives the entries their names' ids.
    pub fn begin(call: &Call, setting: Setting, entries: &mut [Entry]) -> Option<Self> {
        let may_be_host = setting.is_dry && devices::may_be_host(setting.runtime, call.device);
        // Taken first, because the locks nest in this order.
        let state = STATE.lock();
        trace::with(|recorder| {
            let site = recorder.site(call.site_key(), |id, code| Site {
                id,
                kind: call.kind,
                code,
                location: call.location.get().and_then(|ident| ident.source.text()),
                kernel: state.kernels.get(&call.region).cloned(),
                nowait: call.nowait,
            });
            for (index, entry) in entries.iter_mut().enumerate() {
                entry.name = recorder.name(call.list.name(index));
            }
            let list = recorder.list(site.id, entries);
            let is_due = placement::is_due(site.runs);
            let is_sampled = is_due && setting.enters() && !setting.is_dry;
            let records = Self {
                setting,
                site: site.id,
                began: recorder.now(),
                is_sampled,
                is_observed: is_sampled && entries.iter().any(Entry::is_mapped),
                requirements: state.requirements,
                stopwatch: Stopwatch::on(setting.target, site.is_slow),
            };
            recorder.write(Begin {
                thread: trace::thread(),
                at: records.began,
                site: site.id,
                device: setting.number,
                list: list.id,
                may_be_host,
                defaults_to_host: call.names_no_device() && setting.acting.is_none(),
            });
            if is_due && setting.acting.is_some() {
                write_read_only(recorder, entries);
            }
            if list.is_new {
                records.write_padding(recorder, entries);
            }
            records
        })
    }

    /// `components` are the items that a mapper has pushed, decoded.
    pub fn mapper(&self, turn: Turn, components: &mut [Entry], pushed: &[Item]) {
        trace::with(|recorder| {
            for (entry, item) in components.iter_mut().zip(pushed) {
                entry.name = recorder.name(item.name);
            }
            let list = recorder.list(self.site, components);
            recorder.write(Mapper {
                thread: trace::thread(),
                entry: turn.listed_at as u32,
                list: list.id,
                exit: turn.is_second,
            });
            if list.is_new && !turn.is_second {
                self.write_padding(recorder, components);
            }
        });
    }

    /// Tells whether an item that should have got a device copy has none.
    pub fn placed(&self, maps: &[Map]) -> bool {
        let Setting {
            runtime, device, ..
        } = self.setting;
        let addresses = placement::observe(runtime, device, self.site, maps);
        let lacks_a_copy = placement::lacks_a_copy(maps, &addresses);
        let thread = trace::thread();
        trace::write(Placed { thread, addresses });
        lacks_a_copy && !self.requirements.shares_memory()
    }

    pub fn done(&self, call: &Call) {
        trace::with(|recorder| {
            let took = recorder.now().saturating_sub(self.began);
            recorder.write(Done {
                thread: trace::thread(),
                took,
                kernel: self.stopwatch.kernel,
            });
            if stopwatch::is_slow(took) != self.stopwatch.was_slow {
                recorder.set_slow(call.site_key(), !self.stopwatch.was_slow);
            }
        });
    }

    fn write_padding(&self, recorder: &mut Recorder, list: &[Entry]) {
        if self.setting.enters() && !self.is_observed {
            let runtime = self.setting.runtime;
            placement::compute(recorder, runtime, self.site, list, self.requirements);
        }
    }
}

/// If a copy into one of these kills the process, a handler of its own may hide the address.
fn write_read_only(recorder: &mut Recorder, entries: &[Entry]) {
    for (index, entry) in entries.iter().enumerate() {
        let is_fetched = entry.names_a_range() && entry.has(Flags::FROM) && entry.size > 0;
        if is_fetched && linker::is_read_only(entry.begin) {
            recorder.write(ReadOnly {
                thread: trace::thread(),
                entry: index as u32,
            });
        }
    }
}
