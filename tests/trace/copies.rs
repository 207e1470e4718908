//! The routines that copy and set device memory.

use crate::support::*;
use serde_json::json;

fn copying(llvm: u32, beside: &str) -> Program {
    program(llvm, "copies.c", &[&format!("-DBESIDE={beside}")])
}

#[test]
fn each_call_is_recorded_once_and_its_bytes_count_as_written() {
    for llvm in VERSIONS.into_iter().filter(|llvm| *llvm >= 18) {
        for mode in [&[][..], &["--deep"], &["--sanitize"]] {
            let run = copying(llvm, "0").run(mode).succeeded();
            let report = run.report();
            assert_eq!(report["findings"], json!([]), "{llvm} {mode:?}");
            let mut sent = Vec::new();
            for it in list(&report["transfers"]) {
                if string(&it["subject"]).starts_with("omp_") {
                    sent.push((string(&it["subject"]), number(&it["bytes_to_device"])));
                }
            }
            sent.sort();
            let expected = [
                ("omp_target_memcpy", 0),
                ("omp_target_memcpy_async", 32),
                ("omp_target_memcpy_rect", 24),
                ("omp_target_memcpy_rect_async", 24),
            ];
            assert_eq!(sent, expected);
            assert_eq!(run.records("memset").len(), 2);
        }
    }
}

#[test]
fn the_bytes_beside_a_rectangle_stay_unwritten() {
    let run = copying(22, "rect[1][5]").run(&["--sanitize"]);
    assert_eq!(run.faults(), ["warning uninitialized-read rect"]);
}

#[test]
fn a_host_address_given_to_memset_is_a_mixup() {
    let code = "#include <omp.h>
        int main(void) {
          int a[8];
          #pragma omp target data map(alloc: a)
          omp_target_memset(a, 0, sizeof a, 0);
        }";
    let run = snippet(22, "set.c", code).run(&[]);
    assert_eq!(run.faults(), ["error address-mixup omp_target_memset"]);
}
