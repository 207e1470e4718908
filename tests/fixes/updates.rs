//! `omplens fix` writes a missing `target update` where its place and extent are certain.

use super::held_edits::assert_left_alone;
use crate::support::*;

const UPDATE: &str = "#pragma omp target update from(u[0:n])\n";

/// `HOST` stands for the host's work after each kernel.
const SOLVER: &str = "#include <stdio.h>
#include <stdlib.h>
static void show(double *u) { printf(\"%g\\n\", u[1]); }
int main(void) {
  int n = 16;
  double *u = calloc(n, sizeof *u), total = 0;
#pragma omp target data map(tofrom: u[0:n])
  for (int step = 0; step < 3; step++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < n; i++) u[i] += i;
HOST
  }
  printf(\"%g %g\\n\", total, u[2]);
}
";

fn solver(host: &str) -> String {
    SOLVER.replace("HOST", host)
}

#[track_caller]
fn assert_becomes(name: &str, faulty: &str, mended: &str) {
    let project = Project::new(22, name, faulty);
    let answer = project.right_answer();
    project.fix(&project.check()).succeeded();
    assert_eq!(project.code(), mended);
    let after = project.check().succeeded();
    assert_eq!(after.done.stdout, answer);
    assert_eq!(after.faults(), [""; 0]);
}

#[test]
fn it_goes_before_the_hosts_loop_and_that_loops_directive() {
    for host in [
        "    total += u[3];",
        "    for (int i = 0; i < n; i++)\n      total += u[i];",
        "#pragma omp parallel for reduction(+: total)\n    for (int i = 0; i < n; i++) total += u[i];",
    ] {
        assert_becomes("solver.c", &solver(host), &solver(&[UPDATE, host].concat()));
    }
}

#[test]
fn it_ends_as_the_files_other_lines_do() {
    let host = "    total += u[3];";
    let windows = |code: String| code.replace('\n', "\r\n");
    let mended = solver(&[UPDATE, host].concat());
    assert_becomes("solver.c", &windows(solver(host)), &windows(mended));
}

#[test]
fn it_is_indented_in_fortran() {
    let code = "program solver
  real(8) :: u(16), total
  integer :: step, i
  u = 0
  total = 0
  !$omp target data map(tofrom: u)
  do step = 1, 3
    !$omp target teams distribute parallel do
    do i = 1, 16
      u(i) = u(i) + i
    end do
    total = total + u(3)
  end do
  !$omp end target data
  print *, total
end program
";
    let update = "    !$omp target update from(u)\n    total = total";
    assert_becomes(
        "solver.f90",
        code,
        &code.replace("    total = total", update),
    );
}

#[test]
fn nothing_is_written_where_it_could_be_wrong() {
    for (host, reason) in [
        ("    u[3] += 1;", "both sides change it"),
        (
            "    goto next;\n  next:\n    total += u[3];",
            "it is not certain where an update belongs",
        ),
        ("    show(u);", "it is not certain where an update belongs"),
        (
            "    n = 8;\n    total += u[3];",
            "it is not certain where an update belongs",
        ),
    ] {
        let project = Project::new(22, "solver.c", solver(host));
        assert_left_alone(&project, &project.check(), reason);
    }
}
