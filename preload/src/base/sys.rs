//! Safe forms of the few system facilities that `std` and `nix` lack.

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::time::{ClockId, clock_gettime};
use omplens_core::span::Span;
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::io::{self, BufRead, BufReader};
use std::time::Duration;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
    fn _Unwind_Backtrace(
        step: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_exact: *mut c_int) -> usize;
}

/// From where Linux starts to load programs, to where user space ends.
pub const USER_ADDRESSES: Span = Span {
    begin: 4 << 20,
    end: 1 << 48,
};

/// Puts errno back when it is dropped.
pub struct KeptErrno(c_int);

pub fn keep_errno() -> KeptErrno {
    KeptErrno(Errno::last_raw())
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        Errno::set_raw(self.0);
    }
}

/// Defers thread cancellation, which would otherwise unwind from our file calls, until it is
/// dropped.
pub struct Uncancellable {
    state_before: c_int,
}

pub fn defer_cancellation() -> Uncancellable {
    const CANCEL_DISABLE: c_int = 1;
    let mut state_before = 0;
    // SAFETY: a valid state and a valid place for the old one.
    unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut state_before) };
    Uncancellable { state_before }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: the state is the one that was read before.
        unsafe { pthread_setcancelstate(self.state_before, &mut 0) };
    }
}

/// Runs a write so that a file-size limit or a closed pipe gives an error instead of a signal, and
/// no handler of the program's interrupts it.
pub fn without_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let result = write();
    let raised = match result.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::EFBIG)) => Some(Signal::SIGXFSZ),
        Err(Some(libc::EPIPE)) => Some(Signal::SIGPIPE),
        _ => None,
    };
    if let Some(signal) = raised {
        let now = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the set and the timeout are valid, and the signal's details are not wanted.
        unsafe { libc::sigtimedwait(SigSet::from(signal).as_ref(), std::ptr::null_mut(), &now) };
    }
    before.thread_set_mask()?;
    result
}

/// No handler runs on this thread until it is dropped.
pub struct BlockedSignals {
    before: Option<SigSet>,
}

pub fn block_signals() -> BlockedSignals {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok();
    BlockedSignals { before }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        if let Some(before) = self.before {
            let _ = before.thread_set_mask();
        }
    }
}

/// Bypasses `std`'s stderr, whose lock a forked child could find taken.
pub fn write_to_stderr(text: &str) {
    let _ = without_signals(|| Ok(nix::unistd::write(io::stderr(), text.as_bytes())?));
}

/// The return addresses on this thread's stack, innermost first.
pub fn backtrace() -> Vec<u64> {
    const DEPTH: usize = 48;
    let mut frames = Vec::with_capacity(DEPTH);
    walk_stack(&mut |address| {
        frames.push(address);
        frames.len() < DEPTH
    });
    frames
}

/// Gives each of them until `visit` says false. An instruction that was interrupted is given as if
/// it were a call.
pub fn walk_stack(mut visit: &mut dyn FnMut(u64) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(u64) -> bool;
    extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: it is the closure above.
        let visit = unsafe { &mut *visit.cast::<Visit>() };
        let mut is_exact = 0;
        // SAFETY: the unwinder passes a live context.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut is_exact) };
        c_int::from(!visit(address as u64 + u64::from(is_exact != 0)))
    }
    // SAFETY: `step` is called only during this call, while `visit` is alive.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}

thread_local! {
    static THREAD_ID: Cell<i32> = const { Cell::new(0) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running the handlers around a `fork`.
pub fn is_forking() -> bool {
    IS_FORKING.get()
}

pub fn set_forking(is_forking: bool) {
    IS_FORKING.set(is_forking);
}

/// The kernel's number for this thread.
pub fn thread_id() -> i32 {
    if THREAD_ID.get() == 0 {
        THREAD_ID.set(nix::unistd::gettid().as_raw());
    }
    THREAD_ID.get()
}

/// That of the thread's own block, below which its static thread-local variables lie.
pub fn thread_address() -> u64 {
    // SAFETY: the call has no precondition.
    unsafe { libc::pthread_self() }
}

pub fn forked() {
    THREAD_ID.set(0);
}

/// The clock of a thread's processor time, as Linux numbers them.
pub fn clock_of(thread: i32) -> libc::clockid_t {
    const KIND_BITS: u32 = 3;
    const SCHEDULED_TIME_OF_A_THREAD: i32 = 6;
    !thread << KIND_BITS | SCHEDULED_TIME_OF_A_THREAD
}

/// `None` if the thread has ended.
pub fn processor_time(thread: i32) -> Option<Duration> {
    let time = clock_gettime(ClockId::from_raw(clock_of(thread)));
    time.ok().map(Duration::from)
}

/// Of the area that `malloc` grows first.
pub fn end_of_heap() -> u64 {
    // SAFETY: an increment of 0 only asks.
    unsafe { libc::sbrk(0) as u64 }
}

pub fn processors() -> u32 {
    // SAFETY: the call has no precondition.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.max(1) as u32
}

pub fn page_size() -> u64 {
    // SAFETY: the call has no precondition.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub fn physical_memory() -> u64 {
    static SIZE: OnceBox<u64> = OnceBox::new();
    // SAFETY: the call has no precondition.
    let pages = || unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 };
    *SIZE.get_or_init(|| Box::new(pages().saturating_mul(page_size())))
}

pub fn set_variable(name: &CStr, value: &CStr) {
    // SAFETY: both are C strings. A reader on another thread could be upset, but this happens when
    // the first module registers, which is nearly always before the program has threads.
    unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) };
}

/// Whether every page of `span` is mapped and readable. No page is touched.
pub fn is_readable(span: Span) -> bool {
    let Ok(maps) = std::fs::File::open("/proc/self/maps") else {
        return false;
    };
    let mut reached = span.begin;
    for line in BufReader::new(maps).split(b'\n').map_while(Result::ok) {
        let Some(area) = readable_area(&String::from_utf8_lossy(&line)) else {
            continue;
        };
        if area.contains(reached) {
            reached = area.end;
        }
        if reached >= span.end || area.begin > reached {
            break;
        }
    }
    reached >= span.end
}

/// From a line such as `7f00-7f80 r-xp ...`.
fn readable_area(line: &str) -> Option<Span> {
    let (begin, rest) = line.split_once('-')?;
    let (end, rights) = rest.split_once(' ')?;
    let begin = u64::from_str_radix(begin, 16).ok()?;
    let end = u64::from_str_radix(end, 16).ok()?;
    rights.starts_with('r').then_some(Span { begin, end })
}
