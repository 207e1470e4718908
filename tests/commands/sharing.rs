//! HTML, SARIF and timelines, and the habits of a terminal program.

use crate::support::*;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const HOSTILE: &str = "<img src=x onerror=alert(1)> & [a](b) {0} #%.c";

/// A run with a finding, whose file and directive have markup in them.
fn hostile_run(folder: &Path) -> Run {
    let code = fs::read_to_string(repository().join("examples/cell.c"))
        .unwrap()
        .replace(
            "c.flux)",
            "c.flux) // </pre><script>alert(2)</script>\u{1b}[2J",
        );
    fs::create_dir(folder.join("src")).unwrap();
    fs::write(folder.join("src").join(HOSTILE), code).unwrap();
    compiler(22, &Path::new("src").join(HOSTILE))
        .args(["-g", "-o", "<b>app"])
        .current_dir(folder)
        .finish()
        .succeeded();
    Program::new(folder.join("<b>app")).on(22).run(&[])
}

/// The page as headless Chromium builds it.
fn in_browser(page: &str) -> String {
    let folder = scratch();
    fs::write(folder.path().join("page.html"), page).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
         --disable-component-update --disable-sync --dump-dom"
            .split(' '),
    );
    chromium
        .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}/profile", text(&folder)));
    chromium
        .arg(format!("file://{}/page.html", text(&folder)))
        .finish()
        .succeeded()
        .stdout
}

#[test]
fn the_html_report_has_everything_and_keeps_text_as_text() {
    let folder = scratch();
    let done = hostile_run(folder.path()).omplens(&["report", "--format", "html"]);
    assert_eq!(done.status, 1);
    let page = in_browser(&done.stdout);
    for expected in [
        "<mark>c.flux</mark>",
        "<rect class=\"misaligned\"",
        "<rect class=\"hole\"",
        "c, device 0",
        "all memory of device 0",
        "Kernels, the slowest first",
        "copied out 256 bytes, as the last reference ended",
        "256 bytes in 8 copies",
        "&lt;img src=x",
        "&lt;b&gt;app",
    ] {
        assert_contains(&page, expected);
    }
    for forbidden in [
        "<img", "<script", "<b>app", "<link", "http://", "https://", "\u{1b}",
    ] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
}

#[test]
fn the_html_report_shows_the_lines_around_a_kernels_access() {
    let project = Project::new(
        22,
        "end.c",
        "int main(int argc, char **argv) {
        int u[8];
        #pragma omp target map(from: u)
        {
          int last = 7 + argc; // <i>one too many
          u[last] = 1;
        }
      }",
    );
    let run = project.check();
    fs::remove_file(&project.file).unwrap();
    let page = in_browser(&run.omplens(&["report", "--format", "html"]).stdout);
    assert_contains(&page, "int last = 7 + argc; // &lt;i&gt;one too many");
    assert_contains(
        &page,
        "<span class=\"line own\"><span class=\"margin\">6</span>",
    );
}

#[test]
fn the_html_report_stays_small_for_many_constructs() {
    let count = sample_size(100_000);
    let run = storm(1).run(&[]);
    let trace = run.trace();
    let begin = &run.records("begin")[0];
    let (body, _) = trace.rsplit_once("{\"end\"").unwrap();
    let construct = |index: u64| {
        let at = 10_000_000 + index * 9000;
        format!(
            "{{\"begin\":{{\"thread\":1,\"at\":{at},\"site\":0,\"device\":0,\"list\":{}}}}}\n{{\"\
             done\":{{\"thread\":1,\"took\":7000}}}}\n",
            begin["list"]
        )
    };
    fs::write(
        &run.traces()[0],
        body.to_owned() + &(1..count).map(construct).collect::<String>(),
    )
    .unwrap();
    let page = run
        .omplens(&["report", "--format", "html"])
        .succeeded()
        .stdout;
    assert!(page.len() < 50_000, "{}", page.len());
    assert_contains(&in_browser(&page), &format!("{count} kernels"));
}

