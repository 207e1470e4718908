//! `omplens profile`. Its times are only compared with sleeps, which never end early.

use crate::support::*;
use serde_json::{Value, json};

const MILLISECOND: u64 = 1_000_000;

fn fields<const N: usize>(value: &Value, keys: [&str; N]) -> Value {
    json!(keys.map(|key| &value[key]).to_vec())
}

#[test]
fn its_bytes_are_those_that_the_runtime_says_it_copies() {
    let code = "program main
          real(8), allocatable :: a(:)
          real(8) :: b(30)
          integer :: i
          allocate(a(100))
          !$omp target data map(a)
          do i = 1, 3
            !$omp target map(from: b)
            b = a(1)
            !$omp end target
            !$omp target update from(a)
          end do
          !$omp end target data
        end program";
    let run = snippet(22, "copies.f90", code)
        .env("LIBOMPTARGET_INFO", 32)
        .run(&[]);
    let profile = run.ask(&["profile"]);
    let data = fields(&profile, ["bytes_to_device", "bytes_from_device"]);
    assert_eq!(data, json!([800, 4 * 800 + 3 * 240]));
    let lines = run
        .done
        .stderr
        .lines()
        .filter(|it| it.contains("from device to host"));
    let said: u64 = lines.filter_map(|line| info_field(line, "Size")).sum();
    assert_eq!(
        said,
        number(&data[1]) + number(&profile["pointers"]["bytes_from_device"])
    );
    assert!(number(&profile["pointers"]["bytes_to_device"]) > 0);
}

const SLEEPER: &str = "#include <unistd.h>
    static void nap(int microseconds) {
      double flag = 0;
      #pragma omp target map(flag)
      { usleep(microseconds); flag = 1; }
    }
    int main(void) {
      for (int i = 0; i < 40; i++) nap(10000);
      #pragma omp target
      ;
    }";

#[test]
fn a_functions_directives_are_added_up() {
    let code = "static double a[100];
        static void twice(int) {
          #pragma omp target enter data map(to: a)
          #pragma omp target
          a[0]++;
          #pragma omp target
          a[1]++;
          #pragma omp target exit data map(from: a[0:10])
        }
        int main() {
          for (int i = 0; i < 3; i++) twice(i);
          #pragma omp target map(to: a[0:5])
          ;
        }";
    let run = snippet(22, "functions.cpp", code).run(&[]);
    let profile = run.ask(&["profile"]);
    let keys = ["function", "launches", "bytes_to_device"];
    let mut rows = Vec::from_iter(
        list(&profile["functions"])
            .iter()
            .map(|it| fields(it, keys)),
    );
    rows.sort_by_key(Value::to_string);
    assert_eq!(rows, [json!(["main", 1, 40]), json!(["twice", 6, 2400])]);
    let page = run.omplens(&["profile", "--by", "function"]).stdout;
    assert_contains(&page, "twice     functions.cpp         6");
}

#[test]
fn a_copy_is_not_charged_with_its_kernels_time() {
    for llvm in [14, 22] {
        let run = snippet(llvm, "nap.c", SLEEPER).run(&[]);
        let profile = run.ask(&["profile"]);
        let kernel = &profile["kernels"][0];
        let facts = fields(
            kernel,
            ["function", "line", "launches", "unsplit_nanoseconds"],
        );
        assert_eq!(facts, json!(["nap", 4, 40, 0]));
        assert!(number(&kernel["nanoseconds"]) >= 400 * MILLISECOND);

        let took: u64 = run
            .records("done")
            .iter()
            .map(|it| number(&it["took"]))
            .sum();
        let transfer = &run.report()["transfers"][0];
        assert_eq!(transfer["unmeasured"], 0);
        assert!(number(&transfer["nanoseconds"]) <= took - 400 * MILLISECOND);
    }
}

#[test]
fn where_they_cannot_be_told_apart_the_copies_get_no_time() {
    let unobserved = snippet(22, "nap.c", SLEEPER).env("OMPLENS_OBSERVE", "off");
    for program in [unobserved, storm(5).on_cuda()] {
        let run = program.run(&[]);
        let profile = run.ask(&["profile"]);
        assert_eq!(profile["mapping_nanoseconds"], 0);
        assert!(number(&profile["unsplit_nanoseconds"]) > 0);
        assert_eq!(run.report()["transfers"][0]["nanoseconds"], 0);
        let text = run.omplens(&["profile"]).stdout;
        assert_contains(&text, "with its maps");
        assert_contains(&text, "not measured");
    }
}

#[test]
fn the_peak_and_what_made_it_up() {
    let code = "#include <omp.h>
        #pragma omp declare target
        char table[5];
        #pragma omp end declare target
        char early[3000], rows[4][1000], late[2000];
        int main(void) {
          #pragma omp target data map(alloc: early)
          ;
          void *block = omp_target_alloc(70, 0);
          for (int i = 0; i < 4; i++) {
            #pragma omp target enter data map(alloc: rows[i][0:1000])
          }
          omp_target_memcpy(block, late, 70, 0, 0, 0, omp_get_initial_device());
          omp_target_free(block, 0);
          #pragma omp target exit data map(release: rows[0][0:1000], rows[1][0:1000], rows[2][0:1000])
          #pragma omp target map(alloc: late)
          late[0] = table[0];
        }";
    let profile = snippet(22, "peak.c", code).run(&[]).ask(&["profile"]);
    assert_eq!(
        fields(&profile, ["peak_device_bytes", "bytes_to_device"]),
        json!([4075, 70])
    );
    let parts = list(&profile["peaks"][0]["parts"]).iter();
    assert_eq!(
        json!(Vec::from_iter(
            parts.map(|it| fields(it, ["name", "bytes", "blocks"]))
        )),
        json!([
            ["rows[i]", 4000, 4],
            ["omp_target_alloc", 70, 1],
            ["table", 5, 1]
        ])
    );
}

#[test]
fn the_spread_names_the_rank_with_the_most() {
    let runs = [10, 50, 20].map(|regions| storm(regions).env("PMI_RANK", regions / 10).preloaded());
    let mut command = omplens();
    command
        .arg("profile")
        .args(runs.iter().map(|run| run.folder.path()));
    let text = command.finish().succeeded().stdout;
    let row = text
        .lines()
        .rfind(|line| line.starts_with("  launches"))
        .unwrap();
    let words = Vec::from_iter(row.split_whitespace().take(7));
    assert_eq!(words, ["launches", "10", "20", "50", "storm", "(rank", "5"]);
}

#[test]
fn a_dry_run_has_bytes_and_no_times() {
    let profile = storm(5)
        .with_offloading_disabled()
        .run(&[])
        .ask(&["profile"]);
    let facts = fields(
        &profile,
        ["launches", "bytes_from_device", "kernel_nanoseconds"],
    );
    assert_eq!(facts, json!([5, 5 * 160, 0]));
    assert_contains(&profile["notices"].to_string(), "has no times");
}
