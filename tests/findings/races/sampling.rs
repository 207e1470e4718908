//! Races are looked for in a sample of the work, the report says so, and `--exhaustive` takes all.

use crate::support::*;

/// Iterations `first` and `first + 1` of one launch meet.
const ONE_MEETING: &str = "#include <stdlib.h>
    int main(int argc, char **argv) {
      int launches = atoi(argv[1]), n = atoi(argv[2]), first = n - 2, *cells = calloc(n, 4);
      #pragma omp target data map(tofrom: cells[0:n])
      for (int launch = 1; launch <= launches; launch++)
        #pragma omp target teams distribute parallel for
        for (int i = 0; i < n; i++) cells[launch == launches && i == first + 1 ? first : i] += 1;
      for (int i = 0; i < first; i++)
        if (cells[i] != launches) return 1;
    }";

#[track_caller]
fn is_missed_unless_exhaustive(launches: u32, iterations: u32, limit: &str) {
    let program = snippet(22, "meeting.c", ONE_MEETING).args([launches, iterations]);
    let sampled = program.run(&["--sanitize"]).succeeded();
    assert_eq!(sampled.faults(), [""; 0]);
    assert_contains(&sampled.done.stderr, limit);

    let whole = program.run(&["--sanitize", "--exhaustive"]).succeeded();
    assert_eq!(whole.faults(), ["warning data-race cells"]);
    assert!(!whole.done.stderr.contains("races were looked for"));
}

#[test]
fn of_the_launches() {
    is_missed_unless_exhaustive(7, 100, "races were looked for in 3 of 7 parallel launches");
}

#[test]
fn of_a_large_launch() {
    is_missed_unless_exhaustive(1, 1_000_000, "only the first part of a large launch");
}
