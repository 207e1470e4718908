use crate::cli::TraceOptions;
use crate::replay::{Analysis, Event, Process, Step, Summary};
use crate::{complain, output};
use anyhow::Result;
use omplens_core::table::Action;
use omplens_core::trace::Record;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::io::{self, Write};

/// Device tracks are numbered from here, above every thread.
const FIRST_DEVICE_TRACK: u64 = 1 << 20;
const DAY: u64 = 86_400_000_000;

/// Write a timeline in Chrome's trace format, which Perfetto opens
#[derive(clap::Args)]
#[command(after_help = "Example:\n  omplens export traces > timeline.json")]
pub struct Options {
    #[command(flatten)]
    traces: TraceOptions,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let traces = self.traces.open()?;
        let mut outcome = Ok(Vec::new());
        output(|out| {
            let stream = Stream {
                out: RefCell::new(out),
                events: Cell::new(0),
                processes: Cell::new(0),
                origin: Cell::new(None),
                failure: Cell::new(None),
            };
            outcome = traces.analyse_in_turn(|| Tracks::new(&stream), || stream.failed());
            match (stream.failure.take(), stream.events.get()) {
                (Some(error), _) => Err(error),
                (None, 0) => Ok(()),
                (None, _) => writeln!(stream.out.borrow_mut(), "\n]}}"),
            }
        })?;
        outcome?
            .iter()
            .flat_map(|(summary, ())| &summary.notices)
            .for_each(|notice| complain(notice));
        Ok(())
    }
}

struct Stream<'a> {
    out: RefCell<&'a mut dyn Write>,
    events: Cell<u64>,
    processes: Cell<u64>,
    /// Times count from a recent midnight, because a double holds microseconds since 1970 too coarsely.
    origin: Cell<Option<u64>>,
    failure: Cell<Option<io::Error>>,
}

impl Stream<'_> {
    fn failed(&self) -> bool {
        let failure = self.failure.take();
        let failed = failure.is_some();
        self.failure.set(failure);
        failed
    }

    fn write(&self, event: &Value) {
        let before = if self.events.replace(self.events.get() + 1) == 0 {
            "{\"displayTimeUnit\":\"ns\",\"traceEvents\":["
        } else {
            ","
        };
        if !self.failed() {
            self.failure
                .set(write!(self.out.borrow_mut(), "{before}\n{event}").err());
        }
    }
}

/// The tracks of one process.
struct Tracks<'a, 'b> {
    stream: &'a Stream<'b>,
    pid: u64,
    threads: FxHashSet<u32>,
    /// Constructs that overlap on a device get a track each: its device, and when it is free again.
    lanes: Vec<(i64, u64)>,
    mapped: FxHashMap<i64, u64>,
}

impl<'a, 'b> Tracks<'a, 'b> {
    fn new(stream: &'a Stream<'b>) -> Self {
        stream.processes.set(stream.processes.get() + 1);
        Self {
            stream,
            pid: stream.processes.get(),
            threads: FxHashSet::default(),
            lanes: Vec::new(),
            mapped: FxHashMap::default(),
        }
    }

    fn time(&self, process: &Process, at: u64) -> f64 {
        let started = process.header.started;
        let origin = self
            .stream
            .origin
            .get()
            .unwrap_or((started / DAY).saturating_sub(1) * DAY);
        self.stream.origin.set(Some(origin));
        started.saturating_sub(origin) as f64 + at as f64 / 1000.0
    }

    fn name(&self, what: &str, track: u64, name: &str) {
        self.stream
            .write(&json!({"ph": "M", "name": what, "pid": self.pid, "tid": track, "args": {"name": name}}));
    }

    fn thread_track(&mut self, thread: u32) -> u64 {
        if self.threads.insert(thread) {
            self.name("thread_name", thread.into(), &format!("thread {thread}"));
        }
        thread.into()
    }

