//! Random functions in which kernels write sections, updates copy some of them, and the host reads.
//!
//! Nothing here models which bytes are old. A function is faulty if it prints something else than
//! it does with one memory.

use crate::support::*;
use fastrand::Rng;

const FUNCTIONS_A_PROGRAM: usize = 60;
/// Large enough to span pages.
const LENGTH: usize = 2400;

const PRELUDE: &str = "#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int copy[2400];
static void show(const int *x, int count) {
  unsigned sum = 0;
  for (int i = 0; i < count; i++) sum = sum * 31 + x[i];
  printf(\"%u \", sum);
}
";

/// `A` is the array, `FIRST` and `COUNT` are a section, and `VALUE` is new each time.
const KERNEL: &str = "#pragma omp target teams distribute parallel for
for (int i = 0; i < COUNT; i++) A[FIRST + i] = VALUE;";
const BLIND_SEND: &str = "// whatever the device has";
const STEPS: [&str; 9] = [
    KERNEL,
    KERNEL,
    "#pragma omp target update from(A[FIRST:COUNT])",
    "#pragma omp target update from(A[0:LENGTH])",
    "// whatever the device has
#pragma omp target update to(A[FIRST:COUNT])",
    "for (int i = 0; i < COUNT; i++) A[FIRST + i] = VALUE;
#pragma omp target update to(A[FIRST:COUNT])",
    "show(A + FIRST, COUNT);",
    "printf(\"%d \", A[FIRST]);",
    "memcpy(copy, A + FIRST, COUNT * sizeof(int)), show(copy, COUNT);",
];
const DECLARATIONS: [&str; 3] = [
    "int *A = calloc(LENGTH, sizeof(int));",
    "static int A[LENGTH];",
    "int A[LENGTH] = {0};",
];

fn function(number: usize, random: &mut Rng) -> String {
    let map_type = random.choice(["to", "tofrom"]).unwrap();
    let mut code = format!(
        "static void f{number}(void) {{\n{}\n#pragma omp target data map({map_type}: A[0:LENGTH])\n{{\n",
        random.choice(DECLARATIONS).unwrap()
    );
    for value in 1..random.usize(3..8) {
        let first = random.usize(..LENGTH);
        let count = random.usize(1..=LENGTH - first);
        let step = random.choice(STEPS).unwrap();
        code += &step
            .replace("FIRST", &first.to_string())
            .replace("COUNT", &count.to_string())
            .replace("VALUE", &value.to_string());
        code += "\n";
    }
    code += &format!(
        "}}\nshow(A + {}, 50), puts(\"\");\n}}\n",
        random.usize(..LENGTH - 50)
    );
    code.replace("LENGTH", &LENGTH.to_string())
        .replace('A', &format!("a{number}"))
}

#[test]
fn a_function_is_accused_if_it_prints_something_else_than_with_one_memory() {
    let mut faulty = 0;
    for seed in 0..sample_size(3) {
        let mut random = Rng::with_seed(seed);
        let functions =
            Vec::from_iter((0..FUNCTIONS_A_PROGRAM).map(|it| function(it, &mut random)));
        let calls = String::from_iter((0..FUNCTIONS_A_PROGRAM).map(|it| format!("f{it}();\n")));
        let project = Project::generated(seed, &(PRELUDE.to_owned() + &functions.concat()), &calls);
        let (run, answer) = (project.check().succeeded(), project.right_answer());
        let faults = run.faults();
        let named = run.findings("stale-on-host");
        for (number, (printed, right)) in run.done.stdout.lines().zip(answer.lines()).enumerate() {
            let is_accused = faults.contains(&format!("warning stale-on-host a{number}"));
            let code = &functions[number];
            // Sending old bytes over new ones is a fault even where nothing reads them.
            // Before another kernel it may be a reset, which gets a note. It is missed if the bytes
            // that were sent never come back.
            let after_send = code.split_once(BLIND_SEND).map(|it| it.1);
            let is_named = named.iter().any(|it| it["subject"] == format!("a{number}"));
            let is_excused = after_send.is_some_and(|rest| {
                let all_come_back = code.contains("tofrom") || rest.contains("[0:2400])");
                is_accused || !all_come_back || (is_named && rest.contains("target teams"))
            });
            assert!(
                is_accused == (printed != right) || is_excused,
                "seed {seed}:\n{code}"
            );
            faulty += u64::from(is_accused);
        }
        assert!(
            faults.iter().all(|it| it.contains("stale-on-host")),
            "{faults:?}"
        );
    }
    assert!(faulty >= sample_size(20), "only {faulty} were faulty");
}
