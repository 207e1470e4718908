//! Where there is no edit, the help still fits. Each test does what it says, and runs the result.

use crate::support::*;

/// Gives the faulty run and the mended one.
#[track_caller]
fn follow(name: &str, code: &str, rule: &str, help: &str, edits: &[(&str, &str)]) -> [Run; 2] {
    let before = snippet(22, name, code).run(&["--sanitize"]);
    let findings = before.findings(rule);
    let helps = Vec::from_iter(findings.iter().map(|it| string(&it["help"])));
    assert_contains(&helps.join("\n"), help);
    let mut mended = code.to_owned();
    for (old, new) in edits {
        assert_contains(&mended, old);
        mended = mended.replace(old, new);
    }
    let after = snippet(22, name, &mended).run(&["--sanitize"]).succeeded();
    assert_eq!(after.faults(), [""; 0]);
    assert_eq!(after.done.stdout, before.done.stdout);
    [before, after]
}

#[test]
fn a_function_pointer_is_taken_in_the_kernel() {
    let code = "#include <stdio.h>
        #pragma omp declare target
        static int square(int x) { return x * x; }
        #pragma omp end declare target
        int main(void) {
          int (*shape)(int) = square, y;
          #pragma omp target map(from: y)
          y = shape(3);
          printf(\"%d\", y);
        }";
    let edit = ("y = shape(3);", "{ int (*own)(int) = square; y = own(3); }");
    follow(
        "shape.c",
        code,
        "unattached-pointer",
        "inside the kernel",
        &[edit],
    );
    let deep = snippet(22, "shape.c", code).run(&["--deep"]);
    assert!(!deep.report().to_string().contains("shape[0:n]"));
}

#[test]
fn a_pointer_to_pointers_is_mapped_row_by_row() {
    let code = "#include <stdio.h>
        int main(void) {
          int first[4] = {1}, second[4] = {2}, *both[2] = {first, second}, **rows = both, sum;
          #pragma omp target map(from: sum)
          sum = rows[0][0] + rows[1][0];
          printf(\"%d\", sum);
        }";
    let mapped = "#pragma omp target enter data map(to: rows[0:2])
        for (int j = 0; j < 2; j++) {
          #pragma omp target enter data map(to: rows[j][0:4])
        }
        #pragma omp target map(from";
    let edit = ("#pragma omp target map(from", mapped);
    follow(
        "rows.c",
        code,
        "unattached-pointer",
        "each row with `map(to: rows[j][0:m])`",
        &[edit],
    );
}

#[test]
fn a_unique_ptr_gives_its_plain_pointer() {
    let code = "#include <cstdio>
        #include <memory>
        int main() {
          std::unique_ptr<int[]> cells(new int[4]{7});
          int first;
          #pragma omp target map(from: first)
          first = cells[0];
          printf(\"%d\", first);
        }";
    let edits = [
        (
            "#pragma omp target",
            "auto *p = cells.get();\n#pragma omp target map(tofrom: p[0:4])",
        ),
        ("= cells[0]", "= p[0]"),
    ];
    follow(
        "owner.cpp",
        code,
        "unattached-pointer",
        "`auto *p = cells.get()`",
        &edits,
    );
}

#[test]
fn a_vectors_own_members_are_never_named() {
    let run = offload(22, &fixture("kernels/ptr_vector.cpp"), &["-g"]).run(&["--deep"]);
    let findings = run.findings("unattached-pointer");
    assert_eq!(findings.len(), 1);
    assert_contains(string(&findings[0]["help"]), "speeds.data()");
    assert!(!findings[0].to_string().contains("_M_"));
}

#[test]
fn a_vector_is_silenced_by_its_name_and_an_entry_for_its_member_is_reported() {
    let run = offload(22, &fixture("cases/ptr_vector_member.cpp"), &["-g"]).run(&["--deep"]);
    let folder = scratch();
    let file = folder.path().join("omplens.toml");
    for (subject, is_silenced) in [("mesh.cells", true), ("mesh.cells._M_impl._M_start", false)] {
        std::fs::write(&file, format!("[[ignore]]\nsubject = \"{subject}\"\n")).unwrap();
        let report = run.omplens(&["report", "--config", &text(&file)]).stdout;
        let is_shown = report.contains("unattached-pointer]");
        let is_idle = report.contains(&format!("with subject = \"{subject}\" silences nothing"));
        assert_eq!(
            (is_shown, is_idle),
            (!is_silenced, !is_silenced),
            "{report}"
        );
    }
}

/// The host reads and writes between launches, and resets `sums`.
const STEPS: &str = "#include <stdio.h>
    int main(void) {
      double u[64] = {1}, table[64] = {2}, sums[64];
      // BEFORE
      for (int step = 0; step < 6; step++) {
        for (int i = 0; i < 64; i++) sums[i] = 0;
        #pragma omp target map(tofrom: u) map(to: table) map(tofrom: sums)
        for (int i = 0; i < 64; i++) { u[i] += table[i]; sums[i] += u[i]; }
        if (step % 3 == 2) { /* USE */ printf(\"%g \", u[0]); u[0] = table[0] = step; /* CHANGED */ }
        printf(\"%g \", sums[0]);
      }
    }";

#[test]
fn data_that_stays_on_the_device_is_updated_around_the_hosts_work() {
    let edits = [
        (
            "// BEFORE",
            "#pragma omp target data map(tofrom: u) map(to: table)",
        ),
        ("/* USE */", "\n#pragma omp target update from(u)\n"),
        (
            "/* CHANGED */",
            "\n#pragma omp target update to(u, table)\n",
        ),
    ];
    let help = "`target update to(u)` after each change by the host and `target update from(u)`";
    let [before, after] = follow("steps.c", STEPS, "round-trip", help, &edits);
    let table = before.findings("duplicate-transfer").into_iter();
    let helps = String::from_iter(table.map(|it| it["help"].to_string()));
    assert_contains(
        &helps,
        "target data map(to: table)`, and put `target update to(table)`",
    );
    assert!(after.bytes_moved() < before.bytes_moved());
}

#[test]
fn a_block_that_stays_allocated_keeps_its_copies() {
    let edits = [
        ("// BEFORE", "#pragma omp target data map(alloc: u)"),
        ("map(tofrom: u)", "map(always, tofrom: u)"),
    ];
    let help = "map(alloc: u)`, and keep its copies with `map(always, tofrom: u)`";
    let [_, after] = follow("steps.c", STEPS, "repeated-allocation", help, &edits);
    let left = after.findings("repeated-allocation");
    assert!(left.iter().all(|it| it["subject"] != "u"));
}

#[test]
fn a_kernel_can_reset_what_the_host_resets() {
    let edits = [
        ("map(tofrom: sums)", "map(from: sums)"),
        ("sums[i] += u[i]", "sums[i] = 0; sums[i] += u[i]"),
    ];
    let help = "if a kernel can do that, `map(from: sums)`";
    let [before, after] = follow("steps.c", STEPS, "duplicate-transfer", help, &edits);
    assert!(after.bytes_moved() < before.bytes_moved());
}

#[test]
fn a_reduction_in_a_loop_gets_no_advice() {
    let code = "int main(void) {
          for (int step = 0; step < 20; step++) {
            double sum = 0, bins[8] = {0};
            #pragma omp target teams distribute parallel for reduction(+: sum, bins) map(sum, bins)
            for (int i = 0; i < 8; i++) sum += i, bins[i] += i;
          }
        }";
    for mode in ["--deep", "--sanitize"] {
        let report = snippet(22, "sums.c", code).run(&[mode]).report();
        assert_eq!(report["findings"], serde_json::json!([]), "{mode}");
    }
}
