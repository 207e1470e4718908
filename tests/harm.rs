//! A program behaves the same with and without the library.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Compares a bare run with one in each mode, and gives the one in the default mode.
#[track_caller]
fn unharmed(program: &Program) -> Run {
    let bare = program.bare();
    let modes = [
        ("OMPLENS_DEEP", 1),
        ("OMPLENS_MMAP", 0),
        ("OMPLENS_DEEP", 0),
    ]
    .map(|(name, value)| {
        let run = program.clone().env(name, value).preloaded();
        assert_eq!(
            (&run.done.stdout, &run.done.stderr, run.done.status),
            (&bare.stdout, &bare.stderr, bare.status),
            "{name}={value}"
        );
        run
    });
    let [deep, unmapped, default] = modes;
    if !default.traces().is_empty() {
        assert_eq!(
            [
                deep.kernels_and_completeness(),
                unmapped.kernels_and_completeness()
            ],
            [default.kernels_and_completeness(); 2]
        );
    }
    default
}

fn hazard(name: &str) -> Program {
    program(22, "hazards.c", &[]).args([name])
}

#[test]
fn many_threads() {
    assert_eq!(
        unharmed(&storm(8000).args([8]))
            .succeeded()
            .kernels_and_completeness(),
        (8000, true)
    );
}

#[test]
fn single_process_hazards() {
    for (name, kernels) in [
        ("errors_are_kept", 3001),
        ("probes_fail_as_usual", 0),
        ("deferred_tasks", 64),
        ("closes_everything_and_moves", 3001),
        ("closes_stdout", 3000),
        ("cancels_a_thread", 3001),
        ("in_exit_handlers", 2),
        ("threads_and_handlers", 1),
    ] {
        assert_eq!(
            unharmed(&hazard(name))
                .succeeded()
                .kernels_and_completeness(),
            (kernels, true),
            "{name}"
        );
    }
}

#[test]
fn a_relative_trace_folder_survives_a_change_of_directory() {
    let folder = scratch();
    hazard("closes_everything_and_moves")
        .preload(library())
        .command()
        .current_dir(&folder)
        .finish()
        .succeeded();
    let report = omplens()
        .args(["report", "--format", "json"])
        .arg(folder.path().join("omplens-trace"))
        .finish()
        .json();
    assert_eq!(kernels_and_completeness(&report), (3001, true));
}

#[test]
fn each_process_that_offloads_after_a_fork_or_exec_gets_a_file() {
    let run = unharmed(&hazard("forks")).succeeded();
    assert_eq!(
        (run.traces().len(), run.kernels_and_completeness()),
        (3, (8, true))
    );
    assert_eq!(
        run.omplens(&["layout", "--format", "json"]).json()["layouts"][0]["count"],
        8
    );
    let run = unharmed(&hazard("replaces_itself")).succeeded();
    assert_eq!(
        (run.traces().len(), run.kernels_and_completeness()),
        (2, (3, false))
    );
}

#[test]
fn fork_while_another_thread_records() {
    // No bare run: the runtime's own routine can deadlock in such a child.
    for deep in [0, 1] {
        let run = hazard("forks_while_recording")
            .env("OMPLENS_DEEP", deep)
            .preloaded()
            .succeeded();
        assert_eq!((run.done.stdout.as_str(), run.traces().len()), ("0\n", 101));
    }
}

