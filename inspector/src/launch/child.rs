//! Waits for the program, and outlives the signals that end it so that there is still a report.

use crate::os;
use nix::sys::signal::{self, SigSet, SigmaskHow, Signal::*};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

/// A shell adds this to the signal that ended a program.
pub const SIGNALLED: i32 = 128;

/// Gives the exit status as a shell would.
pub fn run(mut command: Command) -> io::Result<u8> {
    let watched = SigSet::from_iter([
        SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGURG,
    ]);
    let before = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?;
    os::tie_to_us(&mut command, before);
    let mut child = command.spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let Some(received) = signals.read_signal()? else {
            continue;
        };
        let signal = signal::Signal::try_from(received.ssi_signo as i32)?;
        // The terminal sends Ctrl-C to the program too.
        let from_terminal =
            received.ssi_code == nix::libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
        if signal != SIGCHLD && !from_terminal {
            let _ = signal::kill(Pid::from_raw(child.id() as i32), signal);
        }
    };
    // What ended the program may still be queued for us. A later Ctrl-C ends the report as usual.
    let queued = SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK)?;
    while queued.read_signal()?.is_some() {}
    before.thread_set_mask()?;
    Ok(shell_status(status))
}

pub fn shell_status(status: ExitStatus) -> u8 {
    let signalled = SIGNALLED + status.signal().unwrap_or(0);
    status.code().unwrap_or(signalled) as u8
}
