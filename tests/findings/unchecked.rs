//! A faulty program never passes because its fault went unseen: it is found, or the run is unchecked.

use crate::support::*;

const FAILS: i32 = 9;
/// Its argument is the number of correct launches before the faulty one.
const OVERRUN: &str = "#include <stdlib.h>
    int main(int argc, char **argv) {
      int count = 64;
      long *cells = calloc(2 * count, sizeof *cells), steps = 0;
      for (long left = argc > 1 ? atol(argv[1]) : 0; left; left--) {
        #pragma omp target map(steps)
        steps++;
      }
      #pragma omp target teams distribute parallel for map(cells[0:count])
      for (int i = 0; i <= count; i++) cells[i]++;
    }";
const FOUND: [&str; 1] = ["error out-of-bounds cells"];

fn overrun(llvm: u32, flags: &[&str]) -> Program {
    offload(
        llvm,
        &source("late.c", OVERRUN),
        &[&["-g", "-O2"], flags].concat(),
    )
}

fn judged(program: &Program, options: &[&str]) -> Run {
    program.run(&[&["--sanitize", "--error-exitcode", "9"], options].concat())
}

#[track_caller]
fn is_found(program: &Program) {
    let run = judged(program, &[]);
    assert_eq!(run.faults(), FOUND, "{}", run.done.stderr);
    assert_eq!(
        run.report()["summary"]["checked"],
        true,
        "{}",
        run.done.stderr
    );
}

#[track_caller]
fn is_unchecked(program: &Program, cause: &str, cure: &str) -> Run {
    let run = judged(program, &[]);
    assert_eq!(run.done.status, FAILS);
    let verdict = run.done.stderr.lines().last().unwrap();
    for part in ["unchecked", cause, cure] {
        assert_contains(verdict, part);
    }
    assert!(!verdict.contains("0 errors"));
    assert_eq!(run.omplens(&["report"]).status, 2);
    assert_eq!(run.report()["summary"]["checked"], false);
    let sarif = run.omplens(&["report", "--format", "sarif"]).json();
    assert_eq!(
        sarif["runs"][0]["invocations"][0]["executionSuccessful"],
        false
    );
    run
}

#[test]
fn a_temporary_folder_of_the_users_own() {
    let folder = scratch();
    for llvm in VERSIONS.into_iter().filter(|it| *it >= 19) {
        is_found(&overrun(llvm, &[]).env("TMPDIR", text(&folder)));
    }
}

#[test]
fn every_code_model() {
    for model in ["-mcmodel=medium", "-mcmodel=large"] {
        for level in ["-O0", "-O2"] {
            is_found(&overrun(22, &[model, level]));
        }
    }
}

#[test]
fn an_image_without_symbols_or_unwind_tables() {
    let flags = ["-fno-asynchronous-unwind-tables", "-Xoffload-linker", "-s"];
    is_found(&overrun(22, &flags));
}

#[test]
fn a_program_whose_parent_takes_the_variables_away() {
    let libraries = format!("LD_LIBRARY_PATH={}", text(runtime(22)));
    is_found(&overrun(22, &[]).behind("env", ["-i", &libraries]));
    is_found(&overrun(22, &[]).behind("env", ["LD_PRELOAD=libm.so.6"]));
    is_found(&overrun(22, &[]).behind("env", ["-u", "OMPLENS_SANITIZE"]));
    is_found(&overrun(22, &[]).behind("sh", ["-c", "unset LD_PRELOAD; \"$0\""]));
}

#[test]
fn a_library_that_binds_to_the_runtime_itself() {
    let library = overrun(22, &["-shared", "-fPIC", "-Dmain=work"]);
    let code = "#define _GNU_SOURCE
        #include <dlfcn.h>
        int main(int argc, char **argv) {
          int (*work)(int, char **) = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND), \"work\");
          #pragma omp target
          ;
          return work(1, argv);
        }";
    let program = snippet(22, "opener.c", code).args([text(&library.path)]);
    is_unchecked(
        &program,
        "liblate.so calls the runtime directly",
        "RTLD_DEEPBIND",
    );
}

