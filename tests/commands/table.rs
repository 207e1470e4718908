//! `omplens table`: at the end, at a directive, at a crash and under gdb.

use crate::support::*;
use serde_json::Value;

const APP: &str = "#include <stdlib.h>
    #pragma omp declare target
    int limit;
    #pragma omp end declare target
    void pause_here(void) {}
    int main(int argc, char **argv) {
      double u[8], v[4], w[2];
      #pragma omp target data map(to: u)
      for (int i = 0; i < 3; i++) {
        #pragma omp target enter data map(to: v)
        #pragma omp target map(u) \\
            map(w)
        if (argc > 1) *(volatile int *)0 = limit;
        pause_here();
      }
      #pragma omp target exit data map(release: v)
    }";

/// "name bytes count line", sorted.
fn rows(page: &Value) -> Vec<String> {
    let row = |it: &Value| {
        format!(
            "{} {} {} {}",
            string(&it["name"]),
            it["bytes"],
            it["count"],
            it["line"]
        )
    };
    let mut rows = Vec::from_iter(list(&page["mappings"]).iter().map(row));
    rows.sort();
    rows
}

const LIMIT: &str = "limit 4 null null";

#[test]
fn at_the_end_and_when_a_directive_was_last_reached() {
    for llvm in [16, 22] {
        let run = snippet(llvm, "app.c", APP).run(&[]);
        let at = |line: &str| rows(&run.ask(&["table", "--at", line]));
        // Some runtimes unload a program's variables before its exit is recorded.
        let mut at_exit = rows(&run.ask(&["table"]));
        at_exit.retain(|row| row != LIMIT);
        assert_eq!(at_exit, ["v 32 2 10"]);
        assert_eq!(at("app.c:8"), [LIMIT]);
        assert_eq!(at("app.c:10"), [LIMIT, "u 64 1 8", "v 32 2 10"]);
        assert_eq!(at("app.c:12"), [LIMIT, "u 64 1 8", "v 32 3 10"]);
        assert_eq!(at("app.c:16"), [LIMIT, "v 32 3 10"]);
    }
}

#[test]
fn a_line_without_a_directive_gets_the_nearest() {
    let run = snippet(22, "app.c", APP).run(&[]);
    let done = run.omplens(&["table", "--at", "app.c:17"]);
    assert_eq!(done.status, 2);
    assert_contains(&done.stderr, "no directive at app.c:17 ran");
    assert_contains(done.stderr.split(", ").next().unwrap(), "app.c:16");
    assert_contains(&run.omplens(&["table", "--at", "17"]).stderr, "FILE:LINE");
}

#[test]
fn at_a_crash_in_a_kernel() {
    let run = snippet(22, "app.c", APP).args(["crash"]).run(&[]);
    let expected = [LIMIT, "u 64 2 8", "v 32 1 10", "w 16 1 11"];
    assert_eq!(rows(&run.ask(&["table"])), expected);
    assert_contains(&run.omplens(&["table"]).stdout, "inside the kernel at");
}

#[test]
fn for_a_process_that_gdb_has_stopped() {
    for may_map in ["1", "0"] {
        let folder = scratch();
        let traces = text(&folder);
        let commands = [
            &format!(
                "set exec-wrapper env OMPLENS_TRACE={traces} LD_PRELOAD={}",
                library()
            ),
            "break pause_here",
            "run",
            "continue",
            &format!("shell {OMPLENS} table {traces} --format json > {traces}/now"),
            &format!("shell {OMPLENS} history v {traces}"),
        ];
        let arguments = commands.iter().flat_map(|command| ["-ex", command]);
        let program = snippet(22, "app.c", APP).env("OMPLENS_MMAP", may_map);
        let said = program
            .behind("gdb", arguments.chain(["-batch"]))
            .bare()
            .stdout;
        let now = std::fs::read(folder.path().join("now")).unwrap();
        let page = serde_json::from_slice(&now).unwrap();
        assert_eq!(rows(&page), [LIMIT, "u 64 1 8", "v 32 2 10"]);
        assert_contains(&said, "found present (count 2), so not copied");
    }
}

#[test]
fn like_mappings_share_a_row_and_a_descriptor_is_marked() {
    let code = "program main
          type row
            real(8), allocatable :: x(:)
          end type
          type(row) :: rows(50)
          real(8), allocatable :: a(:)
          integer :: i
          allocate(a(10))
          !$omp target enter data map(to: a)
          do i = 1, 50
            allocate(rows(i)%x(2))
            call enter(rows(i)%x)
          end do
        contains
          subroutine enter(x)
            real(8) :: x(2)
            !$omp target enter data map(to: x)
          end subroutine
        end program";
    let text = snippet(22, "rows.f90", code)
        .run(&[])
        .omplens(&["table"])
        .stdout;
    assert_contains(&text, "50 mappings");
    assert_contains(&text, "a (descriptor)");
    assert_eq!(text.lines().count(), 5, "{text}");
}
