//! A timeline in Chrome's trace format, written while the traces are read.

use super::console;
use crate::analysis::profile::memory::{self, DeviceMemory};
use crate::analysis::replay::{Analysis, Change, Event, Process, Step, Summary, Traces};
use crate::analysis::traffic::Traffic;
use crate::text::quoted_list;
use anyhow::Result;
use omplens_core::model::Action;
use omplens_core::trace::{Memcpy, Memset, Record};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::io::{self, Write};

/// Device tracks are numbered from here, above every thread.
const FIRST_DEVICE_TRACK: u64 = 1 << 20;
const PROCESS_TRACK: u64 = 0;
const MICROSECONDS_A_DAY: u64 = 86_400_000_000;
const NANOSECONDS_A_MICROSECOND: f64 = 1000.0;
const NAMES_IN_A_TITLE: usize = 4;
const NAMES_IN_DETAILS: usize = 32;
const OPENING: &str = r#"{"displayTimeUnit":"ns","traceEvents":["#;
const CLOSING: &str = "]}";

pub fn print(traces: &Traces) -> Result<()> {
    let mut analysed = Ok(Vec::new());
    console::print(|out| {
        let stream = RefCell::new(Stream::new(out));
        analysed =
            traces.analyse_in_turn(|| Tracks::new(&stream), || stream.borrow().status.is_err());
        stream.into_inner().close()
    })?;
    for process in analysed? {
        for notice in &process.summary.account.notices {
            console::complain(notice);
        }
    }
    Ok(())
}

struct Stream<'a> {
    out: &'a mut dyn Write,
    is_open: bool,
    processes: u64,
    /// Times count from a recent midnight, because a double holds microseconds since 1970 too
    /// coarsely.
    origin: Option<u64>,
    status: io::Result<()>,
}

impl<'a> Stream<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            is_open: false,
            processes: 0,
            origin: None,
            status: Ok(()),
        }
    }

    fn write(&mut self, event: &Value) {
        if self.status.is_ok() {
            let before = if self.is_open { "," } else { OPENING };
            self.status = write!(self.out, "{before}\n{event}");
            self.is_open = true;
        }
    }

    fn close(self) -> io::Result<()> {
        self.status?;
        if self.is_open {
            writeln!(self.out, "\n{CLOSING}")?;
        }
        Ok(())
    }
}

/// Constructs that overlap on a device get a track each.
struct DeviceTrack {
    device: i64,
    busy_until: u64,
}

struct Slice {
    name: String,
    at: u64,
    took: u64,
    details: Value,
}

/// The tracks of one process.
struct Tracks<'a, 'b> {
    stream: &'a RefCell<Stream<'b>>,
    pid: u64,
    threads: FxHashSet<u32>,
    devices: Vec<DeviceTrack>,
    mapped_bytes: FxHashMap<i64, u64>,
    memory: DeviceMemory,
}

impl<'a, 'b> Tracks<'a, 'b> {
    fn new(stream: &'a RefCell<Stream<'b>>) -> Self {
        stream.borrow_mut().processes += 1;
        Self {
            stream,
            pid: stream.borrow().processes,
            threads: FxHashSet::default(),
            devices: Vec::new(),
            mapped_bytes: FxHashMap::default(),
            memory: DeviceMemory::default(),
        }
    }

    fn construct(&mut self, process: &Process, step: &Step) {
        let variables = names(step.changes.iter());
        let mut name = format!("{} {}", step.site().directive(), step.site().place);
        if !variables.is_empty() {
            name += &format!(": {}", listed(&variables, NAMES_IN_A_TITLE));
        }
        let mut traffic = Traffic::default();
        for change in &step.changes {
            traffic += Traffic::of(change);
        }
        let details = json!({
            "device": step.device,
            "variables": listed(&variables, NAMES_IN_DETAILS),
            "copied in": listed(&names(step.with(Action::CopiedIn)), NAMES_IN_DETAILS),
            "copied out": listed(&names(step.with(Action::CopiedOut)), NAMES_IN_DETAILS),
            "bytes to the device": traffic.bytes_to_device,
            "bytes from the device": traffic.bytes_from_device,
            "returned": step.took.is_some(),
        });
        let slice = Slice {
            name,
            at: step.at,
            took: step.took.unwrap_or(process.now.saturating_sub(step.at)),
            details,
        };
        let end = slice.at.saturating_add(slice.took);
        let track = self.thread_track(step.thread);
        self.slice(process, track, &slice);
        if process.offloads_to(step.device) {
            let track = self.device_track(step.device, slice.at, end);
            self.slice(process, track, &slice);
        }

        let before = self.mapped_bytes.get(&step.device).copied().unwrap_or(0);
        let during = before.saturating_add(total(step, Action::Created));
        let after = during.saturating_sub(total(step, Action::Removed));
        let counter = format!("device {} mapped", step.device);
        if during != before {
            self.counter(process, &counter, slice.at, during);
        }
        if after != during {
            self.counter(process, &counter, end, after);
        }
        self.mapped_bytes.insert(step.device, after);
    }

