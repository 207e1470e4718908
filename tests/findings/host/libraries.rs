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
