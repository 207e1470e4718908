//! A program behaves the same with and without the library.

use crate::support::*;
use std::process::Command;

/// In KiB, and far less in a release build.
const MOST_STACK_ADDED: u32 = 6;

/// Compares a bare run with one in each mode, and gives the one in the default mode.
#[track_caller]
fn unharmed(program: &Program) -> Run {
    let bare = program.bare();
    let default = program.preloaded();
    assert_eq!(default.done, bare);
    for (name, value) in [
        ("OMPLENS_DEEP", 1),
        ("OMPLENS_SANITIZE", 1),
        ("OMPLENS_REALIGN", 1),
        ("OMPLENS_MMAP", 0),
    ] {
        let run = program.clone().env(name, value).preloaded();
        assert_eq!(run.done, bare, "{name}={value}");
        if !default.traces().is_empty() {
            assert_eq!(run.coverage(), default.coverage(), "{name}={value}");
        }
    }
    default
}

fn hazard(name: &str) -> Program {
    program(22, "hazards.c", &[]).args([name])
}

#[test]
fn many_threads() {
    assert_eq!(
        unharmed(&storm(8000).args([8])).succeeded().coverage(),
        Coverage::whole(8000)
    );
}

#[test]
fn threads_and_fibres_with_small_stacks() {
    let program = program(22, "small_stacks.c", &["-O2"]);
    for kind in ["thread", "fibre"] {
        let with_size = |kibibytes: u32| program.clone().args([kind]).args([kibibytes]);
        let fits = |size: &u32| with_size(*size).bare().status == 0;
        let least = (16..64).find(fits).unwrap();
        // Our hooks' own frames lie there too, and so do the registers that a check saves.
        unharmed(&with_size(least + MOST_STACK_ADDED)).succeeded();
    }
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
            unharmed(&hazard(name)).succeeded().coverage(),
            Coverage::whole(kernels),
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
    assert_eq!(Coverage::of(&report), Coverage::whole(3001));
}

#[test]
fn each_process_that_offloads_after_a_fork_or_exec_gets_a_file() {
    let run = unharmed(&hazard("forks")).succeeded();
    assert_eq!(
        (run.traces().len(), run.coverage()),
        (3, Coverage::whole(8))
    );
    assert_eq!(
        run.omplens(&["layout", "--format", "json"]).json()["layouts"][0]["count"],
        8
    );
    let run = unharmed(&hazard("replaces_itself")).succeeded();
    assert_eq!((run.traces().len(), run.coverage()), (2, Coverage::cut(3)));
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
    assert_eq!(run.coverage().kernels, 2);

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
    assert_eq!(run.coverage(), Coverage::whole(500));
}

#[test]
fn beside_address_sanitizer() {
    let sanitized = program(16, "storm.c", &["-Xarch_host", "-fsanitize=address"])
        .args([50])
        .env("ASAN_OPTIONS", "detect_leaks=0");
    assert_eq!(
        unharmed(&sanitized).succeeded().coverage(),
        Coverage::whole(50)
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
            (&run.done.stdout, run.coverage()),
            (&bare.stdout, Coverage::whole(10))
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