#[test]
fn hooks_before_our_constructors_and_after_our_destructors() {
    let code = "
        int increment(int);
        __attribute__((constructor)) static void early(void) { increment(1); }
        __attribute__((destructor)) static void late(void) { increment(1); }";
    let inner = program(22, "extension.c", &["-shared", "-fPIC"]);
    let outer = gcc(
        "libouter.so",
        &source("outer.c", code),
        &["-shared", &text(&inner.path), "-Wl,--allow-shlib-undefined"],
    );
    let run = unharmed(
        &Program::new("/bin/true")
            .on(22)
            .env("LD_BIND_NOW", 1)
            .preload(&outer),
    );
    assert_eq!(run.kernels_and_completeness().0, 2);

    let asks = "
        __attribute__((weak)) int omp_target_is_accessible(const void *, unsigned long, int);
        __attribute__((constructor, destructor)) static void ask(void) { \
                omp_target_is_accessible(ask, 1, -1); }";
    let asker = gcc("libasker.so", &source("asker.c", asks), &["-shared"]);
    let main = gcc(
        "main",
        &source("empty.c", "int main(void) {}"),
        &["-Wl,--no-as-needed", &text(asker)],
    );
    let run = Program::new(main).preloaded().succeeded();
    assert_eq!(
        (run.records("query").len(), run.records("end").len()),
        (2, 1)
    );
    assert!(run.trace().lines().last().unwrap().starts_with("{\"end\""));
}

#[test]
fn beside_jemalloc() {
    let run = unharmed(
        &storm(500)
            .args([2])
            .preload("/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"),
    )
    .succeeded();
    assert_eq!(run.kernels_and_completeness(), (500, true));
}

#[test]
fn beside_address_sanitizer() {
    let sanitized = program(16, "storm.c", &["-Xarch_host", "-fsanitize=address"])
        .args([50])
        .env("ASAN_OPTIONS", "detect_leaks=0");
    assert_eq!(
        unharmed(&sanitized).succeeded().kernels_and_completeness(),
        (50, true)
    );
    let with_gcc = gcc(
        "sanitized",
        &source("empty.c", "int main(void) {}"),
        &["-fsanitize=address"],
    );
    unharmed(&Program::new(with_gcc).env("ASAN_OPTIONS", "detect_leaks=0")).succeeded();
}

#[test]
fn beside_an_ompt_tool_that_also_interposes() {
    let headers = format!("-I{}", text(runtime(22).join("clang/22/include")));
    let tool = gcc(
        "libtool.so",
        &fixture("programs/ompt_tool.c"),
        &["-shared", "-w", &headers],
    );
    let bare = storm(10).preload(&tool).bare();
    assert!(
        bare.stdout.contains("operations, 10 launches") && !bare.stdout.contains("\n0 operations"),
        "{}",
        bare.stdout
    );
    for program in [
        storm(10).preload(&tool),
        storm(10).preload(library()).preload(&tool),
    ] {
        let run = program.preloaded().succeeded();
        assert_eq!(
            (&run.done.stdout, run.kernels_and_completeness()),
            (&bare.stdout, (10, true))
        );
    }
}

#[test]
fn a_process_that_never_offloads_is_left_alone() {
    let status =
        "grep -E '^(Threads|SigCgt|SigIgn|SigBlk)' /proc/$$/status; ls /proc/$$/fd; exit 3";
    let python = "import ctypes, ssl; print([l for l in open('/proc/self/status') if \
                  l.startswith(('Threads', 'SigCgt'))])";
    for program in [
        Program::new("sh").args(["-c", &status.replace("$$", "self")]),
        Program::new("/usr/bin/python3").args(["-c", python]),
        Program::new("mpirun.mpich").args(["-n", "2", "true"]),
    ] {
        assert_eq!(
            unharmed(&program).folder.path().read_dir().unwrap().count(),
            0
        );
    }
}

#[test]
fn the_exported_symbols_are_pinned() {
    let symbols = Command::new("nm")
        .args(["-D", "--defined-only", "-j", library()])
        .env("LC_ALL", "C")
        .finish()
        .succeeded();
    assert_eq!(
        symbols.stdout,
        std::fs::read_to_string(fixture("frozen/exports.txt")).unwrap()
    );
}

#[test]
fn run_passes_on_stdin_status_and_the_users_preloads() {
    let shell = Program::new("sh")
        .args(["-c", "read line; echo $line $LD_PRELOAD; exit 5"])
        .preload("libm.so.6");
    let mut command = shell
        .behind(OMPLENS, ["run", "--error-exitcode", "9", "--"])
        .command();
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
            .behind(OMPLENS, ["run", "-o", &text(&folder), "--"]);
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
        .behind(OMPLENS, ["run", "--"]);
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
