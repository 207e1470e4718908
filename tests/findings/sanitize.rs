//! `--sanitize` as a whole: what it goes on after, where it stops, and where it cannot work.

use crate::support::*;

const OVERRUN: &str = "
    #pragma omp declare target
    __attribute__((noinline)) static void store(int *values, int index) { values[index] = 1; }
    static inline void store_last(int *values, int count) { store(values, count), store(values, \
                       1); }
    #pragma omp end declare target
    int overrun(int count) {
      int values[8] = {0};
      #pragma omp target map(values)
      store_last(values, count), values[2]++;
      return values[0];
    }
    #ifndef LIBRARY
    int main(int argc, char **argv) { return overrun(7 + argc); }
    #endif";
const FOUND: [&str; 1] = ["error out-of-bounds values"];

fn overrun(flags: &[&str]) -> Program {
    offload(22, &source("overrun.c", OVERRUN), flags)
}

#[test]
fn one_run_finds_several_bugs_and_keeps_its_heap() {
    let code = "#include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          int *first = calloc(10, 4), *second = calloc(10, 4), *host = calloc(10, 4);
          for (int turn = 0; turn < 300; turn++) {
            #pragma omp target parallel for map(first[0:10]) num_threads(3)
            for (int i = -2000; i < 2000; i++) first[i] = -1;
            #pragma omp target map(second[0:10])
            second[10] = host[0];
          }
          puts(\"finished\");
        }";
    let run = snippet(22, "several.c", code)
        .run(&["--sanitize"])
        .succeeded();
    assert_eq!(run.done.stdout, "finished\n");
    let mut faults = run.faults();
    faults.sort();
    let expected = [
        "error out-of-bounds first",
        "error out-of-bounds second",
        "error unattached-pointer host",
    ];
    assert_eq!(faults, expected);
    assert_eq!(run.records("access").len(), 3);
}

#[test]
fn a_finding_is_on_disk_before_its_access() {
    let code = "#include <stdlib.h>
        int main(void) {
          const char *text = \"constant\";
          #pragma omp target
          *(volatile char *)text = 0;
        }";
    let run = snippet(22, "fatal.c", code).run(&["--sanitize"]);
    assert_eq!(run.done.status, 139);
    assert_eq!(run.faults(), ["error unattached-pointer text"]);
}

#[test]
fn the_calls_that_led_to_an_access_are_named_whether_inlined_or_not() {
    for level in ["-O0", "-O2"] {
        let said = overrun(&["-g", level]).run(&["--sanitize"]).done.stderr;
        assert_contains(&said, "overrun.c:3:");
        assert_contains(&said, "overrun.c:4: calls `store`");
        assert_contains(&said, "overrun.c:9: calls `store_last`");
    }
}

#[test]
fn without_debug_information_the_function_and_offset_are_named() {
    let run = overrun(&["-O1", "-s"]).run(&["--sanitize"]);
    assert_contains(&run.done.stderr, "--> `store+0x");
    assert_eq!(run.findings("out-of-bounds").len(), 1);
}

#[test]
fn a_copy_of_the_trace_folder_has_the_kernels_lines() {
    let folder = scratch();
    let copy = folder.path().join("gone");
    let program = overrun(&["-g"]);
    std::fs::hard_link(&program.path, &copy).unwrap();
    let run = Program::new(&copy).on(22).run(&["--sanitize"]);
    std::fs::remove_file(&copy).unwrap();
    assert_contains(&run.omplens(&["report"]).stdout, "values[index] = 1;");
}

#[test]
fn gdb_stops_at_the_first_bad_access_with_the_kernels_frames() {
    let wrapper = format!(
        "set exec-wrapper env OMPLENS_SANITIZE=1 LD_PRELOAD={}",
        library()
    );
    let commands = [
        &wrapper,
        "set breakpoint pending on",
        "break omplens_bad_access",
        "run",
        "backtrace",
    ];
    let mut arguments = vec!["-batch"];
    for command in commands {
        arguments.extend(["-ex", command]);
    }
    let folder = scratch();
    let program = overrun(&["-g", "-O0"]).env("OMPLENS_TRACE", text(&folder));
    let said = program.behind("gdb", arguments).bare().stdout;
    assert_contains(&said, "index=8) at");
    assert_contains(&said, "in store_last (");
    assert_contains(&said, "in main (");
}

