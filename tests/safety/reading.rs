//! A trace reads the same however it was carried, and no input makes the inspector panic.

use crate::support::*;
use fastrand::Rng;
use serde_json::Value;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

fn frozen() -> String {
    fs::read_to_string(fixture("frozen/format-1/trace.jsonl")).unwrap()
}

/// Runs a command on bytes, with the frozen trace's debug information beside them.
fn on_bytes(bytes: &[u8], arguments: &[&str]) -> Done {
    let folder = scratch();
    fs::copy(
        fixture("frozen/format-1/saved.debuginfo.json"),
        folder.path().join("saved.debuginfo.json"),
    )
    .unwrap();
    fs::write(folder.path().join("t.jsonl"), bytes).unwrap();
    omplens()
        .args(arguments)
        .arg("t.jsonl")
        .current_dir(&folder)
        .finish()
}

fn report(bytes: impl AsRef<[u8]>) -> Value {
    on_bytes(bytes.as_ref(), &["report", "--format", "json"]).json()
}

fn piped(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap().stdout
}

fn schema() -> Value {
    schemars::schema_for!(omplens_core::trace::Record).to_value()
}

#[test]
fn the_committed_schema_is_the_generated_one() {
    let path = repository().join("docs/trace.schema.json");
    if std::env::var_os("OMPLENS_TEST_UPDATE").is_some() {
        fs::write(&path, format!("{:#}\n", schema())).unwrap();
    }
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        format!("{:#}\n", schema()),
        "rerun with OMPLENS_TEST_UPDATE=1"
    );
}

#[test]
fn the_frozen_trace_follows_the_schema_and_opens_whole() {
    let trace = frozen();
    let validator = jsonschema::validator_for(&schema()).unwrap();
    for line in trace.lines() {
        assert!(
            validator.is_valid(&serde_json::from_str(line).unwrap()),
            "{line}"
        );
        assert_ne!(
            serde_json::from_str::<omplens_core::trace::Record>(line).unwrap(),
            omplens_core::trace::Record::Unknown
        );
    }
    let report = report(&trace);
    let found = |rule: &str, subject: &str| {
        list(&report["findings"])
            .iter()
            .any(|it| it["rule"] == rule && it["subject"] == subject)
    };
    assert_eq!(Coverage::of(&report), Coverage::whole(5));
    assert!(found("misaligned", "c.flux") && found("bad-device", "device 9"));
    assert_contains(
        string(&report["findings"][0]["source"]),
        "#pragma omp target",
    );
}

