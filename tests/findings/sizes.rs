//! Arrays and runs of real sizes, and the limits that remain.

use crate::support::*;
use std::process::Command;

fn report(name: &str) -> String {
    let program = offload(22, &fixture("programs/sizes.c"), &["-g", "-O1"]);
    let run = program.args([name]).run(&["--deep", "--notes"]).succeeded();
    run.done.stderr
}

#[test]
fn the_last_bytes_of_a_gibibyte_are_compared() {
    for (name, evidence) in [
        (
            "unsent_at_the_end",
            "the host changed 2 bytes of 1073741824, starting in `field[134217727]`",
        ),
        (
            "lost_at_the_end",
            "the device changed 2 bytes of 1073741824, starting in `field[134217726]`",
        ),
        (
            "unwritten_at_the_end",
            "never written, starting at `field[5242879]`",
        ),
        ("unsent_in_the_last_of_many", "starting in `field[1048576]`"),
    ] {
        assert_contains(&report(name), evidence);
    }
}

#[test]
fn a_halo_exchange_far_into_an_array_is_clean_and_fully_judged() {
    let report = report("halo_exchange");
    assert!(
        !report.contains("stale-on-") && !report.contains("not compared"),
        "{report}"
    );
}

#[test]
fn a_host_pointer_is_found_far_into_an_array() {
    assert_contains(
        &report("pointer_far_into_an_array"),
        "warning[unattached-pointer]: the kernel receives `cells[].data`",
    );
}

#[test]
fn each_limit_that_is_hit_is_named() {
    for (name, limit) in [
        (
            "both_sides_change_a_page",
            "`field` (sizes.c:64) were not compared in the pages that both sides had changed",
        ),
        ("many_pointers", "only the first 4096 bytes of `rows`"),
    ] {
        assert_contains(&report(name), limit);
    }
}

#[test]
fn waste_is_found_among_more_ranges_than_are_kept() {
    let report = report("many_ranges");
    assert_contains(&report, "note[repeated-allocation]");
    assert_contains(&report, "`repeated-allocation` followed only a sample");
}

#[test]
fn a_live_mapping_costs_the_report_little_memory() {
    // It takes about 450, and nearly twice that if a rule has every mapping rebuild its list.
    const MOST_BYTES: u64 = 550;
    let code = "#include <stdlib.h>
        int main(int argc, char **argv) {
          long n = atol(argv[1]);
          double *cells = calloc(n * 4, 8);
          for (long i = 0; i < n; i++) {
            double *cell = cells + i * 4;
            #pragma omp target enter data map(to: cell[0:4])
          }
        }";
    // Both are past the most ranges that the waste rules follow.
    let counts = [110_000, 210_000];
    let [fewer, more] = counts.map(|count| {
        let run = snippet(22, "cells.c", code).args([count]).preloaded();
        let mut timed = Command::new("time");
        timed.args(["-f", "%M"]).arg(omplens().get_program());
        let done = timed.arg("report").arg(run.folder.path()).finish();
        let kibibytes: u64 = done.stderr.lines().last().unwrap().parse().unwrap();
        assert_contains(&done.stdout, "0 errors, 0 warnings and 1 note");
        kibibytes * 1024
    });
    let bytes = (more - fewer) / (counts[1] - counts[0]);
    assert!(bytes < MOST_BYTES, "{bytes} bytes a mapping");
}

#[test]
fn a_finding_about_one_of_many_mappings_has_that_mappings_size() {
    let code = "static double rows[4][64];
        int main(void) {
          for (int i = 0; i < 4; i++) {
            double *row = rows[i];
            #pragma omp target enter data map(to: row[0:8 * (i + 1)])
          }
          double *row = rows[2];
          #pragma omp target exit data map(delete: row[0:24])
        }";
    let run = snippet(22, "rows.c", code).run(&[]);
    for rule in ["unused-transfer", "unused-allocation"] {
        assert_eq!(run.findings(rule)[0]["bytes"], 24 * 8, "{rule}");
    }
}

#[test]
fn a_directives_later_run_still_knows_its_own_struct() {
    let code = "struct Row { int length; double values[8]; } rows[2];
        int main(void) {
          for (int i = 0; i < 2; i++) {
            struct Row *row = &rows[i];
            #pragma omp target enter data map(to: row->length, row->values[0:i + 1])
          }
        }";
    let report = snippet(16, "own.c", code).run(&[]).done.stderr;
    assert_contains(&report, "the compiler made the struct's block too small");
}

#[test]
fn with_shared_memory_a_section_of_length_0_is_never_present() {
    let run = |modifier: &str| {
        let code = format!(
            "#pragma omp requires unified_shared_memory
            int a[16];
            int main(void) {{
              #pragma omp target enter data map(to: a)
              #pragma omp target map({modifier} alloc: a[5:0])
              {{}}
            }}"
        );
        snippet(22, "empty.c", &code).run(&[])
    };
    let faulty = run("present,");
    assert_eq!(faulty.faults(), ["error not-present a"]);
    assert_contains(&faulty.done.stderr, "remove `present` from this clause");
    assert_eq!(run("").succeeded().faults(), [""; 0]);
}
