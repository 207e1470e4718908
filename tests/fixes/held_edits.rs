//! Edits that would break a program, or end a finding and leave its bug, are neither made nor advised.

use crate::support::*;
use std::fs;

#[track_caller]
pub fn assert_left_alone(project: &Project, run: &Run, reason: &str) {
    let old = project.code();
    let done = project.fix_waste(run);
    assert_eq!((done.status, project.code()), (1, old), "{}", done.stderr);
    assert_contains(&done.stderr, reason);
}

/// `harmful` is the clause that must not be advised in any format.
#[track_caller]
fn is_held_back(body: &str, reason: &str, harmful: &str) {
    let (globals, body) = body.split_once("MAIN").unwrap_or(("", body));
    let code = format!("#include <stdlib.h>\n{globals}\nint main(void) {{\n{body}\n}}");
    let project = Project::new(22, "held.cpp", code);
    let run = project.check();
    assert_left_alone(&project, &run, reason);
    for format in ["text", "json", "sarif", "html"] {
        let report = project
            .omplens(&["report", "--format", format], &run)
            .stdout;
        // SARIF and HTML go on with the rules' manual.
        let findings = report.split(['\n', '<']).filter(|it| !it.contains("## "));
        let advice = findings.filter(|it| it.contains("`map(") || it.starts_with("code>map("));
        assert_eq!(
            Vec::from_iter(advice.filter(|it| it.contains(harmful))),
            [""; 0]
        );
    }
}

#[test]
fn always_where_it_would_copy_back_too() {
    let code = "int u[16] = {0}, edge;
        #pragma omp target enter data map(to: u)
        u[0] = 5;
        #pragma omp target data map(tofrom: u)
        {
          #pragma omp target map(from: edge)
          edge = u[0];
          u[9] = 1;
        }";
    is_held_back(code, "in both directions", "map(always");
}

#[test]
fn always_where_kernels_write_the_array_before_or_afterwards() {
    for (before, with) in [("u[8] = 1;", ""), (";", ", u[8] = 1")] {
        let code = format!(
            "int u[16] = {{0}}, edge;
            #pragma omp target data map(tofrom: u)
            {{
              #pragma omp target
              {before}
              u[0] = 5;
              #pragma omp target map(to: u) map(from: edge)
              edge = u[0]{with};
            }}"
        );
        is_held_back(&code, "overwrite what kernels have written", "map(always");
    }
}

#[test]
fn always_over_a_variable_that_kernels_add_to() {
    let code = "#pragma omp declare target
        int tally[2];
        #pragma omp end declare target
        MAIN
        tally[0] = 3;
        #pragma omp target
        tally[1] += tally[0];
        #pragma omp target update from(tally[1:1])";
    is_held_back(code, "overwrite what kernels have written", "map(always");
}

#[test]
fn always_over_an_attached_pointer() {
    let code = "struct { int scale, *cells; } grid = {1, new int[8]()};
        #pragma omp target enter data map(to: grid)
        #pragma omp target enter data map(to: grid.cells[0:8])
        grid.scale = 5;
        #pragma omp target map(to: grid)
        grid.cells[0] = grid.scale;
        #pragma omp target update from(grid.cells[0:8])";
    let project = Project::new(19, "held.cpp", format!("int main() {{\n{code}\n}}"));
    assert_left_alone(&project, &project.check(), "attached pointer");
}

#[test]
fn always_that_would_leave_a_later_change_unsent() {
    let code = "int u[16] = {0}, first, second;
        #pragma omp target data map(to: u)
        {
          u[0] = 5;
          #pragma omp target map(to: u) map(from: first)
          first = u[0];
          u[0] = 6;
          #pragma omp target map(from: second)
          second = u[0];
        }";
    is_held_back(code, "changes it again", "map(always");
}

#[test]
fn always_on_one_of_two_fetches() {
    let code = "static int first(int *u) { return u[0]; }
        MAIN
        int u[16] = {0};
        #pragma omp target enter data map(to: u)
        #pragma omp target enter data map(to: u)
        #pragma omp target map(from: u)
        u[0] = 1;
        #pragma omp target exit data map(from: u)
        return first(u) != 1;";
    is_held_back(code, "would not fetch all", "map(always");
}

