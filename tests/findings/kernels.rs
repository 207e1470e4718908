//! With `--sanitize`, each program in `kernels/` gets the finding that its header names.
//!
//! The headers are those of `cases/`. `help` is part of the advice, and `edit` applies that advice:
//! `OLD => NEW`, with ` | ` between several.

use crate::findings::cases::{Case, check_all};
use crate::support::*;

fn cases() -> Vec<Case> {
    Case::in_folder("kernels", "")
}

#[test]
fn unoptimised() {
    check_all(&cases(), &VERSIONS, "-O0", &["--sanitize"]);
}

#[test]
fn optimised() {
    check_all(&cases(), &[16, 22], "-O2", &["--sanitize"]);
}

#[test]
fn two_arrays_that_one_instruction_reads_are_two_findings() {
    for level in ["-O0", "-O2"] {
        let program = offload(22, &fixture("kernels/uninit_two_arrays.c"), &["-g", level]);
        assert_eq!(program.run(&["--sanitize"]).faults().len(), 2);
    }
}

#[test]
fn a_copy_between_device_blocks_is_as_unset_as_its_source() {
    let code = "#include <omp.h>
        int main(int argc, char **argv) {
          double *first = omp_target_alloc(16, 0), *second = omp_target_alloc(16, 0), sum = 0;
          #pragma omp target is_device_ptr(first)
          first[0] = 1;
          omp_target_memcpy(second, first, 16, 0, 0, 0, 0);
          #pragma omp target is_device_ptr(second) map(sum)
          sum += second[argc - 1];
        }";
    let program = snippet(22, "between.c", code);
    assert_eq!(program.run(&["--sanitize"]).faults(), [""; 0]);
    let faults = program.args(["unset"]).run(&["--sanitize"]).faults();
    assert_eq!(faults, ["warning uninitialized-read second"]);
}

#[test]
fn the_advice_mends_each_program() {
    for case in cases().into_iter().chain(Case::all("mixup_")) {
        apply_advice(&case);
    }
}

pub fn apply_advice(case: &Case) {
    let Some(edits) = case.header("edit") else {
        return assert_eq!(case.header("expect"), Some("clean"));
    };
    let name = case.path.file_name().unwrap().to_str().unwrap();
    let faulty = offload(22, &case.path, &case.flags("-O0")).run(&["--sanitize"]);
    let findings = faulty.findings(case.header("expect").unwrap());
    assert_contains(string(&findings[0]["help"]), case.header("help").unwrap());

    let mut code = case
        .source
        .split_once(" why: ")
        .unwrap()
        .1
        .split_once('\n')
        .unwrap()
        .1
        .to_owned();
    for edit in edits.split(" | ") {
        let (old, new) = edit.split_once(" => ").unwrap();
        let old = old.replace("\\n", "\n");
        assert_contains(&code, &old);
        code = code.replace(&old, &new.replace("\\n", "\n"));
    }
    let mended = offload(22, &source(name, &code), &case.flags("-O0")).run(&["--sanitize"]);
    assert_eq!(mended.done.status, 0, "{name}: {}", mended.done.stderr);
    assert_eq!(mended.faults(), [""; 0], "{name}");
}
