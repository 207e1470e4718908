//! `omplens flags`.

use crate::support::*;
use std::process::Command;

fn flags(compiler: &str, libraries: &str) -> Done {
    let mut command = omplens();
    command.args(["flags", compiler]).env_remove("LIBRARY_PATH");
    command.env("LD_LIBRARY_PATH", libraries).finish()
}

#[test]
fn the_options_compile_link_and_run_with_nothing_else() {
    // The runtime of another version comes first, and must be passed over.
    let libraries = INSTALLED.map(|llvm| text(runtime(llvm))).join(":");
    for llvm in INSTALLED {
        let clang = format!("clang-{llvm}");
        let printed = flags(&clang, &libraries).succeeded();
        assert_eq!((printed.stdout.lines().count(), &*printed.stderr), (1, ""));

        let folder = scratch();
        let script = "$0 -Werror $1 -c \"$2\" && $0 -Werror $1 ramp.o -o ramp";
        let mut shell = Command::new("sh");
        shell.args(["-c", script, &clang, &printed.stdout]);
        shell.arg(repository().join("examples/ramp.c"));
        shell.current_dir(&folder).finish().succeeded();
        let mut program = Program::new(folder.path().join("ramp"));
        // Unpacked, this version cannot find its own plugins.
        if llvm == 16 {
            program = program.libraries(runtime(llvm));
        }
        let run = program.run(&["--sanitize"]);
        assert_eq!(run.faults(), ["error out-of-bounds ramp"], "{llvm}");
    }
}

#[test]
fn flang_23_is_refused_with_the_reason() {
    let folder = scratch();
    let script = "printf '#!/bin/sh\\nflang-22 \"$@\" | sed s/22/23/\\n' >flang; chmod +x flang";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(&folder);
    shell.finish().succeeded();
    let done = flags(&text(folder.path().join("flang")), "");
    assert_eq!((done.status, &*done.stdout), (2, ""));
    assert_contains(&done.stderr, "flang 23 cannot build for the host plugin");
}

#[test]
fn what_is_missing_is_named() {
    for (compiler, cause) in [
        ("no-such-clang", "there is no compiler no-such-clang"),
        ("gcc", "gcc is not clang or flang"),
        ("clang-16", "the libomptarget of LLVM 16 is neither beside"),
    ] {
        let done = flags(compiler, &text(runtime(19)));
        assert_eq!((done.status, &*done.stdout), (2, ""));
        assert_contains(&done.stderr, cause);
    }
}
