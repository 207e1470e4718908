//! Each program in `cases/` gets the finding that its header names, and correct ones get none.
//!
//! The headers are model-labelled. `expect` is a rule or `clean`, `llvm` lists the versions that
//! have the fault, `gpu` says whether a GPU misaligns it too, and `HERE` marks the line to blame.
//! Any other error or warning fails a case, unless `also` names it. `ACCESS` marks a kernel's
//! access. `says`, `notes` and `help` are parts of the finding's texts, and `never` lists the waste
//! that a correct program must not be accused of. `one-memory: no` marks a program that relies on its
//! two copies differing, which `--sanitize` reports. `levels` limits a case to those options.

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
        Self::in_folder("cases", prefix)
    }

    pub fn in_folder(folder: &str, prefix: &str) -> Vec<Self> {
        let mut cases = Vec::new();
        for entry in fixture(folder).read_dir().unwrap().map(Result::unwrap) {
            if entry.file_name().to_str().unwrap().starts_with(prefix) {
                cases.push(Self::read(&entry.path()));
            }
        }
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

    pub fn flags<'a>(&self, level: &'a str) -> Vec<&'a str> {
        let mut flags = vec!["-g", level];
        if self.source.contains("<mpi.h>") {
            flags.extend(MPI_FLAGS);
        }
        flags
    }

    pub fn is_faulty_on(&self, llvm: u32) -> bool {
        self.header("llvm").unwrap().contains(&llvm.to_string())
    }

    pub fn marked_line(&self) -> usize {
        self.line_marked(" HERE").unwrap()
    }

    fn line_marked(&self, mark: &str) -> Option<usize> {
        Some(1 + self.source.lines().position(|line| line.ends_with(mark))?)
    }

    fn is_clean(&self, findings: &[Value]) -> bool {
        let allowed = self.header("may-note").unwrap_or_default();
        findings.iter().all(|finding| {
            let rule = string(&finding["rule"]);
            let is_waste =
                WASTE.contains(&rule) && !self.header("never").unwrap_or_default().contains(rule);
            !is_fault(finding) && (is_waste || allowed.contains(rule))
        })
    }

    fn expected_severity(&self) -> Option<&str> {
        if let Some(severity) = self.header("severity") {
            return Some(severity);
        }
        match self.header("gpu") {
            Some("yes") => Some("error"),
            Some(_) => Some("warning"),
            None => None,
        }
    }

    fn is_expected(&self, finding: &Value) -> bool {
        let points_at = |line: usize| {
            finding["line"] == line
                || list(&finding["related"])
                    .iter()
                    .any(|it| it["line"] == line)
        };
        finding["rule"] == self.header("expect").unwrap()
            && finding["subject"] == self.header("subject").unwrap()
            && points_at(self.marked_line())
            && self.line_marked(" ACCESS").is_none_or(points_at)
            && [("says", "message"), ("notes", "notes"), ("help", "help")]
                .iter()
                .all(|(key, field)| {
                    finding[field]
                        .to_string()
                        .contains(self.header(key).unwrap_or_default())
                })
            && self
                .expected_severity()
                .is_none_or(|it| finding["severity"] == it)
            && !string(&finding["help"]).is_empty()
    }

    /// Whether the header announces it, as `also: RULE SUBJECT, ...`.
    fn is_second_fault(&self, finding: &Value) -> bool {
        let brief = format!(
            "{} {}",
            string(&finding["rule"]),
            string(&finding["subject"])
        );
        let announced = self.header("also").unwrap_or_default();
        announced.split(", ").any(|it| it == brief)
    }

    pub fn holds(&self, llvm: u32, report: &Value) -> bool {
        let findings = list(&report["findings"]);
        if self.header("expect") == Some("clean") {
            return report["summary"]["constructs"] != 0 && self.is_clean(findings);
        }
        if !self.is_faulty_on(llvm) {
            return !findings.iter().any(is_fault);
        }
        let expected = findings.iter().position(|it| self.is_expected(it));
        let Some(expected) = expected else {
            return false;
        };
        let is_extra = |(index, finding): (usize, &Value)| {
            index != expected && is_fault(finding) && !self.is_second_fault(finding)
        };
        !findings.iter().enumerate().any(is_extra)
    }
}

