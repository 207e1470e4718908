//! Types are found however the program was built, and wherever it has gone.

use crate::support::*;
use std::fs;
use std::path::Path;
use std::process::Command;

const FAULT: [&str; 1] = ["error misaligned cell->flux"];

/// Builds in a folder of its own, which the test may then disturb.
fn build_in(folder: &Path, llvm: u32, flags: &[&str]) -> Program {
    fs::copy(fixture("cases/mis_through_pointer.c"), folder.join("app.c")).unwrap();
    compiler(llvm, "app.c".as_ref())
        .args(flags)
        .args(["-o", "app"])
        .current_dir(folder)
        .finish()
        .succeeded();
    Program::new(folder.join("app")).on(llvm)
}

fn shell(folder: &Path, script: &str) {
    Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .finish()
        .succeeded();
}

#[test]
fn every_form_of_dwarf() {
    let forms: [&[&str]; 9] = [
        &["-gdwarf-4", "-O1"],
        &["-gdwarf-5", "-O3"],
        &["-g", "-Os", "-no-pie"],
        &["-g", "-gz=zlib"],
        &["-g", "-gdwarf64"],
        &["-g", "-O2", "-ffunction-sections", "-Wl,--gc-sections"],
        &["-g", "-Wl,--build-id=none"],
        &["-gdwarf-4", "-gsplit-dwarf"],
        &["-gdwarf-5", "-gsplit-dwarf", "-O2"],
    ];
    for llvm in [16, 22] {
        for flags in forms {
            let folder = scratch();
            let run = build_in(folder.path(), llvm, flags).preloaded();
            assert_eq!(run.faults(), FAULT, "LLVM {llvm} with {flags:?}");
        }
    }
}

#[test]
fn debug_information_in_other_files() {
    let by_id = "id=$(readelf -n app | sed -n 's/.*Build ID: //p'); mkdir -p \
                 far/.build-id/${id%${id#??}}
                 objcopy --only-keep-debug app far/.build-id/${id%${id#??}}/${id#??}.debug; strip \
                 app";
    for (flags, script) in [
        ("-g", "objcopy --compress-debug-sections=zstd app"),
        (
            "-g",
            "objcopy --only-keep-debug app app.dbg; objcopy --strip-all \
             --add-gnu-debuglink=app.dbg app; mkdir .debug; mv app.dbg .debug",
        ),
        ("-g", by_id),
        ("-gsplit-dwarf", "mkdir far; mv *.dwo far"),
        ("-gsplit-dwarf", "llvm-dwp-22 -e app -o app.dwp; rm *.dwo"),
    ] {
        let folder = scratch();
        let program = build_in(folder.path(), 22, &["-g", flags]);
        shell(folder.path(), &format!("{script}; mkdir -p far"));
        assert_eq!(
            program
                .run(&["--search-path", &text(folder.path().join("far"))])
                .faults(),
            FAULT,
            "{script}"
        );
    }
}

#[test]
fn shared_libraries_and_definitions_in_other_units() {
    let header = "
        struct Cell { Cell(); virtual void grow(); long id; int steps; alignas(32) double flux[4]; \
                  };
        extern Cell shared_cell;";
    let user = "
        void step() {
          #pragma omp target data map(tofrom: shared_cell.steps, shared_cell.flux)
          {}
          #pragma omp target
          {}
        }";
    let definitions = source(
        "cell.cpp",
        &format!("{header} Cell::Cell() {{}} void Cell::grow() {{}} Cell shared_cell;"),
    );
    for flag in ["-O0", "-fdebug-types-section"] {
        let library = offload(
            22,
            &source("step.cpp", &format!("{header}\n{user}")),
            &["-g", flag, "-shared", "-fPIC", &text(&definitions)],
        );
        let program = offload(
            22,
            &source("main.cpp", "void step(); int main() { step(); }"),
            &[&text(&library.path)],
        );
        assert_eq!(
            program.run(&[]).faults(),
            ["error misaligned shared_cell.flux"],
            "{flag}"
        );
    }
}

#[test]
fn a_rebuilt_binary_is_noticed_and_a_moved_one_is_found() {
    for link in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let folder = scratch();
        let run = build_in(folder.path(), 22, &["-g", link]).preloaded();
        shell(folder.path(), "mkdir old; mv app old");
        assert_contains(&run.omplens(&["report"]).stdout, "app was not found");
        build_in(folder.path(), 22, &["-g", "-O1", link]);
        shell(folder.path(), "touch -d tomorrow app");
        assert_contains(
            &run.omplens(&["report"]).stdout,
            "app was rebuilt since the run",
        );
        assert_eq!(run.faults(), [""; 0]);
        let found = run.omplens(&["report", "--search-path", &text(folder.path().join("old"))]);
        assert_contains(&found.stdout, "`cell->flux` needs 32-byte alignment");
    }
}

#[test]
fn a_run_leaves_enough_for_the_same_report_elsewhere() {
    let folder = scratch();
    let run = build_in(folder.path(), 22, &["-g"]).run(&[]);
    let outputs = || {
        [
            &["report"][..],
            &["report", "--format", "json"],
            &["layout"],
            &["access"],
        ]
        .map(|command| run.omplens(command).stdout)
    };
    let before = outputs();
    drop(folder);
    assert_eq!(outputs(), before);
    assert_contains(
        &before[0],
        "| #pragma omp target map(tofrom: cell->steps, cell->flux)",
    );
}

#[test]
fn without_g_there_are_still_function_line_offsets_and_padding() {
    for llvm in VERSIONS {
        let run = offload(llvm, &fixture("cases/clean_padded_partial_struct.c"), &[])
            .run(&[])
            .succeeded();
        assert_contains(
            &run.done.stderr,
            "line 12 in `main`: bytes 4 to 16 of a struct are mapped, after 4 of padding",
        );
        assert_contains(&run.done.stderr, "-g would add types");
        let layout = &run.omplens(&["layout", "--format", "json"]).json()["layouts"][0];
        assert_eq!(
            (
                number(&layout["padding"]),
                number(&layout["rows"][1]["device_offset"])
            ),
            (4, 8)
        );
    }
    let lines_only = offload(
        22,
        &fixture("cases/clean_padded_partial_struct.c"),
        &["-gline-tables-only"],
    )
    .run(&[]);
    assert_contains(&lines_only.done.stderr, "alignment was not checked");
}