#[test]
fn a_clause_whose_name_would_mean_another_variable() {
    let declared = "#pragma omp declare target
        int gain = 1;
        int amplified(int x) { return gain * x; }
        #pragma omp end declare target\n";
    let kernel = "int out;\n#pragma omp target map(from: out)\nout = amplified(gain);\n";
    for user in [
        format!("void use() {{ int gain = 2; {kernel} }}"),
        format!("void with(int gain) {{ {kernel} }} void use() {{ with(2); }}"),
        format!("struct A {{ int gain = 2; void f() {{ {kernel} }} }}; void use() {{ A().f(); }}"),
        format!("namespace n {{ int gain = 2; void f() {{ {kernel} }} }} void use() {{ n::f(); }}"),
        format!("void use() {{ int gain = 2; [&] {{ {kernel} }}(); }}"),
    ] {
        let code = format!("{declared}{user} MAIN gain = 5; use();");
        is_held_back(&code, "may mean something else", "map(always");
    }
    let secret = "class Filter {
          #pragma omp declare target
          static int gain;
          #pragma omp end declare target
          public: static int &setting() { return gain; }
        };
        #pragma omp declare target
        int Filter::gain = 1;
        #pragma omp end declare target
        MAIN
        int out;
        Filter::setting() = 5;
        #pragma omp target map(from: out)
        out = Filter::setting();";
    is_held_back(secret, "may mean something else", "map(always");
}

#[test]
fn a_new_clause_in_a_template() {
    let code = "struct Box { int v[32]; int &operator[](int i) { return v[i]; } };
        template <class T> int first(T in) {
          int out;
          #pragma omp target map(from: out)
          out = in[0];
          return out;
        }
        int main() { return first(Box{}); }";
    let project = Project::new(22, "generic.cpp", code);
    let done = project.fix_waste(&project.check()).succeeded();
    assert_contains(&done.stderr, "another instance of the template");
    assert_eq!(project.code(), code);
}

#[test]
fn a_new_clause_for_a_variable_that_use_has_renamed() {
    let code = "module fields
          real(8) :: u(64), v(64)
        end module
        program swapped
          use fields, only: u => v, v => u
          u = 2
          !$omp target
          v(3) = u(3)
          !$omp end target
          print *, v(3)
        end";
    let project = Project::new(22, "renamed.f90", code);
    let done = project.fix_waste(&project.check()).succeeded();
    assert_contains(&done.stderr, "may have renamed it");
    assert_eq!(project.code(), code);
}

#[test]
fn a_fetch_that_would_leave_out_swapped_pointers() {
    let code = "struct { int *old, *now, steps; } grid = {new int[8](), new int[8](), 0};
        #pragma omp target data map(to: grid)
        #pragma omp target data map(to: grid.old[0:8], grid.now[0:8])
        #pragma omp target
        { int *was = grid.old; grid.old = grid.now; grid.now = was; grid.steps = 1; }";
    let project = Project::new(22, "swap.cpp", format!("int main() {{\n{code}\n}}"));
    let old = project.code();
    project.fix(&project.check());
    assert_eq!(project.code(), old);
}

