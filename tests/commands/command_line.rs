//! What the commands say when there is nothing to report, and where the library comes from.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

#[test]
fn a_missing_program_is_explained() {
    let run = Program::new("./no-such-program").run(&[]);
    assert_eq!(
        (run.done.status, run.done.stderr.as_str()),
        (
            127,
            "omplens: cannot run ./no-such-program: there is no such program\n"
        )
    );
    assert_contains(
        &omplens()
            .args(["run", "--", "demo"])
            .current_dir(repository().join("scripts"))
            .finish()
            .stderr,
        "did you mean ./demo?",
    );
    assert_eq!(
        Program::new(repository().join("LICENSE"))
            .run(&[])
            .done
            .status,
        126
    );
}

#[test]
fn a_program_that_never_offloaded_is_explained() {
    let run = Program::new("true").run(&[]).succeeded();
    assert_contains(&run.done.stderr, "true never offloaded");
    let report = run.omplens(&["report"]);
    assert_eq!(report.status, 2);
    assert_contains(&report.stderr, "holds no trace");
    assert_contains(&storm(0).run(&[]).done.stderr, "no target construct ran");
    assert_contains(
        &omplens().args(["report", "nowhere"]).finish().stderr,
        "nowhere: No such file",
    );
}

#[test]
fn run_reports_only_on_its_own_processes_and_overwrites_nothing() {
    let folder = scratch();
    for regions in [3, 4] {
        let done = storm(regions)
            .behind(OMPLENS, ["run", "-o", &text(&folder), "--"])
            .bare();
        assert_contains(&done.stderr, &format!("1 process and {regions} kernels"));
    }
    assert_eq!(
        Coverage::of(
            &omplens()
                .args(["report", "--format", "json", &text(&folder)])
                .finish()
                .json()
        ),
        Coverage::whole(7)
    );
}

#[test]
fn each_run_gets_a_new_folder_by_default() {
    let folder = scratch();
    for _ in 0..2 {
        storm(1)
            .behind(OMPLENS, ["run"])
            .command()
            .current_dir(&folder)
            .finish()
            .succeeded();
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn the_exit_status_follows_fail_on() {
    let run = offload(
        22,
        &fixture("cases/mis_overaligned_array.c"),
        &["-g", "-O0"],
    )
    .run(&[]);
    assert_eq!(
        [&["report"][..], &["report", "--fail-on", "warning"]]
            .map(|command| run.omplens(command).status),
        [0, 1]
    );
}

#[test]
fn many_processes_unpack_the_library_at_once_and_a_damaged_one_is_replaced() {
    let cache = scratch();
    let start = || {
        omplens()
            .arg("preload-path")
            .env("XDG_CACHE_HOME", cache.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..16).map(|_| start()).collect();
    let paths: Vec<String> = children
        .into_iter()
        .map(|child| {
            Done::from(child.wait_with_output().unwrap())
                .succeeded()
                .stdout
        })
        .collect();
    assert!(
        paths
            .iter()
            .all(|path| *path == paths[0] && path.starts_with(&text(&cache)))
    );
    std::fs::write(paths[0].trim(), "damaged").unwrap();
    start().wait_with_output().unwrap();
    assert_eq!(
        std::fs::read(paths[0].trim()).unwrap(),
        std::fs::read(library()).unwrap()
    );
}

#[test]
fn a_cache_that_others_can_write_to_is_not_used() {
    let cache = scratch();
    let temporary = scratch();
    std::fs::create_dir(cache.path().join("omplens")).unwrap();
    std::fs::set_permissions(
        cache.path().join("omplens"),
        PermissionsExt::from_mode(0o777),
    )
    .unwrap();
    let done = omplens()
        .arg("preload-path")
        .env("XDG_CACHE_HOME", cache.path())
        .env("TMPDIR", temporary.path())
        .finish();
    assert!(done.succeeded().stdout.starts_with(&text(&temporary)));
}

#[test]
fn the_library_can_be_chosen() {
    let chosen = |path: &str| {
        omplens()
            .arg("preload-path")
            .env("OMPLENS_LIBRARY", path)
            .finish()
    };
    assert_eq!(chosen(OMPLENS).stdout.trim(), OMPLENS);
    assert_contains(&chosen("/no/such.so").stderr, "cannot find OMPLENS_LIBRARY");
}
