//! What the host's threads share.

use super::modules;
use super::pages::Pages;
use super::report::Reported;
use crate::base::lock::{Lock, Map};
use crate::process::trace;
use omplens_core::host::tasks::{TaskId, Tasks};
use omplens_core::library::mpi::Buffer;
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;
use omplens_core::trace::{Code, HostObstacle, Newer, Writer};
use omplens_rewriter::Module;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The report names so many of them.
const MOST_UNCHECKED_FUNCTIONS: usize = 64;

static IS_ON: AtomicBool = AtomicBool::new(false);
pub static STATE: Lock<Lazy> = Lock::new(Lazy(None));

pub struct Lazy(Option<Box<State>>);

#[derive(Default)]
pub struct State {
    pub pages: Pages,
    /// The mappings that ended with bytes which the host lacks.
    pub losses: RegionMap<Loss>,
    /// For each kernel's site: how many had been launched when a result of it was last fetched.
    pub deliveries: Map<u32, u64>,
    pub tasks: Tasks,
    /// What each thread is in the middle of.
    pub threads: Map<u32, Work>,
    /// The call that made each task that is an asynchronous routine's.
    pub routines: Map<TaskId, Code>,
    /// So many were waiting to run that their accesses could not be told from the host's.
    pub has_lost_tasks: bool,
    pub watched_devices: Vec<i32>,
    pub running_kernels: usize,
    /// Kernels use the host's own memory, so the host may use the device's.
    pub shares_memory: bool,
    /// The parts of arenas in which the host's accesses do not trap until the next kernel.
    pub ignored: Vec<Span>,
    pub reported: Reported,
    /// MPI's persistent requests, by the addresses of their handles.
    pub requests: BTreeMap<u64, Option<Buffer>>,
    pub checked_modules: Vec<Span>,
    /// All that were ever set up.
    pub patched: Vec<&'static Module>,
    /// Its trace would know none of the inherited mappings.
    pub is_forked: bool,
}

#[derive(Clone, Copy)]
pub struct Loss {
    pub device: i32,
    pub writer: Option<Writer>,
    pub written_in: u64,
    pub read_input: bool,
    pub was_reread: bool,
}

#[derive(Default)]
pub struct Work {
    pub task: Option<TaskId>,

    /// The construct, and the host memory that it maps.
    pub site: Option<u32>,
    pub mapped: Vec<Span>,
}

impl Deref for Lazy {
    type Target = State;

    fn deref(&self) -> &State {
        self.0
            .as_ref()
            .expect("it is used only once the checks are on")
    }
}

impl DerefMut for Lazy {
    fn deref_mut(&mut self) -> &mut State {
        self.0.get_or_insert_default()
    }
}

impl State {
    pub fn work(&mut self) -> &mut Work {
        self.threads.entry(trace::thread()).or_default()
    }

    pub fn newer_of(&self, loss: &Loss) -> Newer {
        let is_since_write = |launches: &u64| *launches >= loss.written_in;
        let by_writer = loss.writer.and_then(|it| self.deliveries.get(&it.site));
        let is_delivered = by_writer.is_some_and(is_since_write)
            || (loss.was_reread && self.deliveries.values().any(is_since_write));
        Newer {
            device: loss.device,
            writer: loss.writer,
            is_lost: true,
            has_host_changed: false,
            is_pristine: loss.read_input && is_delivered,
        }
    }
}

/// Takes no lock.
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub fn switch_on() {
    STATE.lock().0.get_or_insert_default();
    IS_ON.store(true, Relaxed);
}

pub fn note_unchecked_function(cause: HostObstacle, address: u64) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let is_named = COUNT.fetch_add(1, Relaxed) < MOST_UNCHECKED_FUNCTIONS;
    modules::note_unchecked(cause, is_named.then_some(address));
}

pub fn forked() {
    if is_on() {
        let mut state = STATE.lock();
        state.is_forked = true;
        state.threads.clear();
        state.running_kernels = 0;
        state.end_tasks(omplens_core::host::tasks::Wait::FromLevel(0));
    }
}
