use super::*;

const LOOP: &str = "#pragma omp target teams distribute parallel for\nfor (int i = 0; i < n; i++)";

fn parsed(file: &str, text: &str) -> (Syntax, impl Fn(&str) -> u32) {
    let place = Place {
        file: Some(file.into()),
        ..Place::default()
    };
    let line_with =
        move |mark: &str| text.lines().position(|it| it.contains(mark)).unwrap() as u32 + 1;
    (Syntax::parse(text.as_bytes(), &place).unwrap(), line_with)
}

/// The reduction that would mend `x`, or `map`.
fn lost(file: &str, text: &str) -> Option<String> {
    let (syntax, line_with) = parsed(file, text);
    let lost = syntax.lost_scalar(line_with("omp target"), "x")?;
    assert!(lost.read_line.is_some(), "{text}");
    Some(lost.reduction.unwrap_or("map".into()))
}

fn lost_in_c(body: &str) -> Option<String> {
    let text = format!(
        "int f(int n, int *a) {{\nint x = 0;\n{}\n}}",
        body.replace("LOOP", &format!("\n{LOOP}"))
    );
    assert_eq!(lost("a.c", &text), lost("a.cpp", &text));
    lost("a.c", &text)
}

#[test]
fn a_result_that_the_host_reads_is_lost() {
    for (body, cure) in [
        ("LOOP x += a[i]; return x;", "+"),
        ("LOOP x = x + a[i] + 1; printf(\"%d\", x);", "+"),
        ("LOOP x = fmax(x, a[i]); reduce(&x);", "max"),
        ("LOOP if (a[i] < 0) x = 1; return x;", "map"),
        ("LOOP if (a[i] > x) x = a[i]; return x;", "map"),
        ("while (x < 9) { x = 0; LOOP x++; }", "+"),
        ("if (n) LOOP x *= 2; else x = 1; return x;", "*"),
        ("LOOP {\n#pragma omp atomic\nx += 1; } return x;", "map"),
        (
            "\n#pragma omp target\n#pragma omp parallel for reduction(+: x)\nfor (int i = 0; i < n; i++) x += i; return x;",
            "map",
        ),
    ] {
        assert_eq!(lost_in_c(body).as_deref(), Some(cure), "{body}");
    }
}

#[test]
fn a_temporary_a_counter_and_a_value_that_is_set_again_are_not() {
    for body in [
        "LOOP { x = i; a[i] = x; } return x;",
        "LOOP for (x = 0; x < 2; x++) a[i]++; return x;",
        "LOOP { int x = 0; x += 1; } return x;",
        "LOOP x += 1; x = 2; return x;",
        "LOOP x = 1; scanf(\"%d\", &x); return x;",
        "if (n) { LOOP x += 1; } else { return x; } return 0;",
        "{ int x = 0; LOOP x += 1; } return x;",
        "\n#pragma omp target firstprivate(x)\nx += 1; return x;",
        "\n#pragma omp target\n#pragma omp parallel private(x)\nx = 1; return x;",
    ] {
        assert_eq!(lost_in_c(body), None, "{body}");
    }
}

#[test]
fn fortran_has_the_same_sums() {
    let text = "program p\nreal :: a(9), X\n!$omp target teams distribute parallel do\ndo i = 1, 9\nX = x + a(i)\nend do\nREST\nend\n";
    assert_eq!(
        lost("a.f90", &text.replace("REST", "print *, x")).as_deref(),
        Some("+")
    );
    assert_eq!(
        lost("a.f90", &text.replace("REST", "read *, x\nprint *, x")),
        None
    );
}

/// The line that an update of `u[0:n]` would precede.
fn point(read: &str) -> Option<String> {
    let text = format!(
        "void f(int n, int *u) {{\n#pragma omp target data map(u[0:n])\nwhile (n) {{\n{LOOP} u[i]++;\n{read}\n}}\n}}"
    );
    let (syntax, line_with) = parsed("a.c", &text);
    let point = syntax.update_point(2, "u[0:n]", line_with("u[5]"))?;
    text.lines().nth(point.line as usize - 1).map(String::from)
}

#[test]
fn an_update_goes_outside_the_hosts_loops() {
    for (read, first_line) in [
        ("printf(\"%d\", u[5]);", "printf(\"%d\", u[5]);"),
        ("for (;;)\n  s += u[5];", "for (;;)"),
        (
            "#pragma omp parallel for\nfor (;;)\n  s += u[5];",
            "#pragma omp parallel for",
        ),
    ] {
        assert_eq!(point(read).as_deref(), Some(first_line));
    }
}

#[test]
fn none_goes_where_its_place_or_its_extent_is_in_doubt() {
    for read in [
        "s = u[5];\nu = v;",
        "n--;\ns = u[5];",
        "u[0] = 1;\ns = u[5];",
        "for (;;) {\nstep();\ns = u[5]; }",
        "#pragma omp parallel\n{\n#pragma omp target\nt = 1;\ns = u[5];\n}",
    ] {
        assert_eq!(point(read), None, "{read}");
    }
}

#[test]
fn a_racing_statement_names_what_it_writes_and_whether_it_is_atomic() {
    let code = "void f(void) {
#pragma omp target
  for (int i = 0; i < n; i++) {
    grid.cells[i] = 1;
    sum -= 2;
#pragma omp atomic write
    last =
      i;
    other = __atomic_load_n(&last, 0);
  }
}";
    let place = Place {
        file: Some("f.c".into()),
        ..Place::default()
    };
    let syntax = Syntax::parse(code.as_bytes(), &place).unwrap();
    let brief = |line| {
        let it = syntax.statement_at(line, None);
        (
            it.target.unwrap_or_default(),
            it.writes_all_of_it,
            it.operator,
            it.is_atomic,
        )
    };
    assert_eq!(brief(4), ("grid".into(), false, None, false));
    assert_eq!(brief(5), ("sum".into(), true, Some("+".into()), false));
    assert_eq!(brief(8), ("last".into(), true, None, true));
    assert!(brief(9).3);
    assert!(syntax.statement_at(2, None).is_generated && syntax.statement_at(3, None).is_generated);
}
