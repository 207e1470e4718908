//! What libraries read and write for the host.

use super::{STALE, accused, stale_arrays};
use crate::support::*;

const HEADERS: &str = "#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <sstream>
#include <unistd.h>
static volatile size_t size = 64;
static double other[8];
";

fn run(body: &str, level: &str) -> Run {
    let code = format!("{STALE}{HEADERS}int main() {{{body}}}");
    let program = offload(22, &source("calls.cpp", &code), &["-g", level]);
    program.run(&["--sanitize"]).succeeded()
}

#[test]
fn a_library_that_reads_old_bytes_is_a_read() {
    let body = r#"
        FILE *file = tmpfile();
        STALE(copied);
        memcpy(other, copied, size);
        STALE(moved);
        memmove(other, moved, size);
        STALE(indirect);
        void *(*volatile copy)(void *, const void *, size_t) = memmove;
        copy(other, indirect, size);
        STALE(compared);
        sink = memcmp(other, compared, size);
        STALE(searched);
        sink = !memchr(searched, 1, size);
        STALE(measured);
        sink = strlen((char *)(measured + 3) + 7);
        STALE(printed);
        fprintf(file, "%d %s", 1, (char *)(printed + 3) + 7);
        STALE(saved);
        fwrite(saved, 1, size, file);
        STALE(written);
        sink = write(fileno(file), written, size);
        STALE(streamed);
        std::ofstream("/dev/null").write((char *)streamed, size);"#;
    for level in ["-O0", "-O2"] {
        assert_eq!(accused(&run(body, level)), stale_arrays(body), "{level}");
    }
}

#[test]
fn what_a_library_has_set_or_left_out_is_not_old() {
    let body = r#"
        FILE *zeros = fopen("/dev/zero", "r+");
        STALE(cleared);
        memset(cleared, 0, size), sink = cleared[3];
        STALE(copied);
        memcpy(copied, other, size), sink = copied[3];
        STALE(loaded);
        sink = fread(loaded, 1, size, zeros), sink = loaded[3];
        STALE(filled);
        sink = read(fileno(zeros), filled, size), sink = filled[3];
        STALE(scanned);
        sscanf("0", "%lf", scanned + 3), sink = scanned[3];
        STALE(extracted);
        std::istringstream("0") >> extracted[3], sink = extracted[3];
        STALE(partly_saved);
        fwrite(partly_saved, 1, size - 40, zeros);
        STALE(freed);
        free(freed);
        double *volatile fresh = (double *)calloc(8, sizeof(double));
        sink = fresh[3];"#;
    for level in ["-O0", "-O2"] {
        assert_eq!(run(body, level).faults(), [""; 0], "{level}");
    }
}

const CHANGES: [&str; 7] = [
    "a[at] = 1",
    "copy(a + at, ones, 8)",
    "split(1.5, a + at)",
    "((typeof(modf) *)dlsym(RTLD_DEFAULT, \"modf\"))(1.5, a + at)",
    "omp_target_memcpy(a, ones, 8, 8 * at, 0, host, host)",
    "clock_gettime(CLOCK_REALTIME, (void *)(a + at))",
    "snprintf((char *)(a + at), 8, \"%d\", step)",
];

/// The faults of a program in which the host makes each of those changes between two kernels.
fn faults_of_changes(declarations: &str, start: impl Fn(usize) -> String) -> Vec<String> {
    let mut code = format!(
        "#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <math.h>
        #include <omp.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <time.h>
        void *(*volatile copy)(void *, const void *, size_t);
        double (*volatile split)(double, double *), ones[] = {{1}}, total;
        {declarations}
        int main(void) {{
          int at = 300000, host = omp_get_initial_device();
          copy = memcpy, split = modf;"
    );
    for (number, change) in CHANGES.iter().enumerate() {
        let start = start(number);
        code += &format!(
            "{{
            {start}
            for (int step = 0; step < 5; step++) {{
              if (step == 3) {change};
              #pragma omp target map(total)
              total += a[at];
            }} }}"
        );
    }
    let program = offload(22, &source("changes.c", &(code + "}")), &["-g", "-lm"]);
    program.run(&["--sanitize"]).succeeded().faults()
}

#[test]
fn a_change_to_a_large_mapping_is_found_whoever_makes_it() {
    let start = "double *a = calloc(1 << 19, 8);
        #pragma omp target data map(to: a[0:1 << 19])";
    let faults = faults_of_changes("", |_| start.into());
    assert_eq!(faults, CHANGES.map(|_| "warning stale-on-device a"));
}

