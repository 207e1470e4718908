//! `omplens run` stands between the user and the program, and changes nothing for either.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

#[test]
fn run_passes_on_stdin_status_and_the_users_preloads() {
    let shell = Program::new("sh")
        .args(["-c", "read line; echo $line $LD_PRELOAD; exit 5"])
        .preload("libm.so.6");
    let mut command = shell.behind(OMPLENS, ["run", "--"]).command();
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"hello\n").unwrap();
    let done = Done::from(child.wait_with_output().unwrap());
    assert_eq!(
        (done.status, done.stdout),
        (5, format!("hello libm.so.6:{}\n", library()))
    );
}

#[test]
fn run_passes_on_signals_and_still_reports() {
    for (signal, whole_group, status) in [
        ("TERM", false, 143),
        ("INT", true, 130),
        ("USR1", false, 138),
    ] {
        let folder = scratch();
        let script = "\"$0\" \"$1\"; exec sleep 60";
        let program = storm(3)
            .behind("sh", ["-c", script])
            .behind(OMPLENS, ["run", "-o", &text(&folder), "--"])
            // A shell starts a background job with SIGINT ignored, and we would inherit that.
            .behind("env", ["--default-signal"]);
        let mut child = program
            .command()
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        let target = format!("{}{}", if whole_group { "-" } else { "" }, child.id());
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {target}")])
            .finish()
            .succeeded();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{signal}");
        assert_contains(&Done::from(output).stderr, "3 kernels");
    }
}

#[test]
fn ctrl_c_on_a_terminal_reaches_the_program_once() {
    let terminal = "
import os, pty, sys
child, terminal = pty.fork()
if not child:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b''
while b'ready' not in seen:
    seen += os.read(terminal, 100)
os.write(terminal, b'\\x03')
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))";
    let counter = "
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [2])
print('ready', flush=True)
first = signal.sigwaitinfo([2])
sys.exit(40 + (first.si_pid == 0) + 2 * bool(signal.sigtimedwait([2], 0.5)))";
    let program = Program::new("/usr/bin/python3")
        .args(["-c", counter])
        .behind(OMPLENS, ["run", "--"])
        .behind("/usr/bin/env", ["--default-signal"]);
    assert_eq!(
        program
            .behind("/usr/bin/python3", ["-c", terminal])
            .bare()
            .status,
        41
    );
}

#[test]
fn run_works_from_paths_with_spaces() {
    let folder = scratch();
    let odd = folder.path().join("my files: 1");
    std::fs::create_dir(&odd).unwrap();
    Command::new("cp")
        .arg(OMPLENS)
        .arg(storm(0).path)
        .arg(&odd)
        .finish()
        .succeeded();
    let mut command = Program::new(odd.join("omplens"))
        .on(22)
        .args(["run", "./storm", "4"])
        .command();
    let done = command
        .env("XDG_CACHE_HOME", &odd)
        .env("TMPDIR", folder.path())
        .current_dir(&odd)
        .finish()
        .succeeded();
    assert_contains(&done.stderr, "4 kernels");
}

#[test]
fn run_explains_static_and_setuid_programs() {
    let empty = source("empty.c", "int main(void) {}");
    assert_contains(
        &Program::new(gcc("static", &empty, &["-static"]))
            .run(&[])
            .succeeded()
            .done
            .stderr,
        "statically linked",
    );
    let folder = scratch();
    let copy = folder.path().join("privileged");
    Command::new("cp")
        .arg("/bin/true")
        .arg(&copy)
        .finish()
        .succeeded();
    // Only root can give a file away; for anyone else, the system has such a program.
    let setuid = match std::os::unix::fs::chown(&copy, Some(65534), None) {
        Ok(()) => std::fs::set_permissions(&copy, PermissionsExt::from_mode(0o4755))
            .map(|()| Program::new(&copy))
            .unwrap(),
        Err(_) => Program::new("/usr/bin/passwd").args(["--help"]),
    };
    assert_contains(&setuid.run(&[]).done.stderr, "is setuid or setgid");
}