#[test]
fn one_trace_among_others_that_is_empty_or_cannot_be_unpacked() {
    let run = storm(3000).run(&["--sanitize"]);
    let packed = zstd::encode_all(run.trace().as_bytes(), 1).unwrap();
    for (name, bytes) in [
        ("other.jsonl", &[][..]),
        ("other.jsonl", &run.trace().as_bytes()[..50]),
        ("other.jsonl.zst", &packed[..packed.len() - 9]),
    ] {
        let path = run.folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        let report = run.omplens(&["report"]);
        assert_eq!(report.status, 2, "{name}: {}", report.stdout);
        assert_contains(&report.stdout, "unchecked: records are missing");
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn a_variable_that_ends_its_image() {
    let code = "#pragma omp declare target
        long cells[100];
        #pragma omp end declare target
        int main(int argc, char **argv) {
          #pragma omp target
          cells[99 + argc] = 1;
        }";
    is_found(&snippet(22, "last.c", code));
}

#[test]
fn a_static_variable_that_the_runtime_does_not_know_is_named() {
    let code = "#pragma omp declare target
        static int gain;
        #pragma omp end declare target
        int main(void) {
          int out;
          gain = 3;
          #pragma omp target map(from: out)
          out = gain;
        }";
    let said = snippet(22, "unknown.c", code)
        .run(&["--sanitize"])
        .done
        .stderr;
    assert_contains(
        &said,
        "the `static` variable `gain`, which the compiler does not register",
    );
}

#[test]
fn too_little_address_space() {
    let limited = overrun(22, &[]).behind("prlimit", ["--as=6000000000"]);
    is_unchecked(&limited, "not enough address space", "ulimit -v unlimited");
}

#[test]
fn the_host_as_default_device() {
    let program = overrun(22, &[]).env("OMP_DEFAULT_DEVICE", 4);
    is_unchecked(
        &program,
        "every kernel ran on the host",
        "OMP_DEFAULT_DEVICE",
    );
}

#[test]
fn a_fault_after_the_trace_has_filled_up_is_kept() {
    let program = overrun(22, &[])
        .args([100_000])
        .env("OMPLENS_MAX_SIZE", "200K");
    let run = is_unchecked(&program, "nearly full", "OMPLENS_MAX_SIZE");
    assert_eq!(run.faults(), FOUND);
    assert!(run.trace().len() <= 200 << 10);
    assert_eq!(run.coverage().kernels, 100_001);
}

#[test]
fn one_kernel_that_was_not_checked_is_enough_and_can_be_accepted() {
    let throwing = offload(22, &fixture("kernels/clean_exceptions.cpp"), &["-g", "-O0"]);
    let run = is_unchecked(&throwing, "clean_exceptions.cpp:20", "take them out");
    for acceptance in [
        ["--ignore", "unchecked"],
        ["--ignore-file", "*/clean_exceptions.cpp"],
    ] {
        let report = run.omplens(&[&["report"], &acceptance[..]].concat());
        assert_contains(&report.succeeded().stdout, "0 errors");
    }
    let elsewhere = run.omplens(&["report", "--ignore-file", "other.cpp"]);
    assert_eq!(elsewhere.status, 2);
}

#[test]
fn a_slow_step_on_one_thread_does_not_end_the_checks_on_another() {
    let code = "#include <pthread.h>
        #include <stdlib.h>
        #include <unistd.h>
        static volatile int is_done;
        static void *map_much(void *unused) {
          long size = 1l << 30;
          char *much = malloc(size);
          #pragma omp target data map(alloc: much[0:size])
          is_done = 1;
          return 0;
        }
        int main(void) {
          long cells[8], steps = 0;
          pthread_t other;
          pthread_create(&other, 0, map_much, 0);
          while (!is_done) {
            #pragma omp target map(steps)
            steps++;
            usleep(1000);
          }
          pthread_join(other, 0);
          #pragma omp target map(from: cells[0:4])
          for (int i = 0; i <= 4; i++) cells[i] = i;
        }";
    is_found(&snippet(22, "slow.c", code));
}

#[test]
fn a_section_beyond_a_large_heap_block() {
    let code = "#include <stdlib.h>
        int main(void) {
          int count = 3000000;
          long *cells = malloc(count * sizeof *cells);
          #pragma omp target data map(alloc: cells[0:count + 1])
          ;
        }";
    for llvm in VERSIONS.into_iter().filter(|it| *it >= 22) {
        is_found(&snippet(llvm, "large.c", code));
    }
}

#[test]
fn what_an_unknown_call_was_given_is_unknown_afterwards() {
    let code = "#include <stdio.h>
        int main(void) {
          int parsed[32], sum = 0;
          #pragma omp target map(alloc: parsed) map(sum)
          {
            int a, b, c, d;
            sscanf(\"1 2 3 4 5\", \"%d %d %d %d %d\", &a, &b, &c, &d, parsed);
            sum = parsed[0];
          }
          return sum != 5;
        }";
    let run = judged(&snippet(22, "scan.c", code), &[]).succeeded();
    assert_eq!(run.findings("uninitialized-read").len(), 0);
    assert_contains(&run.done.stderr, "sscanf`, which omplens does not know");
    assert_contains(&run.done.stderr, "what that did with `parsed`");
}

#[test]
fn a_known_call_is_checked_to_the_byte() {
    for (call, is_beyond) in [
        ("printf(\"%.4s\", word)", false),
        ("printf(\"%.5s\", word)", true),
        ("printf(\"%d %d %d %d %d %s\", 1, 2, 3, 4, 5, word)", true),
        ("result = strncmp(word, \"1x345678\", 8)", false),
        ("result = strncmp(word, \"12345678\", 8)", true),
        ("word[2] = 'x', result = atoi(word)", false),
        ("result = atoi(word)", true),
        ("result = rand_r((unsigned *)word + 1)", true),
    ] {
        let code = format!(
            "#include <stdio.h>
            #include <stdlib.h>
            #include <string.h>
            int main(void) {{
              _Alignas(4) char word[16] = \"1234\";
              int result = 0;
              #pragma omp target map(word[0:4], result)
              {call};
            }}"
        );
        let faults = snippet(22, "call.c", &code).run(&["--sanitize"]).faults();
        assert_eq!(
            faults == ["error out-of-bounds word"],
            is_beyond,
            "{call}: {faults:?}"
        );
        assert_eq!(faults.is_empty(), !is_beyond, "{call}: {faults:?}");
    }
}

#[test]
fn a_variable_whose_device_address_was_taken_is_named() {
    let code = "int main(void) {
          double storage[8] = {0}, *field = storage;
          #pragma omp target data map(field[0:8]) use_device_ptr(field)
          ;
        }";
    for mode in ["--deep", "--sanitize"] {
        assert_contains(
            &snippet(22, "lent.c", code).run(&[mode]).done.stderr,
            "`field` (lent.c:3) were not compared after the program got the device address",
        );
    }
}