#[test]
fn so_is_a_change_to_a_large_declare_target_table() {
    let names = Vec::from_iter((0..CHANGES.len()).map(|number| format!("table{number}")));
    let declarations = format!(
        "#pragma omp declare target
        double {}[1 << 19];
        #pragma omp end declare target",
        names.join("[1 << 19], ")
    );
    let start = |number: usize| format!("#undef a\n#define a {}", names[number]);
    let expected = names
        .iter()
        .map(|it| format!("warning stale-on-device {it}"));
    assert_eq!(
        faults_of_changes(&declarations, start),
        Vec::from_iter(expected)
    );
}

#[test]
fn a_threads_read_that_outlasts_a_launch_is_found_once_it_is_joined() {
    let code = "#include <pthread.h>
        #include <unistd.h>
        #pragma omp declare target
        char table[1 << 22];
        #pragma omp end declare target
        int total, ends[2];
        void *reader(void *unused) { return (void *)read(ends[0], table + 300000, 1); }
        void kernels(void) {
          for (int step = 0; step < 2; step++) {
            #pragma omp target map(total)
            total += table[300000];
          }
        }
        int main(void) {
          pthread_t thread;
          pipe(ends);
          pthread_create(&thread, 0, reader, 0);
          usleep(100000);
          kernels();
          write(ends[1], \"a\", 1);
          pthread_join(thread, 0);
          kernels();
        }";
    let run = snippet(22, "reader.c", code)
        .run(&["--sanitize"])
        .succeeded();
    assert_eq!(run.faults(), ["warning stale-on-device table"]);
}

#[test]
fn a_large_table_stays_stale_until_it_is_sent() {
    let code = "#pragma omp declare target
        double table[1 << 19];
        #pragma omp end declare target
        double total;
        int main(int argc, char **argv) {
          for (int step = 0; step < 8; step++) {
            if (step == 2) table[300000] = 1;
            if (step == 5 && argc > 1) {
              #pragma omp target update to(table)
            }
            #pragma omp target map(total)
            total += table[step == 6 ? 300000 : 0];
          }
        }";
    for level in ["-O0", "-O2"] {
        let program = || offload(22, &source("table.c", code), &["-g", level]);
        let faults = |program: Program| program.run(&["--sanitize"]).succeeded().faults();
        assert_eq!(faults(program()), ["warning stale-on-device table"]);
        assert_eq!(faults(program().args(["sent"])), [""; 0]);
    }
}

#[test]
fn fortrans_assignment_of_whole_allocatables() {
    let code = "program assign
          real(8), allocatable :: fetched(:), sent(:), other(:)
          allocate(fetched(100000), sent(100000), other(100000))
          fetched = 2; sent = 1
          !$omp target data map(to: fetched, sent)
          do step = 1, 4
            !$omp target
            fetched(7) = fetched(7) + sent(7)
            !$omp end target
            if (step == 3) other = fetched
            if (step == 3) sent = other
          end do
          !$omp end target data
        end program";
    for level in ["-O0", "-O2"] {
        let program = offload(22, &source("assign.f90", code), &["-g", level]);
        let mut faults = program.run(&["--sanitize"]).succeeded().faults();
        faults.sort();
        let expected = [
            "warning stale-on-device sent",
            "warning stale-on-host fetched",
        ];
        assert_eq!(faults, expected, "{level}");
    }
}

#[test]
fn fortrans_runtime_and_its_input_and_output() {
    let code = "program calls
          implicit none
          real(8) :: saved(8), summed(8), loaded(8), section(8)
          character(200) :: line
          saved = 0; summed = 0; loaded = 0; section = 0
          !$omp target map(to: saved, summed, loaded, section)
          saved(4) = 1; summed(4) = 1; loaded(4) = 1; section(4) = 1
          !$omp end target
          open(10, status='scratch', form='unformatted')
          write(10) saved
          line = '0 0 0 0 0 0 0 0'
          read(line, *) loaded
          write(line, *) loaded(4), section(1:8:2), sum(summed)
        end program";
    for level in ["-O0", "-O2"] {
        let program = offload(22, &source("calls.f90", code), &["-g", level]);
        let run = program.run(&["--sanitize"]).succeeded();
        assert_eq!(
            Vec::from_iter(accused(&run)),
            ["saved", "summed"],
            "{level}"
        );
    }
}
