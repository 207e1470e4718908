//! Runtimes that are no tested release, zero-copy, and runs that could not be checked.

use crate::findings::cases::{Case, listing};
use crate::support::*;
use serde_json::json;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

fn case(llvm: u32, name: &str) -> Program {
    offload(llvm, &fixture("cases").join(name), &["-g", "-O0"])
}

/// A copy of a program that needs its runtime under another name.
fn relinked(program: &Program, old: &str, new: &str, folder: &TempDir) -> Program {
    let copy = folder.path().join("app");
    let mut patchelf = Command::new("patchelf");
    patchelf.args(["--replace-needed", old, new, "--output"]);
    patchelf.args([&copy, &program.path]).finish().succeeded();
    Program::new(copy).libraries(folder)
}

/// An LLVM 19 program, on that runtime under a name such as vendors and development builds use.
fn renamed(program: &Program, soname: &str, folder: &TempDir) -> Program {
    const OWN_NAME: &str = "libomptarget.so.19.1";
    let mut patchelf = Command::new("patchelf");
    patchelf.args(["--set-soname", soname, "--output"]);
    patchelf.args([folder.path().join(soname), runtime(19).join(OWN_NAME)]);
    patchelf.finish().succeeded();
    relinked(program, OWN_NAME, soname, folder).on(19)
}

#[test]
fn a_runtime_is_known_by_its_exports_whatever_its_name() {
    for soname in [
        "libomptarget.so.19git",
        "libomptarget.so.99.1",
        "libomptarget.so",
    ] {
        let folder = scratch();
        let run = renamed(&case(19, "mis_alignas32_member.c"), soname, &folder).run(&[]);
        assert_eq!(run.faults(), ["error misaligned c.flux"]);
        assert_contains(&run.done.stderr, &format!("never tested on {soname} ("));
        assert_contains(&run.done.stderr, "with the exports of LLVM 19");

        // LLVM 14 would misalign this one.
        let program = renamed(&case(19, "mis_firstprivate_packing.cpp"), soname, &folder);
        assert_eq!(program.run(&[]).faults(), [""; 0]);
        let mut binary = omplens();
        binary
            .args(["binary", "--format", "json"])
            .arg(&program.path);
        let described = binary.finish().succeeded().json();
        assert_eq!(described["files"][0]["llvm"], json!(null));
        assert_eq!(described["files"][0]["obstacle"], json!(null));
    }
}

#[test]
fn nothing_is_written_to_an_untested_runtimes_device() {
    let program = case(19, "uninit_from_partial_write.c").env("LIBOMPTARGET_INFO", 32);
    let copies_in = |done: &Done| done.stderr.matches("from host to device").count();
    let own = copies_in(&program.bare());
    assert!(copies_in(&program.run(&["--deep"]).done) > own);

    let folder = scratch();
    let untested = renamed(&program, "libomptarget.so.19git", &folder).env("LIBOMPTARGET_INFO", 32);
    let run = untested.run(&["--sanitize"]);
    assert_eq!(copies_in(&run.done), own);
    assert_contains(&run.done.stderr, "unchecked: --sanitize could not check");
}

#[test]
fn on_an_untested_runtime_observed_addresses_decide() {
    // Only the older padding rule misaligns it. Each trace is given the other one's.
    for (ran, claimed, faults) in [(16, 19, 1), (19, 16, 0)] {
        let run = case(ran, "mis_double2_member.c").preloaded();
        let trace = run.trace().replace(
            &format!("\"llvm\":{ran}"),
            &format!("\"llvm\":{claimed},\"untested\":true"),
        );
        fs::write(&run.traces()[0], trace).unwrap();
        assert_eq!(run.faults().len(), faults);
        let report = run.omplens(&["report"]).stdout;
        assert_contains(&report, "only the runs whose addresses were observed");
        assert_eq!(report.contains("this address was observed"), faults == 1);
    }
}

#[test]
#[cfg_attr(not(feature = "slow-tests"), ignore = "scripts/test --all runs it")]
fn llvm_23_translates_a_virtual_call_on_an_object_of_the_hosts() {
    let routine = repository().join("inspector/device/virtual_calls.c");
    let routine = text(gcc("virtual_calls.o", &routine, &["-c", "-g0"]));
    let source = fixture("kernels/ptr_virtual_call.cpp");
    let program = offload(23, &source, &["-g", "-Xoffload-linker", &routine]);
    let run = program.run(&["--sanitize"]).succeeded();
    assert_eq!(run.faults(), [""; 0]);
    assert_eq!(run.report()["summary"]["checked"], true);
}