/// OASIS's own schema, from the crate that ships it.
fn sarif_schema() -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args([
            "metadata",
            "--locked",
            "--format-version=1",
            "--filter-platform=x86_64-unknown-linux-gnu",
        ])
        .current_dir(repository());
    let metadata = cargo.finish().succeeded().json();
    let package = list(&metadata["packages"])
        .iter()
        .find(|package| package["name"] == "serde-sarif")
        .unwrap();
    let schema = fs::read_to_string(
        PathBuf::from(string(&package["manifest_path"])).with_file_name("src/schema.json"),
    )
    .unwrap();
    // Its pattern for a language tag, which we do not write, has a stray bracket.
    serde_json::from_str(&schema.replace("{2}]?$", "{2}$")).unwrap()
}

#[test]
fn sarif_is_valid_with_relative_paths() {
    let folder = scratch();
    let checkout = scratch();
    let validator = jsonschema::options()
        .should_validate_formats(true)
        .build(&sarif_schema())
        .unwrap();
    let log = |run: &Run, from: &Path| {
        let log = omplens()
            .args(["report", "--format", "sarif"])
            .arg(run.folder.path())
            .current_dir(from)
            .finish()
            .json();
        assert_eq!(
            validator
                .iter_errors(&log)
                .map(|error| error.to_string())
                .collect::<Vec<_>>(),
            [""; 0]
        );
        for rule in list(&log["runs"][0]["tool"]["driver"]["rules"]) {
            assert!(
                (40..1000).contains(&string(&rule["fullDescription"]["text"]).len()),
                "{rule}"
            );
        }
        log["runs"][0]["results"][0].clone()
    };
    let run = hostile_run(folder.path());
    Command::new("cp")
        .arg("-r")
        .arg(folder.path().join("src"))
        .arg(checkout.path())
        .finish()
        .succeeded();
    for from in [folder.path(), checkout.path()] {
        let result = log(&run, from);
        let location = &result["locations"][0]["physicalLocation"];
        assert_eq!(
            (
                string(&result["ruleId"]),
                string(&result["level"]),
                number(&location["region"]["startLine"])
            ),
            ("misaligned", "error", 18)
        );
        assert!(
            string(&location["artifactLocation"]["uri"]).starts_with("src/%3Cimg%20src%3Dx"),
            "{location}"
        );
        assert_eq!(
            result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"],
            11
        );
        let region = &location["region"];
        assert_eq!(region["endLine"], 18);
        assert!(number(&region["endColumn"]) > 50, "{region}");
        assert_contains(
            string(&result["message"]["text"]),
            ":11](0): used by this kernel",
        );
    }
    let without_g = offload(22, &fixture("cases/ext_section_grows.c"), &[]).run(&[]);
    assert_eq!(log(&without_g, folder.path())["ruleId"], "extension");
    let braces = offload(22, &fixture("cases/ext_section_grows.c"), &["-g"]).run(&[]);
    assert_contains(
        string(&log(&braces, folder.path())["message"]["text"]),
        "grid\\[0:34\\]",
    );
}

#[test]
fn a_fingerprint_survives_moved_lines_and_tells_findings_apart() {
    let code = std::fs::read_to_string(repository().join("examples/cell.c")).unwrap();
    let fingerprints = |code: &str| {
        let run = snippet(22, "cell.c", code).run(&[]);
        let log = run.omplens(&["report", "--format", "sarif"]).json();
        let results = list(&log["runs"][0]["results"]).iter();
        Vec::from_iter(results.map(|it| it["partialFingerprints"].clone()))
    };
    let before = fingerprints(&code);
    assert_ne!(before[0], before[1]);
    assert_eq!(fingerprints(&format!("\n\n{code}")), before);
}

