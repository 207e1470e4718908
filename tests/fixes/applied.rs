//! `omplens fix`: what it writes is compiled and run. A case with `fix: yes` must get an edit.

use crate::findings::cases::Case;
use crate::fixes::held_edits::assert_left_alone;
use crate::support::*;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

const SUM: &str = "int main(void) {
  int total[16];
  for (int i = 0; i < 16; i++) total[i] = 7000;
#pragma omp target map(from: total)
  for (int i = 0; i < 16; i++) total[i] += 1;
  return total[3] != 7001;
}
";

#[derive(Debug, PartialEq)]
enum Outcome {
    LeftAlone,
    Mended,
    /// It worked before, and moves no more bytes now.
    Tightened,
}

/// An error says what is wrong with the edit.
fn mend(project: &Project) -> Result<Outcome, String> {
    let old = project.code();
    let before = project.check();
    if before.report()["summary"]["checked"] == false {
        let refused = project.omplens(&["fix", "--write", "--waste"], &before);
        assert_eq!((refused.status, project.code()), (2, old));
        return Ok(Outcome::LeftAlone);
    }
    let mut fixed = project.fix(&before);
    let has_mended = project.code() != old;
    if !has_mended {
        fixed = project.fix_waste(&before);
    }
    if project.code() == old {
        return Ok(Outcome::LeftAlone);
    }
    let after = project.check();
    let is_right = after.done.status == 0 && after.faults().is_empty();
    if is_right && has_mended {
        return Ok(Outcome::Mended);
    }
    let is_same = after.done.stdout == before.done.stdout && before.done.status == 0;
    if is_right && is_same && after.bytes_moved() <= before.bytes_moved() {
        return Ok(Outcome::Tightened);
    }
    Err(format!(
        "{}{}{}",
        fixed.stderr,
        project.code(),
        after.done.stderr
    ))
}

