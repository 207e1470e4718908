//! Records the fault that ends a process, and whether a kernel on the host plugin caused it.
//!
//! Only signals that would end the process anyway get the handler. They still do, unless our own
//! write to a truncated trace was the cause.

use crate::base::sys;
use crate::process::settings::{self, Observe};
use crate::process::{images, trace};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, c_int, c_void, siginfo_t};
use omplens_core::trace::{Cause, Crash};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const FAULTS: [c_int; 5] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT];

pub fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    let is_due = !IS_WATCHING.load(Relaxed) && settings::get().observe != Observe::Off;
    if !is_due || IS_WATCHING.swap(true, Relaxed) {
        return;
    }
    // The unwinder sets itself up on first use, which a handler must not do.
    sys::backtrace();
    for signal in FAULTS {
        // SAFETY: zeros are a valid action, and `died` has the prototype that the flags say.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = died as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// The heap may be broken or locked, so nothing here allocates or waits.
extern "C" fn died(signal: c_int, info: *const siginfo_t, _: *mut c_void) {
    // SAFETY: it is the kernel's description of the signal, or null from a handler that chains.
    let info = unsafe { info.as_ref() };
    // SAFETY: this signal has an address.
    if signal == SIGBUS && info.is_some_and(|it| trace::survive(unsafe { it.si_addr() } as u64)) {
        return;
    }
    // SAFETY: this restores the action that was there before ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    let Some(info) = info else {
        return;
    };
    let was_sent = info.si_code <= libc::SI_USER;
    // SAFETY: a signal that was sent has a sender.
    let is_from_outside = was_sent && unsafe { info.si_pid() } as u32 != std::process::id();
    let has_address = matches!(signal, SIGSEGV | SIGBUS) && !was_sent;
    let mut crash = Crash {
        signal,
        cause: Cause::Sent,
        thread: trace::thread(),
        code: None,
        // SAFETY: these faults have an address, unless their code is the general one.
        address: (has_address && info.si_code != libc::SI_KERNEL)
            .then(|| unsafe { info.si_addr() } as u64),
    };
    if !is_from_outside {
        sys::walk_stack(&mut |address| {
            crash.code = images::holding(address).map(|image| image.code(address));
            crash.code.is_none()
        });
        crash.cause = crash.code.map_or(Cause::Host, |_| Cause::Kernel);
    }
    trace::write_dying(crash);
    // A real fault happens again by itself.
    if was_sent {
        // SAFETY: the call has no precondition.
        unsafe { libc::raise(signal) };
    }
}