#[test]
fn carried_traces_read_like_the_original() {
    let trace = frozen();
    let original = report(frozen());
    let through = |program: &str, arguments: &[&str]| {
        piped(Command::new(program).args(arguments), trace.as_bytes())
    };
    let later_version = through(
        "jq",
        &[
            "-c",
            "map_values(.added = [1]) + {extra: 1}, {unheard_of: {x: 1}}",
        ],
    );
    for (name, bytes) in [
        ("gzip", through("gzip", &[])),
        ("zstd", through("zstd", &["-q"])),
        ("CRLF", trace.replace('\n', "\r\n").into()),
        (
            "blank lines",
            format!("\n{}", trace.replace('\n', "\n \t\n")).into(),
        ),
        ("no last newline", trace.trim_end().into()),
        ("zeros at the end", format!("{trace}\0\0\0\0").into()),
        ("byte order mark", format!("\u{feff}{trace}").into()),
        (
            "UTF-16",
            format!("\u{feff}{trace}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ),
        ("sorted keys", through("jq", &["-cS", "."])),
        ("unknown fields and records", later_version),
    ] {
        assert_eq!(report(bytes), original, "{name}");
    }
    let from_stdin = piped(
        omplens().args(["report", "-", "--format", "json"]),
        &through("gzip", &[]),
    );
    assert_eq!(
        serde_json::from_slice::<Value>(&from_stdin).unwrap()["summary"]["kernels"],
        5
    );
}

#[test]
fn concatenated_traces_are_several_processes_even_after_a_cut() {
    let trace = frozen();
    let twice = report(trace.repeat(2));
    assert_eq!(
        (Coverage::of(&twice), number(&twice["summary"]["processes"])),
        (Coverage::whole(10), 2)
    );
    assert_eq!(
        list(&twice["findings"]).len(),
        list(&report(&trace)["findings"]).len()
    );
    assert_eq!(
        Coverage::of(&report(format!("{}{trace}", &trace[..trace.len() - 7]))),
        Coverage::cut(10)
    );
}

#[test]
fn a_damaged_line_is_named_and_the_rest_is_used() {
    let trace = frozen();
    let line = 1 + trace
        .lines()
        .position(|line| line.starts_with("{\"done\""))
        .unwrap();
    let damaged = report(trace.replacen("{\"done\"", "{\"do", 1));
    assert_eq!(Coverage::of(&damaged), Coverage::cut(5));
    assert_contains(
        &damaged["notices"].to_string(),
        &format!("t.jsonl:{line}: skipped"),
    );
    assert_eq!(damaged["findings"][0]["subject"], "c.flux");
    let packed = piped(&mut Command::new("gzip"), trace.repeat(8).as_bytes());
    assert!(!Coverage::of(&report(&packed[..packed.len() - 20])).complete);
}

#[test]
fn what_is_no_trace_is_refused_with_the_reason() {
    let header = frozen().lines().next().unwrap().to_owned();
    for (bytes, reason) in [
        (Vec::new(), "it is empty"),
        (fs::read("/bin/true").unwrap(), "not JSON Lines"),
        (
            b"{\"level\": \"info\"}\n".into(),
            "does not begin with a header",
        ),
        (b"{\n  \"header\": {}\n}\n".into(), "jq -c"),
        (b"{\"header\": {\"format\": 2}}\n".into(), "trace format 2"),
        (
            format!("{header}\n{}", "x".repeat(17 << 20)).into(),
            "line 2 is longer than the limit of 16 MiB",
        ),
    ] {
        let done = on_bytes(&bytes, &["report"]);
        assert_eq!((done.status, done.stdout.as_str()), (2, ""));
        assert_contains(&done.stderr, "t.jsonl: ");
        assert_contains(&done.stderr, reason);
    }
    assert_contains(
        &omplens().args(["report", "/dev/zero"]).finish().stderr,
        "longer than the limit",
    );
}

#[test]
fn a_trace_that_would_take_far_more_memory_than_its_size_is_refused() {
    let header = frozen().lines().next().unwrap().to_owned();
    let notices = |text: &dyn Fn(usize) -> String| {
        let lines = (0..70).map(|it| format!("{{\"notice\":{{\"text\":\"{}\"}}}}\n", text(it)));
        format!("{header}\n{}", String::from_iter(lines))
    };
    let wordy = notices(&|number| format!("{number}{}", "a".repeat(1 << 20)));
    let packed = zstd::encode_all(wordy.as_bytes(), 1).unwrap();
    for (bytes, reason) in [
        (wordy.as_bytes(), "more than the limit of 64 MiB"),
        (&packed, "unpacks to more than 200 times its size"),
    ] {
        let done = on_bytes(bytes, &["report"]);
        assert_eq!((done.status, done.stdout.as_str()), (2, ""));
        assert_contains(&done.stderr, reason);
    }
}

#[test]
fn a_pipe_or_a_huge_file_beside_a_trace_is_refused() {
    let refusal = |name: &str, maker: &[&str]| {
        let folder = scratch();
        fs::write(folder.path().join("t.jsonl"), frozen()).unwrap();
        let mut make = Command::new(maker[0]);
        make.args(&maker[1..]).arg(folder.path().join(name));
        make.finish().succeeded();
        let done = omplens().arg("report").arg(folder.path()).finish();
        done.stdout + &done.stderr
    };
    assert_contains(
        &refusal("a.debuginfo.json", &["mkfifo"]),
        "a.debuginfo.json is ignored: it is not a regular file",
    );
    assert_contains(
        &refusal("a.debuginfo.json", &["truncate", "-s", "3G"]),
        "is ignored: it is larger than the limit of 128 MiB",
    );
    assert_contains(
        &refusal("u.jsonl", &["mkfifo"]),
        "u.jsonl is not a regular file",
    );
}

/// Puts a hostile value in place of one somewhere inside a record.
fn corrupt(value: &mut Value, random: &mut Rng) {
    let inner: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        Value::String(text) => {
            return text.insert_str(
                0,
                random
                    .choice([";", "*(", "é[", "\u{1b}[2J", ";;;;"])
                    .unwrap(),
            );
        }
        Value::Bool(flag) => return *flag ^= true,
        _ => {
            let near = value.as_u64().unwrap_or(0);
            let extremes = [
                0,
                1,
                u64::MAX,
                i64::MAX as u64,
                near ^ 1 << random.u32(..64),
                near ^ 1 << random.u32(..15),
            ];
            return *value = if random.u8(..6) == 0 {
                random.choice([-1, i64::MIN]).into()
            } else {
                random.choice(extremes).into()
            };
        }
    };
    if let Some(inner) = random.choice(inner) {
        corrupt(inner, random);
    }
}

#[test]
fn no_trace_makes_the_inspector_panic() {
    let records: Vec<Value> = frozen()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for seed in 0..sample_size(12) {
        // Each mutant is one more process in the same file.
        let mut random = Rng::with_seed(seed);
        let mut mutants = String::new();
        for _ in 0..40 {
            let mut body = records[1..].to_vec();
            for _ in 0..random.usize(1..30) {
                let one = random.usize(..body.len());
                let other = random.usize(..body.len());
                match random.u8(..12) {
                    0 => body.swap(one, other),
                    1 => body[one] = body[other].clone(),
                    _ => corrupt(&mut body[one], &mut random),
                }
            }
            let text: String = [&records[0]]
                .into_iter()
                .chain(&body)
                .map(|record| format!("{record}\n"))
                .collect();
            mutants += text
                .get(..random.usize(text.len() / 2..2 * text.len()))
                .unwrap_or(&text);
            mutants.push('\n');
        }
        for command in COMMANDS {
            let done = on_bytes(mutants.as_bytes(), command);
            let is_unchecked = done.status == 2 && done.stdout.contains("unchecked");
            assert!(
                done.status <= 1 || is_unchecked,
                "seed {seed}, {command:?}: {}",
                done.stderr
            );
            assert!(!done.stdout.contains('\u{1b}'), "seed {seed}, {command:?}");
        }
    }
}

const COMMANDS: &[&[&str]] = &[
    &["report", "--notes"],
    &["report", "--format", "html"],
    &["report", "--format", "sarif"],
    &["layout"],
    &["access"],
    &["export"],
    &["history", "c"],
    &["table"],
    &["profile"],
];

#[test]
fn a_long_read_shows_progress_on_a_terminal_only() {
    let folder = scratch();
    let path = text(folder.path().join("long.jsonl"));
    fs::write(
        &path,
        frozen() + &"{\"done\":{\"thread\":9,\"took\":1}}\n".repeat(300_000),
    )
    .unwrap();
    let report = Program::new(OMPLENS)
        .args(["report", &path])
        .env("TERM", "xterm");
    assert_eq!(report.bare().stderr, "");
    assert_contains(
        &report
            .behind(
                "/usr/bin/python3",
                ["-c", "import pty, sys; pty.spawn(sys.argv[1:])"],
            )
            .bare()
            .stdout,
        "reading ",
    );
}
