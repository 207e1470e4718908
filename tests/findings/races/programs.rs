//! Each program in `races/` gets the finding that its header names. The headers are those of
//! `kernels/`.

use crate::findings::cases::{Case, check_all};
use crate::findings::kernels::apply_advice;
use crate::support::*;

fn cases() -> Vec<Case> {
    Case::in_folder("races", "")
}

fn case(name: &str) -> Program {
    offload(22, &fixture("races").join(name), &["-g", "-O0"])
}

#[test]
fn unoptimised() {
    check_all(&cases(), &[14, 19, 22], "-O0", &["--sanitize"]);
}

#[test]
fn optimised() {
    check_all(&cases(), &[16, 22], "-O2", &["--sanitize"]);
}

#[test]
fn every_compilers_constructs_are_served() {
    let cases = ["clean_every_construct", "clean_tile"].map(|it| Case::in_folder("races", it));
    check_all(
        &Vec::from_iter(cases.into_iter().flatten()),
        &VERSIONS,
        "-O0",
        &["--sanitize"],
    );
}

#[test]
fn the_advice_mends_each_program() {
    cases().iter().for_each(apply_advice);
}

#[test]
fn every_run_gives_the_same_report() {
    let program = case("race_starts_late.c");
    let findings = |threads| {
        program
            .clone()
            .env("OMP_NUM_THREADS", threads)
            .run(&["--sanitize"])
            .findings("data-race")
    };
    let first = findings(1);
    assert_eq!(first.len(), 1);
    assert_eq!(findings(2), first);
    assert_eq!(findings(7), first);
}

#[test]
fn skipping_races_keeps_the_exact_counts() {
    for name in [
        "clean_tile_with_barriers.c",
        "clean_spin_waits.c",
        "clean_fortran_loops.f90",
    ] {
        case(name)
            .run(&["--sanitize", "--skip", "host,races"])
            .succeeded();
    }
    let run = case("race_missing_reduction.c").run(&["--sanitize", "--skip", "races"]);
    assert_eq!(run.faults(), [""; 0]);
    assert_contains(
        &run.done.stderr,
        "were not looked for, because of --skip races",
    );
    assert_eq!(run.report()["processes"][0]["checked_races"], false);
}

#[test]
fn a_run_without_it_says_that_a_kernel_got_too_few_threads() {
    const TOO_FEW: &str = "got fewer teams or threads than the clauses ask for";
    for llvm in [14, 22] {
        let program = offload(
            llvm,
            &fixture("races/clean_grid_of_threads.c"),
            &["-g", "-O0"],
        );
        let few = program.clone().env("KMP_TEAMS_THREAD_LIMIT", 8);
        let run = few.run(&[]);
        assert_eq!(run.done.status, 1);
        assert_contains(&run.done.stderr, TOO_FEW);
        assert!(
            !few.run(&["--sanitize"])
                .succeeded()
                .done
                .stderr
                .contains(TOO_FEW)
        );
    }
    assert_contains(
        &case("clean_fortran_loops.f90").run(&[]).done.stderr,
        TOO_FEW,
    );
    assert!(
        !case("clean_every_construct.c")
            .env("KMP_TEAMS_THREAD_LIMIT", 3)
            .run(&[])
            .done
            .stderr
            .contains(TOO_FEW)
    );
}

#[test]
fn what_is_left_to_libomp_or_not_looked_at_is_named() {
    let said = |name| case(name).run(&["--sanitize"]).succeeded().done.stderr;
    let unserved = said("clean_doacross.c");
    assert_contains(
        &unserved,
        "ran on libomp's threads, and races were not looked for",
    );
    assert_contains(&unserved, "`__kmpc_doacross_");
    assert_contains(
        &said("clean_every_construct.c"),
        "races between the tasks of one thread",
    );
}

#[test]
fn a_copy_of_the_trace_folder_tells_atomics_without_the_source() {
    let project = Project::new(
        22,
        "atomics.c",
        Case::read(&fixture("races/clean_atomics.c")).source,
    );
    let run = project.check();
    assert!(!run.records("conflict").is_empty());
    drop(project);
    assert!(run.findings("data-race").is_empty());
}

#[test]
fn without_debug_information_a_sum_is_still_a_race_and_an_atomic_is_none() {
    let faults = |name| {
        offload(22, &fixture("races").join(name), &["-O0"])
            .run(&["--sanitize"])
            .faults()
    };
    assert_eq!(faults("race_missing_reduction.c").len(), 1);
    assert_eq!(faults("clean_atomics.c"), [""; 0]);
}
