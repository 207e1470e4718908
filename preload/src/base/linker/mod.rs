//! Finds the real function behind a hook.
//!
//! It reads the loaded objects' own tables. `dlsym(RTLD_NEXT)` would miss a library loaded with
//! `RTLD_LOCAL`, could not tell two copies of a runtime apart, and would clear `dlerror`.

#[allow(unsafe_code)]
pub mod objects;
pub mod search;
#[allow(unsafe_code)]
mod tables;

pub use objects::{Object, function, next_libc_function, our_path};
pub use tables::Import;

use super::arch::Caller;
use super::guard::own;
use super::lock::{Lock, Map, new_map};
use super::sys;
use omplens_core::span::Span;
use std::sync::MutexGuard;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Also held while the loader's lists are walked, since `fork` does not reset the loader's own
/// lock.
pub static LINKER: Lock<Cache> = Lock::new(Cache {
    generation: 0,
    found: new_map(),
    spans: Vec::new(),
});
static GENERATION: AtomicU64 = AtomicU64::new(0);

pub struct Cache {
    generation: u64,
    found: Map<Question, Option<u64>>,
    /// Those of all objects, once they have been needed.
    spans: Vec<Span>,
}

fn current_cache() -> MutexGuard<'static, Cache> {
    let mut cache = LINKER.lock();
    let generation = generation();
    if cache.generation != generation {
        cache.generation = generation;
        cache.found.clear();
        cache.spans.clear();
    }
    cache
}

#[derive(Eq, Hash, PartialEq)]
struct Question {
    caller: u64,
    name_address: usize,
}

/// Says that a library has come or gone, so that what was learnt from addresses may be stale.
pub fn changed() {
    GENERATION.fetch_add(1, Relaxed);
}

pub fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

/// [`definition`] for a hook, which must find its function also where it may take no lock.
pub fn behind_hook(caller: Caller, name: &'static str) -> Option<u64> {
    own(|| definition(caller, name)).unwrap_or_else(|| search::definition(caller, name))
}

/// The address of the function that `caller` would have reached without this library.
pub fn definition(caller: Caller, name: &'static str) -> Option<u64> {
    let mut cache = current_cache();
    let question = Question {
        caller: caller.address(),
        name_address: name.as_ptr().addr(),
    };
    let search = || search::definition(caller, name);
    *cache.found.entry(question).or_insert_with(search)
}

/// Calls `inspect` on the loaded objects in load order, until it gives something.
pub fn find_object<T>(inspect: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    let _walking = LINKER.lock();
    objects::find(inspect)
}

pub fn for_each_object(mut visit: impl FnMut(&Object)) {
    let _walking = LINKER.lock();
    objects::for_each(&mut visit);
}

pub fn is_in_an_object(address: u64) -> bool {
    let mut cache = current_cache();
    if cache.spans.is_empty() {
        objects::for_each(&mut |object| cache.spans.push(object.span()));
    }
    cache.spans.iter().any(|span| span.contains(address))
}

pub fn is_read_only(address: u64) -> bool {
    is_in_an_object(address) && with_object_at(address, |it| it.is_read_only(address)) == Some(true)
}

/// Calls `inspect` on the object that holds an address.
pub fn with_object_at<T>(address: u64, mut inspect: impl FnMut(&Object) -> T) -> Option<T> {
    find_object(|object| object.span().contains(address).then(|| inspect(object)))
}

/// The return addresses that led to the current hook, innermost first.
pub fn callers() -> Vec<u64> {
    let ours = find_object(|object| object.is_ours().then(|| object.span()));
    let ours = ours.unwrap_or_default();
    let _walking = LINKER.lock();
    let mut frames = sys::backtrace();
    frames.retain(|address| *address != 0 && !ours.contains(*address));
    frames
}

/// The objects that the process has loaded so far.
pub fn loads() -> u64 {
    find_object(|object| Some(object.loads)).unwrap_or(0)
}

pub struct Settled<T> {
    pub loads: u64,
    pub found: Vec<T>,
}

/// What `inspect` finds in the objects, at a moment when none is still being relocated.
pub fn settled_objects<T>(inspect: impl Fn(&Object) -> Option<T>) -> Settled<T> {
    loop {
        let before = loads();
        objects::wait_for_loader();
        let mut found = Vec::new();
        for_each_object(|object| found.extend(inspect(object)));
        if loads() == before {
            return Settled {
                loads: before,
                found,
            };
        }
    }
}

/// Remembers which objects have been visited, so that each is visited about once.
pub struct Newcomers {
    seen_loads: AtomicU64,
}

impl Newcomers {
    pub const fn new() -> Self {
        Self {
            seen_loads: AtomicU64::new(0),
        }
    }

    /// Visits at least the objects that were loaded since the last call, and are still there.
    pub fn visit(&self, mut visit: impl FnMut(&Object)) {
        let seen_loads = self.seen_loads.load(Relaxed);
        let loads = loads();
        if loads == seen_loads {
            return;
        }
        objects::wait_for_loader();

        // The loader appends, so the newcomers are among the last.
        let old_objects = || objects::count().saturating_sub(loads - seen_loads);
        let mut first_new = None;
        let mut position = 0;
        let mut is_settled = true;
        for_each_object(|object| {
            // An object that came after the wait may not be relocated yet.
            is_settled = object.loads == loads;
            if is_settled && position >= *first_new.get_or_insert_with(old_objects) {
                visit(object);
            }
            position += 1;
        });
        if is_settled {
            self.seen_loads.store(loads, Relaxed);
        }
    }
}