#[test]
fn a_copy_that_an_unknown_function_reaches_through_other_data() {
    let library = "struct Field { char name[512]; int **rows; };
        void fill(struct Field *field) { field->rows[0][1] = 7; }";
    let library = text(gcc("libfill.so", &source("fill.c", library), &["-shared"]));
    let code = "struct Field { char name[512]; int **rows; };
        #pragma omp declare target
        void fill(struct Field *);
        #pragma omp end declare target
        int main(void) {
          int cells[64] = {0}, *row = cells;
          #pragma omp target map(cells)
          {
            int *rows[1] = {cells};
            struct Field field = {\"\", rows};
            fill(&field);
          }
          return cells[1] != 7;
        }";
    let flags = ["-g", &library, "-Xoffload-linker", &library];
    let run = offload(22, &source("deep.c", code), &flags).run(&["--sanitize"]);
    assert_eq!(run.succeeded().report()["findings"], serde_json::json!([]));
}

#[test]
fn a_fetch_of_less_than_the_kernels_wrote() {
    for section in ["[:0]", "[0:4]"] {
        let code = format!(
            "int *u = new int[16]();
            #pragma omp target enter data map(to: u[0:16])
            #pragma omp target
            for (int i = 0; i < 16; i++) u[i] = i + 1;
            #pragma omp target exit data map(release: u{section})
            return u[9] != 10;"
        );
        is_held_back(&code, "does not cover all", &format!("from: u{section}"));
    }
}

#[test]
fn a_fetch_over_what_the_host_has_written() {
    let code = "int u[16] = {0};
        #pragma omp target enter data map(to: u)
        #pragma omp target
        u[8] = 1;
        u[0] = 5;
        #pragma omp target exit data map(release: u)
        return u[0] + u[8] != 6;";
    is_held_back(code, "overwrite what the host has written", "map(from: u");
}

#[test]
fn a_copy_in_before_the_host_has_set_the_values() {
    let code = "int u[16] = {0}, sum = 0;
        #pragma omp target data map(alloc: u)
        {
          u[3] = 7;
          #pragma omp target map(sum)
          sum += u[3];
        }";
    is_held_back(code, "only after it is mapped", "map(to: u)");
}

#[test]
fn a_copy_in_of_what_an_earlier_kernel_left_on_the_device() {
    let code = "int u[16] = {0}, sum = 0;
        #pragma omp target map(alloc: u)
        u[3] = 7;
        #pragma omp target map(alloc: u) map(sum)
        sum += u[3];";
    is_held_back(code, "never reaches the host", "map(to: u)");
}

#[test]
fn a_copy_in_that_would_hide_a_missing_wait() {
    let code = "static int u[16], sum;
        #pragma omp target data map(alloc: u) map(sum)
        {
          #pragma omp target nowait map(sum)
          sum += u[3];
          #pragma omp taskwait
        }";
    is_held_back(code, "missing wait", "map(to: u)");
}

#[test]
fn a_section_that_would_grow_into_its_neighbour() {
    let code = "alignas(64) static double u[64];
        #pragma omp target data map(to: u[0:3])
        #pragma omp target map(to: u[3:40])
        { volatile double x = u[8]; }";
    let project = Project::new(22, "parts.cpp", format!("int main() {{\n{code}\n}}"));
    assert_left_alone(&project, &project.check(), "part of the same object");
}

#[test]
fn a_suspicion_or_an_unseen_access_leads_to_no_edit() {
    for (clauses, kernel) in [
        ("map(alloc: u)", "u[1] = 2;"),
        ("map(from: u)", "u[1] = 2;"),
        ("map(tofrom: u)", "sscanf(\"0\", \"%d\", u + 1);"),
    ] {
        let code = format!(
            "#include <stdio.h>
            int main(void) {{
              int u[64] = {{0}};
              #pragma omp target {clauses}
              {kernel}
            }}"
        );
        let project = Project::new(22, "right.c", &code);
        // Where the host's reads are seen, the first two raise no suspicion.
        let run = project.build().run(&["--sanitize", "--skip", "host"]);
        assert!(!list(&run.report()["findings"]).is_empty());
        project.fix_waste(&run).succeeded();
        assert_eq!(project.code(), code);
        assert!(!run.report().to_string().contains("`map("), "{clauses}");
    }
}

#[test]
fn a_header_keeps_a_copy_that_any_of_its_users_needs() {
    let header = "static void scale(double *y, double by) {
        #pragma omp target map(tofrom: y[0:64])
          for (int i = 0; i < 64; i++) y[i] = by == 0 ? 0 : by * y[i];
        }\n";
    for (other_path, flag) in [
        ("../scale.h", "-g"),
        ("link.h", "-g"),
        ("../scale.h", "-g0"),
    ] {
        let main = "#include \"scale.h\"\nvoid other(double *);
            int main(void) { double y[64] = {1}; scale(y, 0); y[0] = 1; other(y); }";
        let project = Project::new(22, "main.c", main);
        let inside = |name| project.folder.path().join(name);
        fs::write(inside("scale.h"), header).unwrap();
        fs::create_dir(inside("part")).unwrap();
        std::os::unix::fs::symlink("../scale.h", inside("part/link.h")).unwrap();
        let other = format!("#include \"{other_path}\"\nvoid other(double *y) {{ scale(y, 2); }}");
        fs::write(inside("part/other.c"), other).unwrap();
        let mut compile = compiler(22, &inside("part/other.c"));
        let object = build("other.o", compile.args([flag, "-c"]));
        let program = offload(22, &project.file, &["-g", &text(object)]);
        project.fix_waste(&program.run(&["--sanitize"])).succeeded();
        assert_eq!(fs::read_to_string(inside("scale.h")).unwrap(), header);
    }
}