#[test]
fn offload_libraries_are_checked_each_time_that_they_are_opened() {
    let library = overrun(&["-g", "-DLIBRARY", "-shared", "-fPIC"]);
    let code = "#include <dlfcn.h>
        int main(int argc, char **argv) {
          int sum = 0;
          #pragma omp target map(sum)
          sum++;
          for (int count = 6; count <= 8; count++) {
            void *library = dlopen(argv[1], RTLD_NOW);
            ((int (*)(int))dlsym(library, \"overrun\"))(count);
            dlclose(library);
          }
          return sum != 1;
        }";
    let run = snippet(22, "opener.c", code)
        .args([text(&library.path)])
        .run(&["--sanitize"])
        .succeeded();
    assert_eq!(run.faults(), FOUND);
}

#[test]
fn blocks_are_aligned_as_on_a_gpu_and_not_reused_at_once() {
    let code = "#include <stdio.h>
        int main(void) {
          _Alignas(128) char wide[128] = {0};
          unsigned long seen[2];
          for (int turn = 0; turn < 2; turn++) {
            #pragma omp target map(wide) map(from: seen[turn:1])
            seen[turn] = (unsigned long)wide;
          }
          printf(\"%lu %d\\n\", (seen[0] | seen[1]) % 256, seen[0] == seen[1]);
        }";
    for llvm in VERSIONS {
        let program = snippet(llvm, "aligned.c", code);
        assert_eq!(program.run(&[]).faults(), ["warning misaligned wide"]);
        let run = program.run(&["--sanitize"]);
        assert_eq!(run.done.stdout, "0 0\n");
        assert_eq!(run.faults(), [""; 0]);
    }
}

#[test]
fn what_is_reachable_is_what_the_query_says() {
    let code = "#include <omp.h>
        #include <stdio.h>
        #include <stdlib.h>
        int cudaHostRegister(void *, size_t, unsigned), cudaMallocManaged(void **, size_t, \
                unsigned);
        int main(void) {
          int *half = calloc(2048, 4), *managed;
          cudaHostRegister(half, 4096, 0);
          cudaMallocManaged((void **)&managed, 64, 1);
          int *other_half = half + 1024;
          #pragma omp target
          managed[0] = half[1023];
          #pragma omp target
          managed[1] = other_half[0];
          printf(\"%d%d\\n\", omp_target_is_accessible(half + 1023, 4, 0),
                 omp_target_is_accessible(other_half, 4, 0));
        }";
    let program = offload(
        22,
        &source("reach.c", code),
        &["-g", &mock_cudart("driverless")],
    );
    let run = program.run(&["--sanitize"]).succeeded();
    assert_eq!(run.done.stdout, "10\n");
    assert_eq!(run.faults(), ["error unattached-pointer other_half"]);
}

#[test]
fn the_end_of_a_large_array_is_checked_too() {
    let code = "#include <stdlib.h>
        int main(void) {
          long n = 1l << 28, sum = 0;
          char *bytes = calloc(n, 1);
          #pragma omp target data map(alloc: bytes[0:n])
          {
            #pragma omp target update to(bytes[0:n - 1])
            #pragma omp target map(sum)
            sum = bytes[n - 2] + 1;
            #pragma omp target map(sum)
            sum += bytes[n - 1];
          }
        }";
    let run = snippet(22, "large.c", code)
        .run(&["--sanitize"])
        .succeeded();
    assert_eq!(run.faults(), ["warning uninitialized-read bytes"]);
    assert_contains(&run.done.stderr, "`bytes[268435455]`");
}

#[test]
fn an_item_gets_the_map_type_that_its_kernels_need() {
    let code = "int main(void) {
          int result[32] = {0}, idle[32] = {0}, partly[32] = {0}, input[32] = {1};
          #pragma omp target map(tofrom: result) map(tofrom: idle) map(partly) map(tofrom: input)
          for (int i = 0; i < 32; i++) result[i] = partly[i / 2] = input[0] + (i > 99 ? idle[i] : \
                0);
          return result[31] + idle[0] + partly[31] + input[0] != 2;
        }";
    let run = snippet(22, "tight.c", code)
        .run(&["--sanitize"])
        .succeeded();
    let mut tightened = code.to_owned();
    for (name, map_type) in [("result", "from"), ("idle", "alloc"), ("input", "to")] {
        let clause = format!("map({map_type}: {name})");
        assert_contains(&run.omplens(&["report", "--notes"]).stdout, &clause);
        tightened = tightened.replace(&format!("map(tofrom: {name})"), &clause);
    }
    assert_eq!(run.findings("unused-transfer").len(), 2);
    let run = snippet(22, "tight.c", &tightened)
        .run(&["--sanitize"])
        .succeeded();
    assert_contains(&run.done.stderr, "0 errors, 0 warnings and 0 notes");

    let astray = offload(22, &fixture("kernels/oob_far_index.c"), &["-g", "-O0"]);
    assert!(
        astray
            .run(&["--sanitize"])
            .findings("unused-transfer")
            .is_empty()
    );
}

#[test]
fn code_that_cannot_be_checked_is_named() {
    let code = "#include <stdlib.h>
        #pragma omp declare target
        __attribute__((noinline)) static void spin(long count) { __asm__ volatile(\"1: loop 1b\" : \
                \"+c\"(count)); }
        static int order(const void *a, const void *b) { return *(int *)a - *(int *)b; }
        #pragma omp end declare target
        int main(void) {
          int values[3] = {3, 1, 2};
          #pragma omp target map(values)
          spin(5), qsort(values, 3, sizeof(int), order);
          return values[0] != 1;
        }";
    let said = snippet(22, "odd.c", code)
        .run(&["--sanitize"])
        .succeeded()
        .done
        .stderr;
    assert_contains(&said, "unchecked: `spin` ran without checks");
    assert_contains(
        &said,
        "a kernel called `qsort`, which omplens does not know",
    );
}

#[track_caller]
fn falls_back(program: Program, reason: &str) {
    let run = program.run(&["--sanitize"]);
    assert_contains(&run.done.stderr, "unchecked: --sanitize c");
    assert_contains(&run.done.stderr, reason);
    assert_eq!(run.report()["summary"]["checked_kernels"], 0);
    assert_eq!(run.faults(), ["warning stale-on-device coef"]);
}

#[test]
fn where_it_cannot_work_it_says_so_and_does_what_deep_does() {
    let program = || offload(22, &fixture("cases/stale_dev_refcount.c"), &["-g", "-O0"]);
    falls_back(program().on_cuda(), "only on the host plugin");
    falls_back(
        program().behind("prlimit", ["--as=16000000000"]),
        "there is not enough address space",
    );
    let code = "#include <errno.h>
        #include <sys/mman.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int mprotect(void *at, size_t size, int rights) {
          if (rights & PROT_EXEC) return errno = EACCES, -1;
          return syscall(SYS_mprotect, at, size, rights);
        }";
    let strict = gcc("libstrict.so", &source("strict.c", code), &["-shared"]);
    falls_back(
        program().preload(strict),
        "this system forbids executable mappings",
    );
}

#[test]
fn a_report_without_it_says_what_was_not_looked_at() {
    let hint = "--sanitize would also check";
    assert_contains(&storm(3).run(&["--deep"]).done.stderr, hint);
    assert!(!storm(3).run(&["--sanitize"]).done.stderr.contains(hint));
    assert!(!storm(3).on_cuda().run(&[]).done.stderr.contains(hint));
}

#[test]
fn any_way_of_building_and_linking_is_checked() {
    for flags in [
        &["-no-pie", "-fno-pic"][..],
        &[
            "-Xoffload-linker",
            "-z",
            "-Xoffload-linker",
            "noseparate-code",
        ],
        &["-fuse-ld=lld", "-O2"],
        &[
            "-fcf-protection",
            "-fstack-protector-all",
            "-fno-plt",
            "-O1",
        ],
        &["-flto", "-fuse-ld=lld", "-O2"],
    ] {
        let run = overrun(&[flags, &["-g"]].concat())
            .run(&["--sanitize"])
            .succeeded();
        assert_eq!(run.faults(), FOUND, "{flags:?}");
    }
}

#[test]
fn beside_other_allocators_and_sanitizers() {
    let path = source("overrun.c", OVERRUN);
    let sanitized = offload(16, &path, &["-g", "-Xarch_host", "-fsanitize=address"]);
    for program in [
        sanitized.env("ASAN_OPTIONS", "detect_leaks=0"),
        overrun(&["-g"]).preload("/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"),
    ] {
        assert_eq!(program.run(&["--sanitize"]).succeeded().faults(), FOUND);
    }
}

#[test]
fn a_large_block_is_unset_and_bounded_although_it_is_filled_lazily() {
    let code = "#include <omp.h>
int main(int argc, char **argv) {
  long n = (40L << 20) + 3, sum = 0;
  for (int turn = 0; turn < 2; turn++) {
    int *pool = omp_target_alloc(n * sizeof *pool, 0);
#pragma omp target is_device_ptr(pool) map(tofrom: sum)
    {
      pool[0] = pool[n / 2] = pool[n - 1] = 1;
      sum += pool[0] + pool[n / 2] + pool[n - 1];
      if (argc == 2) sum += pool[n / 2 + 1];
      if (argc == 3) pool[n] = 1;
    }
    omp_target_free(pool, 0);
  }
  return sum != 6;
}
";
    let faults = |arguments: &[&str]| {
        snippet(22, "lazy.c", code)
            .args(arguments)
            .run(&["--sanitize"])
            .faults()
    };
    assert_eq!(faults(&[]), [""; 0]);
    assert_eq!(faults(&["a"]), ["warning uninitialized-read pool"]);
    assert_eq!(faults(&["a", "b"]), ["error out-of-bounds pool"]);
}
