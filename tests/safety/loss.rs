//! Nothing is lost in a crash, and trouble with the disk costs only what the trace has shown before.

use crate::support::*;
use std::process::Command;

#[test]
fn every_construct_begun_survives_any_death() {
    for mmap in [1, 0] {
        for (how, status) in [("kill", 137), ("segv", 139), ("abort", 134)] {
            let run = storm(2000)
                .args(["1", how])
                .env("OMPLENS_MMAP", mmap)
                .run(&[]);
            assert_eq!(
                (run.done.status, run.coverage()),
                (status, Coverage::cut(1000)),
                "{how}"
            );
            let jq = Command::new("jq")
                .args(["-s", "map(select(.begin)) | length"])
                .args(run.traces())
                .finish();
            assert_eq!(jq.succeeded().stdout, "1000\n");
        }
    }
    let run = program(22, "hazards.c", &[])
        .args(["exits_at_once"])
        .run(&[]);
    assert_eq!((run.done.status, run.coverage()), (3, Coverage::cut(5)));
}

#[test]
fn the_directive_in_flight_is_named() {
    let code = "int main(void) { int *nowhere = 0;\n#pragma omp target \
                is_device_ptr(nowhere)\n*nowhere = 1; }";
    let run = snippet(22, "crash.c", code).run(&[]);
    assert_eq!(run.done.status, 139);
    assert!(
        run.done
            .stderr
            .lines()
            .any(|line| line.contains("ended inside the kernel at") && line.ends_with("crash.c:2"))
    );
}

#[track_caller]
fn goes_on_with_one_warning(program: &Program, cause: &str) -> Run {
    let run = program.preloaded().succeeded();
    assert_eq!(
        (run.done.stdout.as_str(), run.done.stderr.lines().count()),
        ("5000\n", 1),
        "{}",
        run.done.stderr
    );
    assert_contains(&run.done.stderr, cause);
    run
}

#[track_caller]
fn says_what_was_left_out(run: &Run) {
    let skipped = run.records("skipped");
    let left_out: u64 = skipped.iter().map(|it| number(&it["kernels"])).sum();
    let kept = run.records("begin").len() as u64;
    assert!(kept > 100 && left_out > 0);
    assert_eq!(kept + left_out, 5000);
    assert_eq!(run.coverage(), Coverage::cut(5000));
    assert_contains(
        &run.omplens(&["report"]).stdout,
        "unchecked: the trace was nearly full",
    );
}

#[test]
fn a_size_cap() {
    let run = goes_on_with_one_warning(
        &storm(5000).env("OMPLENS_MAX_SIZE", "100K"),
        "OMPLENS_MAX_SIZE",
    );
    says_what_was_left_out(&run);
    assert!(run.trace().len() <= 100 << 10);
}

#[test]
fn a_cap_that_even_what_is_new_exceeds() {
    let code = "int main(void) {
          static char cells[5000];
          for (int i = 0; i < 5000; i++) {
            #pragma omp target enter data map(to: cells[i:1])
          }
        }";
    let program = snippet(22, "many.c", code).env("OMPLENS_MAX_SIZE", "100K");
    let run = program.preloaded().succeeded();
    assert_contains(
        string(&run.records("dropped")[0]["reason"]),
        "OMPLENS_MAX_SIZE",
    );
    assert!(number(&run.records("end")[0]["dropped"]) > 5000);
    assert!(run.trace().len() <= 100 << 10);
    assert_contains(
        &run.omplens(&["report"]).stdout,
        "unchecked: recording stopped early",
    );
}

#[test]
fn a_trace_that_is_truncated_while_it_is_written() {
    let code = "#include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          int count = 0;
          while (count < 5000) {
            #pragma omp target map(count)
            count++;
            if (count == 10) system(\"truncate -s 0 \\\"$OMPLENS_TRACE\\\"/*\");
          }
          printf(\"%d\\n\", count);
        }";
    goes_on_with_one_warning(&snippet(22, "emptied.c", code), "the file was truncated");
}

#[test]
fn a_file_size_limit() {
    for mmap in [1, 0] {
        let limited = storm(5000)
            .env("OMPLENS_MMAP", mmap)
            .behind("prlimit", ["--fsize=300000"]);
        says_what_was_left_out(&goes_on_with_one_warning(&limited, "File too large"));
    }
}

#[test]
fn a_full_disk() {
    let script = "mount -t tmpfs -o size=128k none \"$DISK\" && OMPLENS_TRACE=$DISK \"$0\" \"$1\" \
                  && cp \"$DISK\"/* \"$OMPLENS_TRACE\"";
    let disk = scratch();
    let program = storm(5000).env("DISK", text(&disk)).behind(
        "unshare",
        ["--mount", "--map-root-user", "sh", "-c", script],
    );
    says_what_was_left_out(&goes_on_with_one_warning(&program, "No space left"));
}

#[test]
fn an_unwritable_folder_leaves_the_answers_working() {
    goes_on_with_one_warning(
        &storm(5000).env("OMPLENS_TRACE", "/dev/null/trace"),
        "cannot write a trace",
    );
    let queries = program(22, "queries.c", &["-O2"])
        .args([10])
        .env("OMPLENS_TRACE", "/dev/null/trace");
    assert!(
        queries
            .preloaded()
            .succeeded()
            .done
            .stdout
            .ends_with(" 1\n")
    );
}

#[test]
fn a_warning_into_a_closed_pipe_is_no_signal() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = storm(10)
        .preload(library())
        .env("OMPLENS_TRACE", "/dev/null/trace")
        .command();
    assert_eq!(command.stderr(writer).finish().succeeded().stdout, "10\n");
}

#[test]
fn writing_goes_on_where_a_shared_mapping_is_refused() {
    let code = "
        #include <errno.h>
        #include <sys/mman.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        void *mmap(void *at, size_t size, int rights, int flags, int file, off_t offset) {
          if (flags & MAP_SHARED && file >= 0 && size > 16384) return errno = ENODEV, MAP_FAILED;
          return (void *)syscall(SYS_mmap, at, size, rights, flags, file, offset);
        }";
    let refusing = gcc("librefuse.so", &source("refuse.c", code), &["-shared"]);
    let run = storm(5000).preload(refusing).preloaded().succeeded();
    assert_eq!(
        (run.done.stderr.as_str(), run.coverage()),
        ("", Coverage::whole(5000))
    );
}

#[test]
fn a_mistyped_setting_is_named() {
    let run = goes_on_with_one_warning(
        &storm(5000).env("OMPLENS_MAX_SIZE", "plenty"),
        "OMPLENS_MAX_SIZE=\"plenty\" is ignored",
    );
    assert_eq!(run.coverage(), Coverage::whole(5000));
}
