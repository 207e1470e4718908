//! `omplens fix` adds a `reduction` only where that is sure to keep the program's meaning.

use super::held_edits::assert_left_alone;
use crate::support::*;

fn project(body: &str) -> Project {
    let code = format!(
        "#include <stdio.h>
int main(void) {{
  double x = 1, out[64] = {{0}};
#pragma omp target teams distribute parallel for map(tofrom: x, out)
  for (int i = 0; i < 64; i++) {{
    {body}
  }}
  printf(\"%g %g\\n\", x, out[63]);
}}
"
    );
    Project::new(22, "sum.c", code)
}

#[test]
fn for_each_operator() {
    for (body, operator) in [
        ("x++;", "+"),
        ("x = x - i + 2;", "+"),
        ("if (i % 2) x -= i;\n else x += 1;", "+"),
        ("x = 2 * x;", "*"),
    ] {
        let project = project(body);
        let run = project.check();

        project.fix(&run).succeeded();
        assert_contains(&project.code(), &format!("out) reduction({operator}: x)\n"));
        let after = project.check();
        assert_eq!(after.faults(), [""; 0]);
        assert_eq!(after.done.stdout, run.done.stdout);
    }
}

#[test]
fn not_where_an_integer_is_rounded_at_each_step() {
    let code = project("x -= 0.5;")
        .code()
        .replace("double x = 1,", "int x = 1000; double");
    let project = Project::new(22, "sum.c", code);
    assert_left_alone(&project, &project.check(), "only you can tell");
}

#[test]
fn not_where_the_running_value_matters() {
    for body in [
        "out[i] = x++;",
        "x += i;\n out[i] = x;",
        "x = i - x;",
        "x = (x + 1) * 0.5 + i;",
        "x += x;",
        "x += i;\n x *= 0.5;",
    ] {
        let project = project(body);
        assert_left_alone(&project, &project.check(), "only you can tell");
    }
}
