//! Each program in `host/` gets the finding that its header names. The headers are those of
//! `kernels/`.

use super::{STALE, accused};
use crate::findings::cases::{Case, check_all};
use crate::findings::kernels::apply_advice;
use crate::support::*;

fn cases() -> Vec<Case> {
    Case::in_folder("host", "")
}

fn case(name: &str) -> Program {
    offload(22, &fixture("host").join(name), &["-g", "-O0"])
}

#[test]
fn unoptimised() {
    check_all(&cases(), &[14, 19, 22], "-O0", &["--sanitize"]);
}

#[test]
fn optimised() {
    check_all(&cases(), &[22], "-O2", &["--sanitize"]);
}

#[test]
fn the_advice_mends_each_program() {
    cases().iter().for_each(apply_advice);
}

#[test]
fn a_finding_names_the_read_the_write_and_the_directive_that_copied_nothing() {
    let said = case("stale_host_after_address_taken.c").run(&["--sanitize"]);
    for part in [
        "int wrong = result[63] != 63;",
        "a kernel writes it here",
        "this `from` copied nothing, because `result` stayed mapped",
    ] {
        assert_contains(&said.done.stderr, part);
    }
}

#[test]
fn a_lost_sum_is_found_without_it() {
    for name in [
        "stale_host_sum_is_firstprivate.c",
        "stale_host_shared_scalar.cpp",
    ] {
        assert_eq!(case(name).run(&[]).findings("stale-on-host").len(), 1);
    }
    assert_eq!(
        case("clean_scalars_as_temporaries.c").run(&[]).faults(),
        [""; 0]
    );
}

#[test]
fn a_device_read_that_the_compiler_adds_is_named_and_is_no_finding() {
    let code = "int main(void) {
          long width = 3, area = 0;
          #pragma omp target data map(to: width) use_device_addr(width)
          #pragma omp target has_device_addr(width) map(from: area)
          area = width * width;
          return area != 9;
        }";
    let run = |llvm| snippet(llvm, "area.c", code).run(&["--sanitize"]);

    let old = run(15).succeeded();
    assert!(old.findings("address-mixup").is_empty());
    assert_contains(&old.done.stderr, "build with clang 16 or later");
    assert!(!run(16).succeeded().done.stderr.contains("has_device_addr"));
}

#[test]
fn a_buffer_may_be_written_out_with_unset_pages_unless_it_has_no_other() {
    let code = r#"#include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          int *buffer = calloc(4096, sizeof *buffer);
          #pragma omp target map(from: buffer[0:4096])
          for (int i = FIRST; i < LAST; i++) buffer[i] = i;
          fwrite(buffer, sizeof *buffer, 4096, fopen("/dev/null", "w"));
        }"#;
    let faults = |first, last| {
        let code = format!("#define FIRST {first}\n#define LAST {last}\n{code}");
        let program = snippet(22, "buffer.c", &code);
        program.run(&["--sanitize"]).succeeded().faults()
    };
    assert_eq!(faults(0, 10), [""; 0]);
    assert_eq!(faults(4000, 4096), [""; 0]);
    assert_eq!(faults(0, 0).len(), 1);
}

#[test]
fn it_can_be_skipped_and_the_report_says_so() {
    let program = case("stale_host_read_in_region.c");
    let checked = program.run(&["--sanitize"]);
    assert_eq!(checked.report()["processes"][0]["checked_host"], true);

    let by_option = program.run(&["--sanitize", "--skip", "host"]);
    let by_variable = program
        .env("OMPLENS_SANITIZE", 1)
        .env("OMPLENS_SKIP", "host");
    for run in [by_option, by_variable.preloaded()] {
        assert_eq!(run.faults(), [""; 0]);
        let report = run.omplens(&["report"]).succeeded().stdout;
        assert_contains(&report, "were not checked, because of --skip host");
        let summary = &run.report()["processes"][0];
        assert_eq!(summary["checked_host"], false);
        assert_eq!(summary["checked_kernels"], 3);
    }
}

#[test]
fn history_shows_which_side_wrote_and_read() {
    let code = "int main(void) {
          static double u[8];
          #pragma omp target data map(to: u)
          {
            #pragma omp target
            u[3] = 1;
            #pragma omp target update from(u)
            volatile double seen = u[3];
          }
        }";
    let run = snippet(22, "sides.c", code).run(&["--sanitize"]);
    let story = run.omplens(&["history", "u"]).succeeded().stdout;
    for (start, end) in [
        ("kernels wrote it at", "sides.c:6"),
        ("the host read it at", "sides.c:8"),
    ] {
        let is_it = |line: &str| line.starts_with(start) && line.ends_with(end);
        assert!(story.lines().any(is_it), "{story}");
    }
    let accesses = &run.ask(&["history", "u"])["accesses"];
    let sides = Vec::from_iter(list(accesses).iter().map(|it| string(&it["side"])));
    assert_eq!(sides, ["device", "host"]);
}

#[test]
fn code_that_cannot_be_checked_runs_unchanged_and_is_named() {
    let code = r#"
        __attribute__((noinline)) static double odd(double *values, long count) {
          __asm__ volatile("1: loop 1b" : "+c"(count));
          return values[3];
        }
        int main(void) {
          STALE(unseen);
          STALE(seen);
          return odd(unseen, 5) + seen[3];
        }"#;
    let program = snippet(22, "odd.c", &[STALE, code].concat());
    let run = program.run(&["--sanitize"]).succeeded();
    assert_eq!(Vec::from_iter(accused(&run)), ["seen"]);
    assert_contains(
        &run.done.stderr,
        "the host's accesses in `odd` were not checked",
    );
}