fn is_fault(finding: &Value) -> bool {
    finding["severity"] != "note"
}

pub fn listing(report: &Value) -> String {
    let mut lines = String::new();
    for it in list(&report["findings"]) {
        lines += &format!(
            "  {} {} {} at {}: {} {} {}\n",
            it["severity"],
            it["rule"],
            it["subject"],
            it["line"],
            it["message"],
            it["notes"],
            it["help"]
        );
    }
    lines
}

fn check(prefix: &str, versions: &[u32], level: &str, options: &[&str]) {
    check_all(&Case::all(prefix), versions, level, options);
}

pub fn check_all(cases: &[Case], versions: &[u32], level: &str, options: &[&str]) {
    let mut failures = Vec::new();
    for case in cases {
        if case.header("levels").is_some_and(|it| !it.contains(level)) {
            continue;
        }
        for &llvm in versions.iter().filter(|llvm| case.builds_on(**llvm)) {
            let run = offload(llvm, &case.path, &case.flags(level)).run(options);
            assert!(!run.done.stderr.contains("panicked"), "{}", run.done.stderr);
            if case.header("expect") == Some("clean") {
                assert!(
                    !run.done.stderr.contains("omplens: warning"),
                    "{}",
                    run.done.stderr
                );
                assert_eq!(
                    run.done.status,
                    0,
                    "{} on {llvm}: {}",
                    text(&case.path),
                    run.done.stderr
                );
            }
            let report = run.report();
            if !case.holds(llvm, &report) {
                failures.push(format!(
                    "{} on {llvm}:\n{}",
                    text(&case.path),
                    listing(&report)
                ));
            }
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

#[test]
fn variables_in_optimised_callees() {
    for prefix in ["stale_dev_variable_", "stale_host_stored_"] {
        check(prefix, &VERSIONS, "-O2", &["--deep"]);
    }
    check("stale_dev_variable_", &VERSIONS, "-O2", &["--sanitize"]);
}

#[test]
fn fortran_names_survive_optimisation() {
    let mut cases = Case::all("");
    cases.retain(|case| text(&case.path).contains("_fortran_") && case.header("gpu").is_none());
    check_all(&cases, &[22], "-O2", &["--deep"]);
}

#[test]
fn correct_programs_with_their_kernels_checked() {
    let mut cases = Case::all("clean_");
    cases.retain(|case| case.header("one-memory") != Some("no"));
    check_all(&cases, &VERSIONS, "-O0", &["--sanitize"]);
    check_all(&cases, &[22], "-O2", &["--sanitize"]);
}

#[test]
fn checking_kernels_never_finds_less_than_comparing_bytes() {
    let mut cases = Case::all("");
    for folder in ["kernels", "host"] {
        cases.extend(Case::in_folder(folder, ""));
    }
    cases.retain(|it| it.header("expect") != Some("clean") && it.builds_on(22));
    // A GPU does not have the fault that the host plugin's allocator causes.
    cases.retain(|it| it.header("gpu") != Some("no"));
    let mut lost = Vec::new();
    for case in &cases {
        for level in ["-O0", "-O2"] {
            let program = offload(22, &case.path, &case.flags(level));
            let [deep, sanitized] = ["--deep", "--sanitize"].map(|it| program.run(&[it]).faults());
            if !deep.is_empty() && sanitized.is_empty() {
                lost.push(format!("{} at {level}: {deep:?}", text(&case.path)));
            }
        }
    }
    assert!(lost.is_empty(), "{}", lost.join("\n"));
}

#[test]
fn address_mixups() {
    check("mixup_", &VERSIONS, "-O0", &[]);
    check("mixup_", &[22], "-O0", &["--sanitize"]);
}
