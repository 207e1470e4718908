//! `--realign` gives each mapping its host address modulo 256, and changes nothing else.

use crate::support::*;

/// It exits with this where it computes the right values at other addresses.
const MISPLACED: i32 = 1;

fn placements(llvm: u32) -> Program {
    offload(llvm, &fixture("programs/realign.c"), &["-O1"])
}

#[track_caller]
fn is_realigned(program: &Program, options: &[&str]) {
    assert_eq!(program.bare().status, MISPLACED);
    let run = program.run(&[&["--realign"], options].concat()).succeeded();
    assert!(
        !run.done.stderr.contains("--realign"),
        "{}",
        run.done.stderr
    );
    assert_eq!(run.faults(), [""; 0]);
}

#[test]
fn on_the_host_plugin() {
    for llvm in VERSIONS {
        is_realigned(&placements(llvm), &[]);
    }
}

#[test]
fn on_the_cuda_plugin() {
    for llvm in [19, 22] {
        is_realigned(&placements(llvm).on_cuda().env("STANDIN_RUN", 1), &[]);
    }
}

#[test]
fn beside_the_other_modes_and_without_a_trace() {
    is_realigned(&placements(22), &["--deep"]);
    is_realigned(&placements(22), &["--sanitize"]);
    let untraced = placements(22).env("OMPLENS_TRACE", "off");
    untraced.env("OMPLENS_REALIGN", 1).preloaded().succeeded();
}

#[test]
fn the_help_offers_it_and_the_finding_stays() {
    let faulty = offload(22, &fixture("cases/mis_alignas32_member.c"), &["-g"]);
    let plain = faulty.run(&[]).findings("misaligned");
    assert_contains(string(&plain[0]["help"]), "--realign");
    let moved = faulty
        .run(&["--realign"])
        .succeeded()
        .findings("misaligned");
    assert_eq!(moved[0]["severity"], "error");
    assert_contains(&moved[0]["notes"].to_string(), "--realign gave it");
}

#[test]
fn what_it_cannot_move_is_named() {
    let packed = offload(16, &fixture("cases/mis_firstprivate_packing.cpp"), &["-g"]);
    assert_contains(
        &packed.run(&["--realign"]).done.stderr,
        "--realign could not move `",
    );
}
