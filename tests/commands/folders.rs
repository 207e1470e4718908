//! Trace folders as users leave them.

use crate::support::*;
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

/// The times that the faulty program maps its struct.
const STEPS: u64 = 8;

fn case(name: &str) -> Program {
    offload(22, &fixture("cases").join(name), &["-g", "-O0"])
}

fn faulty_run() -> Run {
    case("mis_alignas32_member.c").run(&[])
}

fn shell(folder: impl AsRef<Path>, script: &str) -> Done {
    let mut command = Program::new("sh")
        .args(["-c", script, OMPLENS])
        .on(22)
        .command();
    command.current_dir(folder).finish()
}

#[track_caller]
fn assert_found_once(done: &Done) -> Value {
    assert_eq!(done.status, 1, "{}", done.stderr);
    let report = done.json();
    let finding = &report["findings"][0];
    assert_eq!(
        json!([finding["subject"], finding["count"]]),
        json!(["c.flux", STEPS])
    );
    report
}

#[test]
fn findings_of_an_earlier_build_are_marked_and_can_be_left_out() {
    let folder = scratch();
    for name in ["mis_alignas32_member.c", "clean_packed_struct.c"] {
        let path = text(case(name).path);
        shell(
            &folder,
            &format!("cp {path} app && \"$0\" run -o traces -- ./app"),
        );
    }
    let report = assert_found_once(&shell(&folder, "\"$0\" report traces --format json"));
    assert_eq!(report["findings"][0]["earlier_build"], true);
    let said = shell(&folder, "\"$0\" report traces").stdout;
    assert_contains(&said, "only in an earlier build");
    assert_contains(
        &said,
        "app was rebuilt between these runs: 1 process ran an earlier build",
    );
    let latest = shell(&folder, "\"$0\" report --latest traces").succeeded();
    assert_contains(
        &latest.stdout,
        "0 errors, 0 warnings and 0 notes in 1 process",
    );
}

#[test]
fn two_runs_of_one_build_are_both_current() {
    let folder = scratch();
    let path = text(case("mis_alignas32_member.c").path);
    shell(
        &folder,
        &format!("for run in 1 2; do \"$0\" run -o . -- {path}; done"),
    );
    let report = shell(&folder, "\"$0\" report --latest . --format json").json();
    assert_eq!(report["findings"][0]["count"], 2 * STEPS);
    assert_eq!(report["findings"][0]["earlier_build"], false);
}

#[test]
fn a_star_and_compressed_copies_change_nothing() {
    let run = faulty_run();
    for script in [
        "true",
        "gzip -k *.jsonl",
        "zstd -q *.jsonl",
        "rm *.jsonl",
        "mkdir job && mv *.* job",
    ] {
        shell(&run.folder, script).succeeded();
        for traces in ["*", "."] {
            let done = shell(
                &run.folder,
                &format!("\"$0\" report {traces} --format json"),
            );
            let report = assert_found_once(&done);
            assert_eq!(report["notices"], json!([]), "{script}");
        }
    }
}

#[test]
fn traces_that_are_passed_over_are_named() {
    let run = faulty_run();
    let done = shell(
        &run.folder,
        "mkdir old && cp *.jsonl old && \"$0\" report . --format json",
    );
    let report = assert_found_once(&done);
    assert_contains(
        string(&report["notices"][0]),
        "were not read, such as ./old/",
    );
}

#[test]
fn a_blank_or_cut_file_costs_only_itself() {
    let run = faulty_run();
    let trace = run.trace();
    let packed = shell(&run.folder, "gzip -c *.jsonl | head -c 30 > cut.gz").succeeded();
    assert_eq!(packed.stderr, "");
    let cut_gzip = fs::read(run.folder.path().join("cut.gz")).unwrap();
    let forms: [(&[u8], &str); 6] = [
        (b"", "it is empty"),
        (&[b' '; 4096], "it is empty"),
        (&[0; 4096], "it is empty"),
        (&trace.as_bytes()[..5], "cut short"),
        (&trace.as_bytes()[..40], "cut short"),
        (&cut_gzip, "cut short"),
    ];
    for (bytes, cause) in forms {
        fs::write(run.folder.path().join("killed.jsonl"), bytes).unwrap();
        let done = shell(&run.folder, "\"$0\" report . --format json");
        let report = done.json();
        // What the killed process did is unknown, unless it had room for records and wrote none.
        assert_eq!(done.status, if bytes.starts_with(b" ") { 1 } else { 2 });
        assert_eq!(report["findings"][0]["count"], STEPS);
        assert_eq!(report["summary"]["complete"], false);
        assert_contains(string(&report["notices"][0]), "killed.jsonl");
        assert_contains(string(&report["notices"][0]), cause);
        let alone = shell(&run.folder, "\"$0\" report killed.jsonl");
        assert_eq!(alone.status, 2);
        assert_contains(&alone.stderr, cause);
    }
}

#[test]
fn a_build_folder_whose_name_is_not_utf8() {
    let root = scratch();
    let folder = root.path().join(OsStr::from_bytes(b"b\xe4u"));
    fs::create_dir(&folder).unwrap();
    fs::copy(
        fixture("cases/mis_alignas32_member.c"),
        folder.join("app.c"),
    )
    .unwrap();
    let mut clang: Command = compiler(22, Path::new("app.c"));
    clang
        .args(["-g", "-o", "app"])
        .current_dir(&folder)
        .finish()
        .succeeded();

    let run = shell(&folder, "\"$0\" run -o traces -- ./app");
    assert_contains(&run.stderr, "| #pragma omp target");
    let report = "rm traces/*.json; \"$0\" report traces --format";
    assert_found_once(&shell(&folder, &format!("{report} json")));
    let sarif = shell(&folder, "\"$0\" report traces --format sarif").json();
    let location = &sarif["runs"][0]["results"][0]["locations"][0];
    assert_eq!(
        location["physicalLocation"]["artifactLocation"]["uri"],
        "app.c"
    );
}
