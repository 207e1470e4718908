//! Turns records into the process's trace.

mod interned;
mod queries;
mod sink;
#[allow(unsafe_code)]
mod window;

pub use interned::SiteKey;
pub use queries::Asked;

use crate::guard::{Lock, warn_once};
use crate::settings;
use omplens_core::launcher;
use omplens_core::trace::{Dropped, End, FORMAT, Header, Record, Unload};
use sink::Sink;
use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

pub static RECORDER: Lock<Option<Recorder>> = Lock::new(None);

/// Runs `work` on the recorder, unless tracing is off.
pub fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    let folder = settings::get().folder.as_ref()?;
    Some(work(
        RECORDER.lock().get_or_insert_with(|| Recorder::new(folder)),
    ))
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
    line: Vec<u8>,
    clock: Instant,
    started: SystemTime,
    forked_from: Option<u32>,
    /// What is still true of the process, with which a forked child's trace begins.
    lasting: Vec<Record>,
    interned: interned::Interned,
    repeats: queries::Repeats,
}

impl Recorder {
    fn new(folder: &'static Path) -> Self {
        Self {
            folder,
            sink: None,
            dropped: 0,
            exited: false,
            line: Vec::new(),
            clock: Instant::now(),
            started: SystemTime::now(),
            forked_from: None,
            lasting: Vec::new(),
            interned: interned::Interned::default(),
            repeats: queries::Repeats::default(),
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

    /// In a forked child: leaves the parent's file alone, and starts another when there is a record.
    pub fn forked(&mut self) {
        *self = Self {
            forked_from: Some(std::os::unix::process::parent_id()),
            lasting: std::mem::take(&mut self.lasting),
            interned: std::mem::take(&mut self.interned).keep_modules(),
            ..Self::new(self.folder)
        };
    }

    pub fn finish(&mut self) {
        self.flush_repeats();
        self.exited = true;
        self.close();
    }

    fn open(&mut self) {
        let (host, pid) = (
            nix::unistd::gethostname().unwrap_or_default(),
            std::process::id(),
        );
        let host = host.to_string_lossy().replace('/', "_");
        match Sink::create(self.folder, &format!("{host}-{pid}"), settings::get()) {
            Ok(sink) => self.sink = Some(sink),
            Err(error) => {
                return warn_once(format_args!(
                    "cannot write a trace in {:?}: {error}",
                    self.folder
                ));
            }
        }
        self.append(&Record::Header(Header {
            format: FORMAT,
            omplens: env!("CARGO_PKG_VERSION").into(),
            program: std::env::current_exe()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            host,
            pid,
            rank: launcher::rank(|name| std::env::var(name).ok()),
            forked_from: self.forked_from,
            started: self
                .started
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
                .as_micros() as u64,
            deep: settings::get().deep,
        }));
        self.lasting
            .clone()
            .iter()
            .for_each(|record| self.append(record));
    }

    fn append(&mut self, record: &Record) {
        let Some(sink) = self.sink.as_mut().filter(|_| self.dropped == 0) else {
            self.dropped += 1;
            return;
        };
        if let Err(error) = sink.append(serialise(&mut self.line, record)) {
            warn_once(format_args!(
                "the trace {:?} stops here, and the program goes on: {error}",
                sink.path()
            ));
            let _ = sink.append_last_words(serialise(
                &mut self.line,
                &Dropped {
                    reason: error.to_string(),
                }
                .into(),
            ));
            self.dropped = 1;
        }
    }

    fn close(&mut self) {
        let end = End {
            at: self.now(),
            dropped: self.dropped,
        };
        if let Some(Err(error)) = self
            .sink
            .as_mut()
            .map(|sink| sink.close(serialise(&mut self.line, &end.into())))
        {
            warn_once(format_args!("cannot end the trace: {error}"));
        }
    }
}

fn serialise<'a>(line: &'a mut Vec<u8>, record: &Record) -> &'a [u8] {
    line.clear();
    serde_json::to_writer(&mut *line, record).expect("records hold only what JSON can");
    line.push(b'\n');
    line
}