    fn memcpy(&mut self, process: &Process, copy: &Memcpy) {
        let details = json!({
            "bytes": copy.size,
            "from device": copy.from_device,
            "to device": copy.to_device,
        });
        let slice = Slice {
            name: copy.routine().into(),
            at: copy.at,
            took: copy.took,
            details,
        };
        let track = self.thread_track(copy.thread);
        self.slice(process, track, &slice);
    }

    fn memset(&mut self, process: &Process, set: &Memset) {
        let slice = Slice {
            name: set.routine.clone(),
            at: set.at,
            took: set.took,
            details: json!({"bytes": set.size, "to device": set.to_device}),
        };
        let track = self.thread_track(set.thread);
        self.slice(process, track, &slice);
    }

    fn record(&mut self, process: &Process, record: &Record) {
        match record {
            Record::Memcpy(copy) => self.memcpy(process, copy),
            Record::Memset(set) => self.memset(process, set),
            Record::Region(region) => {
                let kind = region.kind.name();
                let details = json!({"region": region.id, "kind": kind, "bytes": region.size});
                self.instant(process, region.at, &region.call, details);
            }
            Record::Release(release) => {
                let details = json!({"region": release.region});
                self.instant(process, release.at, &release.call, details);
            }
            Record::Query(query) => {
                let details =
                    json!({"answer": query.answer, "reason": query.reason, "calls": query.count});
                self.instant(process, query.at, "omp_target_is_accessible", details);
            }
            _ => {}
        }
    }

    fn thread_track(&mut self, thread: u32) -> u64 {
        if self.threads.insert(thread) {
            self.name("thread_name", thread.into(), &format!("thread {thread}"));
        }
        thread.into()
    }

    fn device_track(&mut self, device: i64, from: u64, busy_until: u64) -> u64 {
        for (number, track) in (FIRST_DEVICE_TRACK..).zip(&mut self.devices) {
            if track.device == device && track.busy_until <= from {
                track.busy_until = busy_until;
                return number;
            }
        }
        let number = FIRST_DEVICE_TRACK + self.devices.len() as u64;
        self.name("thread_name", number, &format!("device {device}"));
        self.devices.push(DeviceTrack { device, busy_until });
        number
    }

    fn name(&self, what: &str, track: u64, name: &str) {
        self.write(json!({"ph": "M", "name": what, "tid": track, "args": {"name": name}}));
    }

    fn slice(&self, process: &Process, track: u64, slice: &Slice) {
        self.write(json!({
            "ph": "X",
            "name": slice.name,
            "tid": track,
            "ts": self.time(process, slice.at),
            "dur": slice.took as f64 / NANOSECONDS_A_MICROSECOND,
            "args": slice.details,
        }));
    }

    fn counter(&self, process: &Process, name: &str, at: u64, bytes: u64) {
        self.write(json!({
            "ph": "C",
            "name": name,
            "ts": self.time(process, at),
            "args": {"bytes": bytes},
        }));
    }

    fn instant(&self, process: &Process, at: u64, name: &str, details: Value) {
        self.write(json!({
            "ph": "i",
            "s": "p",
            "name": name,
            "tid": PROCESS_TRACK,
            "ts": self.time(process, at),
            "args": details,
        }));
    }

    fn write(&self, mut event: Value) {
        event["pid"] = self.pid.into();
        self.stream.borrow_mut().write(&event);
    }

    /// In microseconds.
    fn time(&self, process: &Process, at: u64) -> f64 {
        let started = process.header.started;
        let yesterday = (started / MICROSECONDS_A_DAY).saturating_sub(1) * MICROSECONDS_A_DAY;
        let origin = *self.stream.borrow_mut().origin.get_or_insert(yesterday);
        started.saturating_sub(origin) as f64 + at as f64 / NANOSECONDS_A_MICROSECOND
    }
}

/// Each once, in the order of the directive.
fn names<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<&'a str> {
    let mut seen = FxHashSet::default();
    let labels = changes
        .filter(|it| !it.is_pointer())
        .map(|it| it.clause.label());
    labels.filter(|label| seen.insert(*label)).collect()
}

fn listed(names: &[&str], most: usize) -> String {
    quoted_list(names, most).replace('`', "")
}

fn total(step: &Step, action: Action) -> u64 {
    let sizes = step.with(action).map(|change| change.span.len());
    sizes.fold(0, u64::saturating_add)
}

impl Analysis for Tracks<'_, '_> {
    type Output = ();
    const NEEDS_TYPES: bool = false;

    fn observe(&mut self, process: &Process, event: &Event) {
        for level in self.memory.observe(process, event).to_vec() {
            self.counter(process, &memory::title(level.device), level.at, level.bytes);
        }
        match event {
            Event::Step(step) => self.construct(process, step),
            Event::Record(record) => self.record(process, record),
            Event::Finished => {
                let title = Summary::of(&process.header).title();
                self.name("process_name", PROCESS_TRACK, &title);
            }
            _ => {}
        }
    }

    fn output(self) {}
}