#[test]
#[cfg_attr(not(feature = "slow-tests"), ignore = "scripts/test --all runs it")]
fn intels_runtime_is_recognised_and_judged_by_what_it_does() {
    let mut failures = String::new();
    for prefix in ["mis_", "clean_", "ext_"] {
        for case in Case::all(prefix).iter().filter(|it| it.builds_on(22)) {
            let folder = scratch();
            let program = offload(22, &case.path, &["-g", "-O0"]);
            let program = relinked(&program, "libomptarget.so.22.1", "libomptarget.so", &folder);
            // The program and its device image still ask for LLVM's libraries by name.
            for (name, own) in [
                ("libomp.so.5", "libiomp5.so"),
                ("libomptarget.so.22.1", "libomptarget.so"),
            ] {
                let link = folder.path().join(name);
                std::os::unix::fs::symlink(tool("intel/lib").join(own), link).unwrap();
            }
            let program = program.libraries(tool("intel/lib"));
            let run = program.run(&["--deep"]);
            assert_contains(&run.done.stderr, "Intel's fork");
            let report = run.report();
            // It pads less than the release whose exports it has, as the kernel itself then sees.
            let is_seen_misaligned =
                run.done.status != 0 && run.done.stderr.contains("this address was observed");
            let is_unobservable = run.done.stderr.contains("buffer of firstprivate items");
            // It does not attach a `declare target` pointer as clang 22 asks.
            let really_crashes =
                || !run.findings("kernel-crash").is_empty() && program.bare().status != 0;
            if !case.holds(22, &report)
                && !is_seen_misaligned
                && !is_unobservable
                && !really_crashes()
            {
                let status = run.done.status;
                failures += &format!("{} ({status}):\n{}", text(&case.path), listing(&report));
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn automatic_zero_copy_is_noticed() {
    let header = text(fixture("programs/zero_copy.h"));
    let cases = [
        "mis_alignas32_member.c",
        "ptr_never_mapped.c",
        "clean_nested_regions.c",
    ];
    for name in cases {
        let path = fixture("cases").join(name);
        let program = offload(22, &path, &["-g", "-include", &header]);
        for mode in [&[][..], &["--sanitize"]] {
            let run = program.run(mode);
            let report = run.report();
            assert_eq!(run.records("zero_copy").len(), 1, "{name}");
            assert_eq!(report["findings"], json!([]), "{name}");
            assert_eq!(report["transfers"], json!([]), "{name}");
            assert_contains(&run.done.stderr, "automatic zero-copy");
        }
    }
}

fn with_libgomp() -> Program {
    let code = "int main(int argc, char **argv) {
        if (argc > 1) {
        #pragma omp target map(argc)
        argc = 1;
        }
        return argc - 1;
        }";
    let flags = ["-fopenmp", "-foffload=disable"];
    Program::new(gcc("gomp", &source("gomp.c", code), &flags))
}

#[test]
fn offloading_through_libgomp_is_unchecked_in_every_form() {
    let options = ["--error-exitcode", "9"];
    let idle = with_libgomp().run(&options);
    assert_eq!(idle.done.status, 9);
    assert_contains(&idle.done.stderr, "never offloaded");

    let program = with_libgomp().args(["offload"]);
    program.run(&[]).succeeded();
    let run = program.run(&options);
    assert_eq!(run.done.status, 9);
    let report = run.omplens(&["report"]);
    assert_eq!(report.status, 2);
    for said in [&run.done.stderr, &report.stdout] {
        assert!(!said.contains("0 errors"), "{said}");
        assert_contains(said.lines().last().unwrap(), "unchecked: gomp");
    }
    assert_eq!(run.report()["summary"]["checked"], false);
    let sarif = run.omplens(&["report", "--format", "sarif"]).json();
    assert_eq!(
        sarif["runs"][0]["invocations"][0]["executionSuccessful"],
        false
    );
    assert_contains(
        &run.omplens(&["report", "--format", "html"]).stdout,
        "unchecked: gomp",
    );
}

#[test]
fn what_gcc_hides_in_a_binary_is_unknown() {
    let binary = |format| {
        let mut command = omplens();
        command
            .args(["binary", "--format", format])
            .arg(with_libgomp().path);
        command.finish().succeeded()
    };
    assert_contains(&binary("text").stdout, "device images: unknown");
    assert_eq!(binary("json").json()["files"][0]["images"], json!(null));
}

#[test]
fn a_program_that_cannot_be_preloaded_into_is_unchecked() {
    let empty = source("empty.c", "int main(void) {}");
    let program = Program::new(gcc("static", &empty, &["-static"]));
    let run = program.run(&["--error-exitcode", "9"]);
    assert_eq!(run.done.status, 9);
    assert_contains(&run.done.stderr, "unchecked: no trace");
}

#[test]
fn run_fails_at_the_level_that_is_asked_for() {
    let program = case(22, "mis_overaligned_array.c");
    let status = |level| {
        let quiet = program.clone().behind("sh", ["-c", "\"$0\"; true"]);
        quiet
            .run(&["--error-exitcode", "9", "--fail-on", level])
            .done
            .status
    };
    assert_eq!(["error", "warning", "note"].map(status), [0, 9, 9]);
    let alone = program.run(&["--fail-on", "warning"]);
    assert_contains(&alone.done.stderr, "only together with --error-exitcode");
}