fn mend_cases(folder: &str, llvm: u32, is_chosen: fn(&Case) -> bool) {
    let mut failures = Vec::new();
    for case in Case::in_folder(folder, "")
        .iter()
        .filter(|it| is_chosen(it))
    {
        let is_correct = case.header("expect") == Some("clean");
        if !case.builds_on(llvm) || !(is_correct || case.is_faulty_on(llvm)) {
            continue;
        }
        let name = case.path.file_name().unwrap().to_str().unwrap();
        let is_due = case.header("fix") == Some("yes");
        match mend(&Project::new(llvm, name, &case.source)) {
            Ok(outcome) if (outcome == Outcome::Mended) == is_due => {}
            Ok(outcome) => failures.push(format!("{name}: {outcome:?}")),
            Err(account) => failures.push(format!("{name}: {account}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_case_is_mended_or_left_alone() {
    mend_cases("cases", 22, |_| true);
}

#[test]
fn every_kernel_case_is_mended_or_left_alone() {
    mend_cases("kernels", 22, |_| true);
}

#[test]
fn every_host_case_is_mended_or_left_alone() {
    mend_cases("host", 22, |case| !case.source.contains("<mpi.h>"));
}

#[test]
fn every_race_is_mended_or_left_alone() {
    mend_cases("races", 22, |case| case.header("expect") != Some("clean"));
}

#[test]
fn an_old_runtime_accepts_the_edits_too() {
    for folder in ["cases", "kernels"] {
        mend_cases(folder, 16, |case| case.header("fix") == Some("yes"));
    }
}

#[test]
fn the_manuals_examples_are_mended_or_left_alone() {
    let manual = omplens().args(["explain", "all"]).finish().stdout;
    let examples = manual.split("```c\n").skip(1);
    let mut edited = 0;
    for example in examples.map(|block| block.split("```").next().unwrap()) {
        let project = Project::new(22, "example.c", example);
        edited += u32::from(mend(&project).unwrap() != Outcome::LeftAlone);
    }
    assert!(edited >= 5, "{edited}");
}

/// Each file in `edits/` holds a program, a line of `=`, and the lines that differ afterwards.
#[test]
fn sources_are_edited_as_people_write_them() {
    for entry in fixture("edits").read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let content = fs::read_to_string(entry.path()).unwrap();
        let (code, expected) = content.split_once("=====\n").unwrap();
        let project = Project::new(22, &name, code);
        let before = project.check().succeeded();
        let account = project.fix_waste(&before).stderr;
        let edited = project.code();
        let is_new = |line: &&str| !code.lines().any(|old| old == *line);
        assert_eq!(
            Vec::from_iter(edited.lines().filter(is_new)),
            Vec::from_iter(expected.lines()),
            "{name}: {account}"
        );
        let after = project.check().succeeded();
        assert_eq!(after.done.stdout, before.done.stdout, "{name}");
        assert_eq!(
            after.bytes_moved() < before.bytes_moved(),
            edited != code,
            "{name}"
        );
    }
}

#[test]
fn the_patch_applies_with_git_and_with_patch_and_keeps_every_other_byte() {
    let mut code = b"\xef\xbb\xbf/* caf\xe9 */\r\n".to_vec();
    code.extend(SUM.trim_end().replace('\n', " \r\n").bytes());
    let mut mended = code.clone();
    let at = code.windows(5).position(|it| it == b"from:").unwrap();
    mended.splice(at..at, *b"to");
    for name in ["sum.c", "my sum.c", "größe \"2\".c"] {
        let project = Project::new(22, name, &code);
        let run = project.check();
        for tool in ["git init -q && git apply", "patch -p1"] {
            fs::write(&project.file, &code).unwrap();
            let script = format!("\"$0\" fix \"$1\" | {{ {tool}; }}");
            let mut shell = Command::new("sh");
            shell.args(["-c", &script, OMPLENS, &text(&run.folder)]);
            shell.current_dir(&project.folder).finish().succeeded();
            assert_eq!(
                fs::read(&project.file).unwrap(),
                mended,
                "{name} with {tool}"
            );
        }
    }
}

#[test]
fn each_kernel_that_misses_a_variables_change_gets_its_clause() {
    let code = "#pragma omp declare target
        int n = 1;
        #pragma omp end declare target
        static int twice(int n) { return 2 * n; }
        int main(void) {
          int first, second;
          n = 2;
          #pragma omp target map(from: first)
          first = n;
          n = twice(n);
          #pragma omp target map(from: second)
          second = n;
          return first != 2 || second != 4;
        }";
    let project = Project::new(22, "two.c", code);
    let help = &project.check().findings("stale-on-device")[0]["help"];
    assert_contains(
        string(help),
        "`map(always, to: n)` at two.c:8, and at two.c:11",
    );
    assert_eq!(mend(&project), Ok(Outcome::Mended));
}

#[test]
fn every_format_has_the_edit() {
    let project = Project::new(22, "sum.c", SUM);
    let run = project.check();
    let report = |format| project.omplens(&["report", "--format", format], &run);
    let finding = &report("json").json()["findings"][0];
    let edit = &finding["fix"]["edits"][0];
    let position = ["line", "column", "end_line", "end_column"].map(|key| number(&edit[key]));
    assert_eq!((position, string(&edit["text"])), ([4, 24, 4, 24], "to"));
    assert_contains(string(&finding["help"]), "`map(tofrom: total)` at sum.c:4");
    let change = &report("sarif").json()["runs"][0]["results"][0]["fixes"][0]["artifactChanges"][0];
    assert_eq!(change["artifactLocation"]["uri"], "sum.c");
    assert_eq!(
        change["replacements"][0]["deletedRegion"]["startColumn"],
        24
    );
    assert_contains(
        &report("html").stdout,
        "<ins>#pragma omp target map(tofrom: total)</ins>",
    );
    assert_contains(&report("text").stdout, "--> sum.c:5:");
    assert_contains(
        &report("text").stdout,
        "`omplens fix` edits the directive at sum.c:4",
    );
}

#[test]
fn a_directive_that_a_macro_makes_is_left_alone() {
    let directive = "#pragma omp target map(from: total)";
    for (replacement, reason) in [
        (
            "#define ON _Pragma(\"omp target map(from: total)\")\nON",
            "a macro",
        ),
        (
            "#define MAPS map(from: total)\n#pragma omp target MAPS",
            "in plain words",
        ),
        (
            "#define OUT from\n#pragma omp target map(OUT: total)",
            "in plain words",
        ),
    ] {
        let project = Project::new(22, "sum.c", SUM.replace(directive, replacement));
        assert_left_alone(&project, &project.check(), reason);
    }
}

#[test]
fn two_edits_of_one_item_are_left_alone() {
    let code = "int main(void) {
          static _Alignas(64) double u[64];
          for (int i = 0; i < 64; i++) u[i] = i;
          #pragma omp target map(to: u[3:40])
          u[8] = 1;
          return u[8] != 1;
        }";
    let project = Project::new(22, "both.c", code);
    assert_left_alone(&project, &project.check(), "collides");
}

#[test]
fn a_file_that_has_changed_is_left_alone() {
    let project = Project::new(22, "sum.c", SUM);
    let program = project.build();
    let run = program.run(&["--sanitize"]);
    fs::write(&project.file, SUM.replace("+=", "=")).unwrap();
    assert_left_alone(&project, &run, "sum.c may have changed");

    let touch = |path| {
        Command::new("touch")
            .args(["-d", "+1 hour"])
            .arg(path)
            .finish()
    };
    touch(&program.path);
    let run = program.run(&["--sanitize"]);
    assert_left_alone(&project, &run, "sum.c may have changed");
    assert_contains(&run.done.stderr, "sum.c has changed since it was compiled");
}

#[test]
fn a_file_is_known_by_its_checksum_and_without_one_by_its_time() {
    for (dwarf, is_known) in [("-gdwarf-5", true), ("-gdwarf-4", false)] {
        let project = Project::new(22, "sum.c", SUM);
        let program = offload(22, &project.file, &[dwarf]);
        let mut touch = Command::new("touch");
        touch.args(["-d", "+1 hour"]).arg(&project.file).finish();
        project.fix(&program.run(&["--sanitize"]));
        assert_eq!(project.code() != SUM, is_known, "{dwarf}");
    }
}

#[test]
fn a_file_outside_the_working_folder_is_left_alone() {
    let project = Project::new(22, "sum.c", SUM);
    let elsewhere = Project::new(22, "other.c", "");
    std::os::unix::fs::symlink(&project.file, elsewhere.folder.path().join("sum.c")).unwrap();
    assert_left_alone(&elsewhere, &project.check(), "outside the working folder");
    assert_eq!(project.code(), SUM);
}

#[test]
fn a_trace_from_another_checkout_mends_this_one() {
    let run = Project::new(22, "sum.c", SUM).check();
    let here = Project::new(22, "sum.c", SUM);
    here.fix(&run).succeeded();
    assert_contains(&here.code(), "map(tofrom: total)");
}

#[test]
fn a_write_keeps_the_mode_and_respects_a_read_only_file() {
    let project = Project::new(22, "sum.c", SUM);
    let run = project.check();
    let set_mode = |mode| fs::set_permissions(&project.file, PermissionsExt::from_mode(mode));
    set_mode(0o444).unwrap();
    let refused = project.omplens(&["fix", "--write"], &run);
    assert_eq!((refused.status, project.code()), (2, SUM.into()));
    assert_contains(&refused.stderr, "cannot write sum.c: it is read-only");
    set_mode(0o750).unwrap();
    project.fix(&run).succeeded();
    assert_eq!(
        project.file.metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
    assert_eq!(project.folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_write_keeps_the_file_itself() {
    let project = Project::new(22, "sum.c", SUM);
    let twin = project.file.with_file_name("twin.c");
    fs::hard_link(&project.file, &twin).unwrap();
    let before = project.file.metadata().unwrap();
    project.fix(&project.check()).succeeded();
    // The owner and the extended attributes belong to the inode.
    assert_eq!(project.file.metadata().unwrap().ino(), before.ino());
    assert_contains(&fs::read_to_string(twin).unwrap(), "map(tofrom: total)");
}

#[test]
fn a_write_that_finds_no_room_loses_nothing() {
    let project = Project::new(22, "sum.c", SUM);
    let run = project.check();
    let script = format!(
        "trap '' XFSZ; exec prlimit --fsize={} \"$@\"",
        SUM.len() + 1
    );
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        &script,
        "sh",
        OMPLENS,
        "fix",
        "--write",
        &text(&run.folder),
    ]);
    let refused = limited.current_dir(&project.folder).finish();
    assert_eq!((refused.status, project.code()), (2, SUM.into()));
    assert_contains(&refused.stderr, "cannot write sum.c");
}

#[test]
fn a_copy_stays_if_any_of_the_traces_needs_it() {
    let code = "#include <stdio.h>
        int main(int argc, char **argv) {
          double u[64] = {1}, first;
          #pragma omp target map(tofrom: u) map(from: first)
          { first = u[0]; if (argc > 1) u[1] = 2; }
          printf(\"%g %g\", first, u[1]);
        }";
    let project = Project::new(22, "ranks.c", code);
    let program = project.build();
    let reads = program.run(&["--sanitize"]);
    let plain = project.omplens(&["fix"], &reads).succeeded();
    assert_eq!(plain.stdout, "");
    assert_contains(&plain.stderr, "--waste would remove 1 needless copy");
    let alone = project.omplens(&["fix", "--waste"], &reads).succeeded();
    assert_contains(
        &alone.stdout,
        "# omplens: removing a copy rests on the runs that were seen",
    );
    assert_contains(&alone.stdout, "target map(to: u) map(from: first)");
    for other in [
        program.clone().args([1]).run(&["--sanitize"]),
        program.run(&[]),
    ] {
        let both = project.omplens(&["fix", "--waste", &text(&other.folder)], &reads);
        assert_eq!(both.succeeded().stdout, "");
    }
}

#[test]
fn the_lost_result_leads_a_solvers_notes() {
    let mut code = String::from("int main(void) {\n");
    let names = Vec::from_iter((0..30).map(|number| format!("a{number}")));
    code += &format!("static double u[64], {}[64];\n", names.join("[64], "));
    code += &format!(
        "#pragma omp target data map(alloc: {}) map(to: u)\n",
        names.join(", ")
    );
    code += &format!(
        "#pragma omp target\nu[1] = {}[1] = 2;\n}}",
        names.join("[1] = ")
    );
    let project = Project::new(22, "solver.c", code);
    let listing = project
        .omplens(&["report"], &project.build().run(&["--deep"]))
        .stdout;
    let lines: Vec<&str> = listing.lines().collect();
    assert_eq!(lines[0], "suspicions, the likeliest first");
    assert_contains(
        lines[1],
        "note[stale-on-host]: solver.c:3: the device changed `u`",
    );
    assert_contains(lines[2], "and 23 more");
    assert_contains(lines[3], "23 hidden; --notes shows 31 notes");
}

#[test]
fn beside_an_error_notes_fold_into_a_line_for_each_rule() {
    let mut code = String::from("int main(void) {\nstatic double a[64];\n");
    for _ in 0..8 {
        code += "#pragma omp target map(a)\na[1] += 2;\n";
    }
    code += "#pragma omp target map(a[0:65])\n;\n}";
    let run = snippet(22, "noisy.c", &code).run(&["--deep"]);
    let notes = run.findings("round-trip").len();
    assert!(notes > 5);
    let listing = run.omplens(&["report"]).stdout;
    assert!(listing.starts_with("error[out-of-bounds]"), "{listing}");
    assert_eq!(listing.matches("note[round-trip]").count(), 1);
    assert_contains(&listing, &format!("note[round-trip]: {notes} notes at "));
    let page = run.omplens(&["report", "--format", "html"]).stdout;
    assert_contains(&page, &format!("note[round-trip]</span> {notes} notes at "));
}

#[test]
fn lines_may_end_in_a_lone_carriage_return() {
    let code = "#include <stdio.h>\nint main(void) {\n  double a[4] = {1};\n  // one\n#pragma omp target \\\n  \
                map(to: a)\n  a[0] += 2;\n  printf(\"%g\\n\", a[0]);\n}\n";
    let project = Project::new(22, "old_mac.c", code.replace('\n', "\r"));
    let run = project.check();
    assert_contains(&run.done.stderr, " 8 |   printf(\"%g\\n\", a[0]);\n");
    project.fix(&run).succeeded();
    let mended = code.replace("to:", "tofrom:").replace('\n', "\r");
    assert_eq!(project.code(), mended);
    assert_eq!(project.check().done.stdout, "3\n");
}

#[test]
fn a_long_history_of_counts_is_folded() {
    let code = "int main(void) {
          int u[8];
          for (int i = 0; i < 500; i++) {
            #pragma omp target enter data map(to: u)
          }
        }";
    let notes = &snippet(22, "enters.c", code).run(&[]).findings("leak")[0]["notes"];
    assert_eq!(
        notes[0],
        "its count: made at enters.c:4 (1), entered at enters.c:4 499 times (500)"
    );
}
