//! Turns records into the process's trace.

mod interned;
mod queries;
mod sink;
mod thinning;
#[allow(unsafe_code)]
mod window;

pub use interned::SiteKey;
pub use queries::Asked;
pub use window::survive;

use super::settings;
use crate::base::fault;
use crate::base::fault::warn_once;
use crate::base::lock::Lock;
use crate::base::memory;
use omplens_core::launcher;
use omplens_core::thinning::Thinner;
use omplens_core::trace::{Dropped, End, FORMAT, Header, Notice, Record, Unload};
use sink::Sink;
use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

pub static RECORDER: Lock<Option<Recorder>> = Lock::new(None);

/// Runs `work` on the recorder, unless tracing is off.
pub fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    let folder = settings::get().folder.as_ref()?;
    let mut recorder = RECORDER.lock();
    Some(work(recorder.get_or_insert_with(|| Recorder::new(folder))))
}

pub fn write(record: impl Into<Record>) {
    with(|recorder| recorder.write(record));
}

pub fn write_lasting(record: impl Into<Record>) {
    with(|recorder| recorder.write_lasting(record));
}

/// Writes a record that holds for the rest of the run, unless it has been written.
pub fn write_once(record: impl Into<Record>) {
    let record = record.into();
    with(|recorder| {
        if !recorder.lasting.contains(&record) {
            recorder.write_lasting(record);
        }
    });
}

/// Names a limit that this run has hit.
pub fn notice(text: impl Into<String>) {
    write_once(Notice { text: text.into() });
}

pub fn forked() {
    if let Some(recorder) = RECORDER.lock().as_mut() {
        recorder.forked();
    }
}

pub fn finish() {
    if let Some(recorder) = RECORDER.lock().as_mut() {
        recorder.finish();
    }
}

/// For a signal handler: it neither waits nor opens a file.
pub fn write_dying(record: impl Into<Record>) {
    if let Some(mut recorder) = RECORDER.try_lock()
        && let Some(Recorder {
            sink: Some(sink),
            line,
            dropped: 0,
            exited: false,
            ..
        }) = recorder.as_mut()
    {
        let _ = sink.append_last_words(line.of(&record.into()));
    }
}

/// Says why the trace stops. If that would mean waiting, a file of its own says so.
fn abandon(reason: &str) {
    if let Some(mut recorder) = RECORDER.try_lock()
        && let Some(recorder) = recorder.as_mut()
        && recorder.sink.is_some()
    {
        recorder.stop_writing(reason);
    } else if let Some(folder) = &settings::get().folder {
        let mut spare = Recorder::new(folder);
        let reason = reason.into();
        spare.write(Dropped { reason });
    }
}

/// A small number for this thread.
pub fn thread() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    thread_local! {
        static NUMBER: Cell<u32> = const { Cell::new(0) };
    }
    if NUMBER.get() == 0 {
        NUMBER.set(COUNT.fetch_add(1, Relaxed) + 1);
    }
    NUMBER.get()
}

pub struct Recorder {
    folder: &'static Path,
    /// Opened by the first record.
    sink: Option<Sink>,
    /// The records lost since writing failed.
    dropped: u64,
    exited: bool,
    line: Line,
    clock: Instant,
    started: SystemTime,
    forked_from: Option<u32>,
    /// What is still true of the process, with which a forked child's trace begins.
    lasting: Vec<Record>,
    interned: interned::Interned,
    repeats: queries::Repeats,
    thinner: Thinner,
    /// Present once the trace is nearly full.
    stretch: Option<thinning::Stretch>,
}

impl Recorder {
    fn new(folder: &'static Path) -> Self {
        fault::on_stop(abandon);
        Self {
            folder,
            sink: None,
            dropped: 0,
            exited: false,
            line: Line::default(),
            clock: Instant::now(),
            started: SystemTime::now(),
            forked_from: None,
            lasting: Vec::new(),
            interned: interned::Interned::default(),
            repeats: queries::Repeats::default(),
            thinner: Thinner::default(),
            stretch: None,
        }
    }

    /// Nanoseconds since the trace began.
    pub fn now(&self) -> u64 {
        self.clock.elapsed().as_nanos() as u64
    }

    pub fn write(&mut self, record: impl Into<Record>) {
        if self.sink.is_none() && self.dropped == 0 {
            self.open();
        }
        self.append(&record.into());
        // Other libraries' destructors can run after ours.
        if self.exited {
            self.close();
        }
    }

