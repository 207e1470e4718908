//! Each program in `cases/` gets the finding that its header names, and correct ones get none.
//!
//! The headers are model-labelled. `expect` is a rule or `clean`, `llvm` lists the versions that have
//! the fault, `gpu` says whether a GPU misaligns it too, and `HERE` marks the line to blame.

use crate::support::*;
use serde_json::Value;
use std::path::{Path, PathBuf};

const WASTE: [&str; 6] = [
    "duplicate-transfer",
    "round-trip",
    "repeated-allocation",
    "unused-allocation",
    "unused-transfer",
    "needless-copy",
];

pub struct Case {
    pub path: PathBuf,
    pub source: String,
}

impl Case {
    pub fn all(prefix: &str) -> Vec<Self> {
        let paths = fixture("cases")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| {
            path.file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with(prefix)
        });
        let cases: Vec<Self> = paths.map(|path| Self::read(&path)).collect();
        assert!(!cases.is_empty());
        cases
    }

    pub fn read(path: &Path) -> Self {
        Self {
            source: std::fs::read_to_string(path).unwrap(),
            path: path.into(),
        }
    }

    pub fn header(&self, key: &str) -> Option<&str> {
        self.source.lines().find_map(|line| {
            line.trim_start_matches(['/', '!'])
                .strip_prefix(&format!(" {key}: "))
        })
    }

    pub fn builds_on(&self, llvm: u32) -> bool {
        self.header("builds").map_or(
            llvm == 22 || self.path.extension().unwrap() != "f90",
            |list| list.contains(&llvm.to_string()),
        )
    }

    pub fn is_faulty_on(&self, llvm: u32) -> bool {
        self.header("llvm").unwrap().contains(&llvm.to_string())
    }

    pub fn marked_line(&self) -> usize {
        1 + self
            .source
            .lines()
            .position(|line| line.ends_with(" HERE"))
            .unwrap()
    }

    fn judge(&self, llvm: u32, report: &Value) -> Result<(), String> {
        let (rule, findings) = (self.header("expect").unwrap(), list(&report["findings"]));
        let matching: Vec<&Value> = findings
            .iter()
            .filter(|finding| finding["rule"] == rule)
            .collect();
        let holds = if rule == "clean" {
            let may_note = |rule: &str| {
                WASTE.contains(&rule)
                    || self
                        .header("may-note")
                        .is_some_and(|list| list.contains(rule))
            };
            report["summary"]["constructs"] != 0
                && findings
                    .iter()
                    .all(|it| it["severity"] == "note" && may_note(string(&it["rule"])))
        } else if !self.is_faulty_on(llvm) {
            matching
                .iter()
                .all(|finding| finding["severity"] != "error")
        } else {
            let by_gpu = self
                .header("gpu")
                .map(|gpu| if gpu == "yes" { "error" } else { "warning" });
            matching.iter().any(|finding| {
                let mut places = [*finding].into_iter().chain(list(&finding["related"]));
                finding["subject"] == self.header("subject").unwrap()
                    && places.any(|place| place["line"] == self.marked_line())
                    && self
                        .header("severity")
                        .or(by_gpu)
                        .is_none_or(|severity| finding["severity"] == severity)
                    && !string(&finding["help"]).is_empty()
            })
        };
        let brief = |it: &Value| {
            format!(
                "{} {} {} at {}: {}",
                it["severity"], it["rule"], it["subject"], it["line"], it["message"]
            )
        };
        if holds {
            Ok(())
        } else {
            Err(format!(
                "{} on {llvm}: {:#?}",
                text(&self.path),
                findings.iter().map(brief).collect::<Vec<_>>()
            ))
        }
    }
}

fn check(prefix: &str, versions: &[u32], level: &str, options: &[&str]) {
    let mut failures = Vec::new();
    for case in Case::all(prefix) {
        for &llvm in versions.iter().filter(|llvm| case.builds_on(**llvm)) {
            let run = offload(llvm, &case.path, &["-g", level]).run(options);
            assert!(!run.done.stderr.contains("panicked"), "{}", run.done.stderr);
            if case.header("expect") == Some("clean") {
                assert_eq!(
                    run.done.status,
                    0,
                    "{} on {llvm}: {}",
                    text(&case.path),
                    run.done.stderr
                );
            }
            failures.extend(case.judge(llvm, &run.report()).err());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn misalignments() {
    check("mis_", &VERSIONS, "-O0", &[]);
}

#[test]
fn misalignments_in_optimised_code() {
    check("mis_", &[16, 22], "-O2", &[]);
}

#[test]
fn correct_programs() {
    check("clean_", &VERSIONS, "-O0", &[]);
}

#[test]
fn correct_programs_in_deep_mode() {
    check("clean_", &VERSIONS, "-O0", &["--deep"]);
    check("clean_", &[22], "-O2", &["--deep"]);
}

#[test]
fn aborts() {
    check("ext_", &VERSIONS, "-O0", &[]);
    check("absent_", &VERSIONS, "-O0", &[]);
}

#[test]
fn silent_faults() {
    for prefix in ["oob_", "ptr_", "stale_", "uninit_", "dangling_", "leak_"] {
        check(prefix, &VERSIONS, "-O0", &["--deep"]);
    }
}
