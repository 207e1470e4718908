//! `omplens diff`, and a suite of tests in CI.

use crate::support::*;
use serde_json::json;
use std::fs;

const APP: &str = "struct Cell { double origin[2]; int steps; _Alignas(32) double flux[4]; };
int main(int argc, char **argv) {
  struct Cell c = {0};
  double u[64] = {0};
  if (argc < 3) {
#pragma omp target map(tofrom: c.steps, c.flux) map(tofrom: u)
    c.steps = u[0];
  }
}
";

/// Each version replaces the last one's source and binary.
fn runs<const N: usize>(versions: [&str; N], options: &[&str]) -> [Run; N] {
    let project = Project::new(22, "app.c", "");
    versions.map(|code| {
        fs::write(&project.file, code).unwrap();
        project.build().run(options)
    })
}

fn diff(old: &Run, new: &Run, options: &[&str]) -> Done {
    new.omplens(&[&["diff"], options, &[&text(&old.folder)]].concat())
}

/// The exit status, and the numbers of new, fixed and kept findings.
fn outcome(old: &Run, new: &Run) -> (i32, [usize; 3]) {
    let done = diff(old, new, &["--format", "json"]);
    let page = done.json();
    let kept = number(&page["kept"]) as usize;
    (
        done.status,
        [list(&page["new"]).len(), list(&page["fixed"]).len(), kept],
    )
}

#[test]
fn only_a_new_finding_fails() {
    let edited = format!("\n\n{}", APP.replace("tofrom: u", "to: u"));
    let fixed = APP.replace("c.steps, c.flux)", "c.steps)");
    let [faulty, edited, fixed] = runs([APP, &edited, &fixed], &[]);
    assert_eq!(outcome(&faulty, &edited), (0, [0, 0, 1]));
    assert_eq!(outcome(&faulty, &fixed), (0, [0, 1, 0]));
    assert_eq!(outcome(&fixed, &faulty), (1, [1, 0, 0]));
    assert_eq!(diff(&fixed, &faulty, &["--ignore", "misaligned"]).status, 0);
    assert_contains(
        &diff(&fixed, &faulty, &[]).stdout,
        "= help: map the whole struct",
    );
    assert_contains(
        &diff(&faulty, &fixed, &[]).stdout,
        "fixed\n  error[misaligned]",
    );

    let page = diff(&faulty, &edited, &["--format", "json"]).json();
    let costs = ["before", "after"].map(|side| &page[side]["bytes_from_device"]);
    assert_eq!(json!(costs), json!([548, 36]));
    assert_contains(&diff(&faulty, &edited, &[]).stdout, "-93.4%");
}

#[test]
fn a_finding_that_was_not_looked_for_is_not_fixed() {
    let program = snippet(22, "app.c", APP);
    let (deep, plain) = (program.run(&["--deep"]), program.run(&[]));
    assert_eq!(outcome(&deep, &plain), (0, [0, 0, 1]));
    assert_contains(
        &diff(&deep, &plain, &[]).stdout,
        "not checked again\n  note[round-trip]",
    );
    let closer = diff(&plain, &deep, &["--fail-on", "note"]);
    assert_eq!(closer.status, 1);
    assert_contains(&closer.stdout, "the old run was made without --deep");

    let idle = program.args([1, 2]).run(&[]);
    assert_eq!(outcome(&plain, &idle), (0, [0, 0, 0]));
    let missing = plain.omplens(&["diff", "nowhere"]);
    assert_eq!((missing.status, missing.stdout.as_str()), (2, ""));
}

#[test]
fn a_finding_under_ctest_names_its_test() {
    let program = snippet(22, "app.c", APP);
    let (suite, app) = (scratch(), text(&program.path));
    let tests = format!("add_test(coarse {app} \"grid 8\")\nadd_test(idle {app} 1 2)\n");
    fs::write(suite.path().join("CTestTestfile.cmake"), tests).unwrap();
    let ctest = Program::new("ctest").args(["--test-dir", &text(&suite)]);
    let run = ctest.clone().on(22).run(&[]);
    let pid = &run.report()["findings"][0]["commands"][0];
    let pid = string(pid).strip_prefix("app (process ").unwrap();
    let file = format!("-{}.", pid.trim_end_matches(')'));
    assert!(run.traces().iter().any(|it| text(it).contains(&file)));

    let run = ctest.on(22).run(&["--arguments"]);
    let command = format!("{app} 'grid 8'");
    assert_eq!(run.findings("misaligned")[0]["commands"], json!([command]));
    assert_contains(&run.done.stderr, &format!("; in `{command}`"));
}

#[test]
fn arguments_are_nowhere_unless_they_are_asked_for() {
    let program = snippet(22, "app.c", APP).args(["--token=hunter2"]);
    let run = program.run(&["--sanitize"]);
    let mut texts = vec![run.done.stderr.clone(), run.omplens(&["export"]).stdout];
    for format in ["text", "json", "sarif", "html"] {
        texts.push(run.omplens(&["report", "--format", format]).stdout);
    }
    for file in run.folder.path().read_dir().unwrap() {
        texts.push(fs::read_to_string(file.unwrap().path()).unwrap());
    }
    assert_contains(&texts[0], "misaligned");
    assert!(texts.iter().all(|it| !it.contains("hunter2")));

    let asked = program.env("OMPLENS_ARGUMENTS", 1).preloaded();
    assert_contains(&asked.trace(), "--token=hunter2");
}