    /// Writes a record that a forked child's trace must repeat.
    pub fn write_lasting(&mut self, record: impl Into<Record>) {
        let record = record.into();
        self.write(record.clone());
        self.lasting.push(record);
    }

    /// Records that a module withdrew what it had registered.
    pub fn unload(&mut self, module: u32) {
        // A forked child that only exits has nothing to tell.
        if self.sink.is_some() {
            self.write(Unload { module });
        }
        self.lasting.retain(|record| match record {
            Record::Global(global) => global.module != module,
            Record::Requires(requires) => requires.code.module != module || !requires.implied,
            _ => true,
        });
    }

    /// In a forked child: leaves the parent's file alone, and starts another when there is a
    /// record.
    fn forked(&mut self) {
        *self = Self {
            forked_from: Some(std::os::unix::process::parent_id()),
            lasting: std::mem::take(&mut self.lasting),
            interned: std::mem::take(&mut self.interned).keep_modules(),
            ..Self::new(self.folder)
        };
    }

    fn finish(&mut self) {
        self.flush_repeats();
        self.exited = true;
        self.close();
    }

    fn open(&mut self) {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let host = host.to_string_lossy().replace('/', "_");
        let pid = std::process::id();
        match Sink::create(self.folder, &format!("{host}-{pid}"), settings::get()) {
            Ok(sink) => self.sink = Some(sink),
            Err(error) => {
                warn_once(format_args!(
                    "cannot write a trace in {:?}: {error}",
                    self.folder
                ));
                return;
            }
        }
        let program = std::env::current_exe().unwrap_or_default();
        let started = self.started.duration_since(SystemTime::UNIX_EPOCH);
        self.append(&Record::Header(Header {
            format: FORMAT,
            omplens: env!("CARGO_PKG_VERSION").into(),
            program: program.to_string_lossy().into_owned(),
            command: command_line(),
            host,
            pid,
            rank: launcher::rank(|name| std::env::var(name).ok()),
            forked_from: self.forked_from,
            started: started.unwrap_or_default().as_micros() as u64,
            deep: settings::get().deep,
            sanitize: settings::get().sanitize,
            skips_host: settings::get().sanitize && !settings::get().checks_host,
            skips_races: settings::get().sanitize && !settings::get().checks_races,
        }));
        for record in self.lasting.clone() {
            self.append(&record);
        }
    }

    fn append(&mut self, record: &Record) {
        match &mut self.sink {
            Some(sink) if self.dropped == 0 => {
                if let Err(error) = sink.append(self.line.of(record)) {
                    let path = sink.path();
                    warn_once(format_args!(
                        "the trace {path:?} stops here, and the program goes on: {error}"
                    ));
                    self.stop_writing(&error.to_string());
                } else {
                    self.thin_if_due(record);
                }
            }
            _ => self.dropped += 1,
        }
    }

    fn stop_writing(&mut self, reason: &str) {
        if let Some(sink) = &mut self.sink
            && self.dropped == 0
        {
            let record = Record::Dropped(Dropped {
                reason: reason.into(),
            });
            let _ = sink.append_last_words(self.line.of(&record));
        }
        self.dropped += 1;
    }

    fn close(&mut self) {
        let end = Record::End(End {
            at: self.now(),
            dropped: self.dropped,
        });
        if let Some(sink) = &mut self.sink
            && let Err(error) = sink.close(self.line.of(&end))
        {
            warn_once(format_args!("cannot end the trace: {error}"));
        }
    }
}

/// Empty unless it was asked for, because arguments can hold secrets.
fn command_line() -> Vec<String> {
    const LONGEST: usize = 4 << 10;
    if !settings::get().arguments {
        return Vec::new();
    }
    let mut bytes = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    bytes.truncate(LONGEST);
    let text = String::from_utf8_lossy(&bytes);
    text.split_terminator('\0').map(String::from).collect()
}

/// The buffer in which each record is put into words.
#[derive(Default)]
struct Line(Vec<u8>);

impl Line {
    fn of(&mut self, record: &Record) -> &[u8] {
        self.0.clear();
        serde_json::to_writer(&mut *self, record).expect("records hold only what JSON can");
        self.extend(b"\n");
        &self.0
    }

    fn extend(&mut self, bytes: &[u8]) {
        memory::require_reserved(self.0.try_reserve(bytes.len()));
        self.0.extend_from_slice(bytes);
    }
}

impl std::io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.extend(bytes);
        Ok(())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