#[test]
fn the_timeline_has_a_track_for_each_rank_thread_and_device() {
    let runs = [0, 1].map(|rank| storm(40).args([2]).env("PMI_RANK", rank).preloaded());
    let timeline = omplens()
        .arg("export")
        .args(runs.iter().map(|run| run.folder.path()))
        .finish()
        .succeeded()
        .json();
    let events = list(&timeline["traceEvents"]);
    let names = |kind: &str| {
        events
            .iter()
            .filter(|event| event["name"] == kind)
            .map(|event| string(&event["args"]["name"]))
            .collect::<Vec<_>>()
    };
    assert!(
        names("process_name").len() == 2
            && names("process_name")[1].starts_with("storm (rank 1 on ")
    );
    assert!(
        ["thread 1", "thread 2", "device 0"]
            .iter()
            .all(|track| names("thread_name").contains(track))
    );
    let mut slices: Vec<&Value> = events.iter().filter(|event| event["ph"] == "X").collect();
    assert_eq!(slices.len(), 2 * 2 * 40);
    assert_contains(string(&slices[0]["name"]), "c.data");
    assert_contains(string(&slices[0]["args"]["copied out"]), "small");
    let counters = events
        .iter()
        .filter(|it| it["name"] == "memory of device 0");
    let levels = Vec::from_iter(counters.map(|it| number(&it["args"]["bytes"])));
    assert!(levels[0] > 0 && levels.ends_with(&[0]));
    // Perfetto drops slices that overlap on one track.
    let track = |it: &Value| (number(&it["pid"]), number(&it["tid"]));
    let time = |it: &Value, key: &str| it[key].as_f64().unwrap();
    slices.sort_by_key(|slice| track(slice));
    assert!(
        slices
            .windows(2)
            .all(|pair| track(pair[0]) != track(pair[1])
                || time(pair[0], "ts") + time(pair[0], "dur") <= time(pair[1], "ts") + 0.001)
    );
}

#[test]
fn colour_only_on_a_terminal_that_wants_it() {
    let folder = scratch();
    let run = hostile_run(folder.path());
    let report = Program::new(OMPLENS)
        .args(["report", &text(&run.folder)])
        .env("TERM", "xterm");
    let on_terminal = |program: Program| {
        program
            .behind(
                "/usr/bin/python3",
                ["-c", "import pty, sys; pty.spawn(sys.argv[1:])"],
            )
            .bare()
            .stdout
    };
    let coloured = on_terminal(report.clone());
    assert!(coloured.contains("\u{1b}[31m") && !coloured.contains("\u{1b}[2J"));
    assert!(
        !on_terminal(report.clone().env("NO_COLOR", 1)).contains('\u{1b}')
            && !report.bare().stdout.contains('\u{1b}')
    );
}

#[test]
fn a_closed_pipe_is_a_quiet_exit_and_a_full_disk_is_not() {
    let run = storm(2000).preloaded();
    for command in ["report", "layout", "access", "export", "table", "profile"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = omplens()
            .arg(command)
            .arg(run.folder.path())
            .stdout(writer)
            .finish();
        assert_eq!((done.status, done.stderr.as_str()), (0, ""), "{command}");
        let done = omplens()
            .arg(command)
            .arg(run.folder.path())
            .stdout(fs::File::create("/dev/full").unwrap())
            .finish();
        assert!(
            done.status == 2 && done.stderr.contains("No space left"),
            "{command}"
        );
    }
}

#[test]
fn version_help_completions_and_man_pages() {
    let output = |arguments: &[&str]| omplens().args(arguments).finish().succeeded().stdout;
    assert_eq!(
        output(&["--version"]),
        concat!("omplens ", env!("CARGO_PKG_VERSION"), "\n")
    );
    let folder = scratch();
    output(&["man", &text(&folder)]);
    for command in [
        "run",
        "report",
        "fix",
        "history",
        "table",
        "profile",
        "diff",
        "layout",
        "access",
        "binary",
        "export",
        "explain",
        "preload-path",
    ] {
        assert_contains(&output(&[command, "--help"]), "Example");
        assert_contains(
            &fs::read_to_string(folder.path().join(format!("omplens-{command}.1"))).unwrap(),
            ".SH SYNOPSIS",
        );
    }
    let complete = format!(
        "{}\nCOMP_WORDS=(omplens rep) COMP_CWORD=1; _omplens omplens rep omplens; echo $COMPREPLY",
        output(&["completions", "bash"])
    );
    assert_eq!(
        Command::new("bash").args(["-c", &complete]).finish().stdout,
        "report\n"
    );
}
