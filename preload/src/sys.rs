//! Safe forms of the few system facilities that `std` and `nix` lack.

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use omplens_core::span::Span;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::{self, BufRead, BufReader};

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
    fn _Unwind_Backtrace(
        step: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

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

/// Runs `work` with thread cancellation deferred, which would otherwise unwind from its file calls.
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    const CANCEL_DISABLE: c_int = 1;
    let mut before = 0;
    // SAFETY: a valid state and a valid place for the old one.
    unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut before) };
    let result = work();
    // SAFETY: the state is the one that was just read.
    unsafe { pthread_setcancelstate(before, &mut 0) };
    result
}

/// Runs a write so that a file-size limit or a closed pipe gives an error instead of a signal.
pub fn without_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = SigSet::from_iter([Signal::SIGXFSZ, Signal::SIGPIPE])
        .thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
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

/// Bypasses `std`'s stderr, whose lock a forked child could find taken.
pub fn write_to_stderr(text: &str) {
    let _ = without_signals(|| Ok(nix::unistd::write(io::stderr(), text.as_bytes())?));
}

/// The return addresses on this thread's stack, innermost first.
pub fn backtrace() -> Vec<u64> {
    const DEPTH: usize = 24;
    extern "C" fn step(context: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: `frames` is the vector below, and the unwinder passes a live context.
        let (frames, address) =
            unsafe { (&mut *frames.cast::<Vec<u64>>(), _Unwind_GetIP(context)) };
        frames.push(address as u64);
        c_int::from(frames.len() == DEPTH)
    }
    let mut frames = Vec::with_capacity(DEPTH);
    // SAFETY: `step` is called only during this call, while `frames` is alive.
    unsafe { _Unwind_Backtrace(step, (&raw mut frames).cast()) };
    frames
}

/// The part of this thread's stack that its callers are using.
pub fn live_stack() -> Span {
    thread_local! {
        static BOUNDS: Cell<Option<Span>> = const { Cell::new(None) };
    }
    let bounds = BOUNDS.get().unwrap_or_else(|| {
        let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the attributes are used and destroyed only after they were filled in.
        unsafe {
            let mut attributes = std::mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut lowest, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
        }
        Span::sized(lowest as u64, size as u64)
    });
    BOUNDS.set(Some(bounds));
    let here = &raw const bounds as u64;
    if bounds.contains(here) {
        Span {
            begin: here,
            ..bounds
        }
    } else {
        Span::default()
    }
}

/// A copy of the program's memory, or `None` where reading it would fault.
pub fn read_memory(span: Span) -> Option<Vec<u8>> {
    let length = span.len() as usize;
    let mut bytes = buffer(length)?;
    if span.is_empty() {
        return Some(bytes);
    }
    if live_stack().covers(span) {
        // SAFETY: the range lies in the frames of this thread's callers.
        unsafe {
            bytes
                .as_mut_ptr()
                .copy_from(span.begin as *const u8, length)
        };
        return Some(bytes);
    }
    let remote = [RemoteIoVec {
        base: span.begin as usize,
        len: length,
    }];
    let copied = process_vm_readv(
        nix::unistd::getpid(),
        &mut [io::IoSliceMut::new(&mut bytes)],
        &remote,
    );
    (copied == Ok(length)).then_some(bytes)
}

/// Zeros, unless memory is short: that must not abort the program.
pub fn buffer(length: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).ok()?;
    bytes.resize(length, 0);
    Some(bytes)
}

/// Whether every page of `span` is mapped and readable. No page is touched.
pub fn is_readable(span: Span) -> bool {
    let Ok(maps) = std::fs::File::open("/proc/self/maps") else {
        return false;
    };
    let mut reached = span.begin;
    for line in BufReader::new(maps).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split(['-', ' ']);
        let mut address = || {
            fields
                .next()
                .and_then(|hex| u64::from_str_radix(hex, 16).ok())
                .unwrap_or(0)
        };
        let area = Span {
            begin: address(),
            end: address(),
        };
        if area.contains(reached) && fields.next().is_some_and(|rights| rights.starts_with('r')) {
            reached = area.end;
        }
        if reached >= span.end || area.end > reached {
            break;
        }
    }
    reached >= span.end
}
