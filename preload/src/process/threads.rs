//! The program's threads: where the main one's stack is, and whether others have run.

use crate::base::linker::Object;
use crate::base::{stacks, sys};
use omplens_core::span::Span;
use once_cell::race::OnceBox;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Any further ones count as the program's.
const MOST_WORKERS: usize = 1024;

/// libomp's threads run the kernels of the host plugin. Those of MPI wake now and then, and leave
/// the program's data alone.
const LIBRARIES: [&str; 5] = [
    "libomp.so",
    "libmpi",
    "libucs.so",
    "libopen-pal.so",
    "libpmix.so",
];

/// The processor clocks of those libraries' threads.
static WORKERS: [AtomicI32; MOST_WORKERS] = [const { AtomicI32::new(0) }; MOST_WORKERS];
static WORKER_COUNT: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn pthread_attr_getdetachstate(
        attributes: *const libc::pthread_attr_t,
        state: *mut c_int,
    ) -> c_int;
}

/// If it is one of those libraries, learns of the threads that it starts from now on.
pub fn follow(object: &Object) {
    let soname = object.tables().soname().unwrap_or_default();
    if !LIBRARIES
        .iter()
        .any(|name| soname.starts_with(name.as_bytes()))
    {
        return;
    }
    let real = libc::pthread_create as *const () as u64;
    for import in object.tables().imports() {
        if import.name() == b"pthread_create" {
            object.redirect(&import, real, create_worker as *const () as u64);
        }
    }
}

unsafe extern "C" fn create_worker(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    start: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    let mut state = libc::PTHREAD_CREATE_JOINABLE;
    if !attributes.is_null() {
        // SAFETY: these are the attributes of the library's own call.
        unsafe { pthread_attr_getdetachstate(attributes, &mut state) };
    }
    // SAFETY: the library's own call, passed on.
    let status = unsafe { libc::pthread_create(thread, attributes, start, argument) };
    let is_joinable = status == 0 && state == libc::PTHREAD_CREATE_JOINABLE;
    let mut clock = 0;
    // SAFETY: the thread is joinable, and its creator cannot have joined it yet.
    if is_joinable && unsafe { libc::pthread_getcpuclockid(*thread, &mut clock) } == 0 {
        let slot = WORKERS.get(WORKER_COUNT.fetch_add(1, Relaxed));
        slot.inspect(|slot| slot.store(clock, Relaxed));
    }
    status
}

/// The processor time so far of all threads but those libraries' and this one.
pub fn time_of_others() -> Option<Duration> {
    let own = sys::thread_id();
    let workers = &WORKERS[..WORKER_COUNT.load(Relaxed).min(MOST_WORKERS)];
    let mut total = Duration::ZERO;
    for task in std::fs::read_dir("/proc/self/task").ok()? {
        let thread: i32 = task.ok()?.file_name().to_str()?.parse().ok()?;
        let clock = sys::clock_of(thread);
        if thread != own && workers.iter().all(|worker| worker.load(Relaxed) != clock) {
            total += sys::processor_time(thread)?;
        }
    }
    Some(total)
}

/// Whether the process has no other thread.
pub fn is_alone() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.count() == 1)
}

static MAIN_STACK: OnceBox<Span> = OnceBox::new();

pub fn note_main_stack() {
    if nix::unistd::gettid() == nix::unistd::getpid() {
        MAIN_STACK.get_or_init(|| Box::new(stacks::whole_stack()));
    }
}

/// Empty unless it was noted.
pub fn main_stack() -> Span {
    MAIN_STACK.get().copied().unwrap_or_default()
}