    fn device_track(&mut self, device: i64, from: u64, until: u64) -> u64 {
        let free = self
            .lanes
            .iter()
            .position(|(owner, busy_until)| *owner == device && *busy_until <= from);
        let lane = free.unwrap_or_else(|| {
            self.name(
                "thread_name",
                FIRST_DEVICE_TRACK + self.lanes.len() as u64,
                &format!("device {device}"),
            );
            self.lanes.push((device, 0));
            self.lanes.len() - 1
        });
        self.lanes[lane].1 = until;
        FIRST_DEVICE_TRACK + lane as u64
    }

    fn slice(
        &self,
        process: &Process,
        track: u64,
        name: &str,
        (at, took): (u64, u64),
        details: &Value,
    ) {
        let (ts, dur) = (self.time(process, at), took as f64 / 1000.0);
        self.stream.write(&json!({"ph": "X", "name": name, "pid": self.pid, "tid": track, "ts": ts, "dur": dur, "args": details}));
    }

    fn construct(&mut self, process: &Process, step: &Step) {
        let total = |action| {
            step.with(action).fold(0, |total: u64, change| {
                total.saturating_add(change.span.len())
            })
        };
        let took = step.took.unwrap_or(process.now.saturating_sub(step.at));
        let (name, end) = (
            format!("{} {}", step.site().directive(), step.site().place),
            step.at.saturating_add(took),
        );
        let details = json!({"device": step.device, "bytes to the device": total(Action::CopiedIn), "bytes from the device": total(Action::CopiedOut), "returned": step.took.is_some()});
        let tracks = [
            Some(self.thread_track(step.thread)),
            process
                .offloads_to(step.device)
                .then(|| self.device_track(step.device, step.at, end)),
        ];
        tracks
            .into_iter()
            .flatten()
            .for_each(|track| self.slice(process, track, &name, (step.at, took), &details));
        for (at, added, removed) in [
            (step.at, total(Action::Created), 0),
            (end, 0, total(Action::Removed)),
        ] {
            if added != removed {
                let mapped = self.mapped.entry(step.device).or_default();
                *mapped = mapped.saturating_add(added).saturating_sub(removed);
                let (name, bytes) = (format!("device {} mapped", step.device), *mapped);
                self.stream.write(&json!({"ph": "C", "name": name, "pid": self.pid, "ts": self.time(process, at), "args": {"bytes": bytes}}));
            }
        }
    }

    fn instant(&self, process: &Process, at: u64, name: &str, details: &Value) {
        self.stream.write(&json!({"ph": "i", "s": "p", "name": name, "pid": self.pid, "tid": 0, "ts": self.time(process, at), "args": details}));
    }
}

impl Analysis for Tracks<'_, '_> {
    type Output = ();

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Step(step) => self.construct(process, step),
            Event::Record(Record::Memcpy(copy)) => {
                let track = self.thread_track(copy.thread);
                let details = json!({"bytes": copy.size, "from device": copy.from_device, "to device": copy.to_device});
                self.slice(
                    process,
                    track,
                    "omp_target_memcpy",
                    (copy.at, copy.took),
                    &details,
                );
            }
            Event::Record(Record::Region(region)) => {
                self.instant(
                    process,
                    region.at,
                    &region.call,
                    &json!({"region": region.id, "kind": region.kind.name(), "bytes": region.size}),
                );
            }
            Event::Record(Record::Release(release)) => self.instant(
                process,
                release.at,
                &release.call,
                &json!({"region": release.region}),
            ),
            Event::Record(Record::Query(query)) => {
                self.instant(
                    process,
                    query.at,
                    "omp_target_is_accessible",
                    &json!({"answer": query.answer, "reason": query.reason, "calls": query.count}),
                );
            }
            Event::Record(_) => {}
            Event::Finished => self.name("process_name", 0, &Summary::of(&process.header).title()),
        }
    }

    fn output(self) {}
}
