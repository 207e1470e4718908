//! Finds the real function behind a hook.
//!
//! It reads the loaded objects' own tables. `dlsym(RTLD_NEXT)` would miss a library loaded with
//! `RTLD_LOCAL`, could not tell two copies of a runtime apart, and would clear `dlerror`.

#[allow(unsafe_code)]
mod dlsym;
#[allow(unsafe_code)]
pub mod elf;

use crate::arch::Caller;
use crate::guard::{Lock, Map, new_map};
use crate::{lifecycle, sys};
use elf::Object;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Libraries of which one process can hold several versions.
const VERSIONED: [&str; 2] = ["libomptarget.so", "libcudart.so"];

/// Also held while the loader's lists are walked, since `fork` does not reset the loader's own lock.
pub static LINKER: Lock<Cache> = Lock::new(Cache {
    generation: 0,
    found: new_map(),
});
static GENERATION: AtomicU64 = AtomicU64::new(0);

pub struct Cache {
    generation: u64,
    /// By the caller's address and the name's.
    found: Map<(u64, usize), Option<u64>>,
}

/// Says that a library has come or gone, so that what was learnt from addresses may be stale.
pub fn changed() {
    GENERATION.fetch_add(1, Relaxed);
}

pub fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

/// The address of the function that `caller` would have reached without this library.
pub fn definition(caller: Caller, name: &'static str) -> Option<u64> {
    let _errno = sys::keep_errno();
    lifecycle::watch_process();
    let mut cache = LINKER.lock();
    let generation = generation();
    if std::mem::replace(&mut cache.generation, generation) != generation {
        cache.found.clear();
    }
    let key = (caller.address(), name.as_ptr() as usize);
    *cache
        .found
        .entry(key)
        .or_insert_with(|| search(caller.address(), name))
}

/// Calls `inspect` on the loaded objects in load order, until it gives something.
pub fn find_object<T>(inspect: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    let _walking = LINKER.lock();
    elf::find_object(inspect)
}

pub fn is_ours(object: &Object) -> bool {
    object.span().contains(&raw const GENERATION as u64)
}

/// The return addresses that led to the current hook, innermost first.
pub fn callers() -> Vec<u64> {
    let ours = find_object(|object| is_ours(object).then(|| object.span())).unwrap_or_default();
    let _walking = LINKER.lock();
    sys::backtrace()
        .into_iter()
        .filter(|address| *address != 0 && !ours.contains(*address))
        .collect()
}

fn search(caller: u64, name: &str) -> Option<u64> {
    let (mut before_us, mut definitions, mut needed) = (true, Vec::new(), Vec::new());
    elf::find_object(|object| {
        // The executable's choice of library binds everyone; otherwise the caller's own does.
        if object.is_executable() || object.span().contains(caller) {
            needed.extend(object.tables().needed());
        }
        if is_ours(object) {
            before_us = false;
        } else if let Some(address) = object.tables().symbol(name.as_bytes()) {
            definitions.push((
                before_us,
                object.tables().soname().unwrap_or_default(),
                address,
            ));
        }
        None::<()>
    });
    // An earlier definition is an interposer that called us, unless it is the library itself.
    definitions.retain(|(before_us, soname, _)| {
        match VERSIONED.iter().find(|name| soname.starts_with(**name)) {
            Some(family) => needed
                .iter()
                .find(|name| name.starts_with(family))
                .is_none_or(|name| name == soname),
            None => {
                !before_us
                    || ["libcuda.so", "libgomp.so", "libomp.so"]
                        .iter()
                        .any(|name| soname.starts_with(name))
            }
        }
    });
    definitions
        .iter()
        .min_by_key(|(before_us, ..)| *before_us)
        .map(|(.., address)| *address)
}
