//! Random kernels whose bad accesses are known. Each program runs once with its faults and once
//! without, when it must also compute what it does bare.

use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeSet;

const KERNELS_A_PROGRAM: usize = 30;
const PRELUDE: &str = "#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#pragma omp declare target
static double twice(double x) { return 2 * x; }
static double thrice(double x) { return 3 * x; }
#pragma omp end declare target
";

const DIRECTIVES: [&str; 4] = [
    "target",
    "target simd",
    "target parallel for num_threads(3)",
    "target teams distribute parallel for simd num_teams(2)",
];

/// A loop's body. Over all `i`, it reads every element of `IN` and writes every one of `OUT`.
struct Body {
    code: &'static str,
    /// It computes with every element, so that an unset one is a fault.
    uses_its_input: bool,
}

const fn using(code: &'static str) -> Body {
    Body {
        code,
        uses_its_input: true,
    }
}

const fn other(code: &'static str) -> Body {
    Body {
        code,
        uses_its_input: false,
    }
}

const BODIES: [Body; 18] = [
    other("if (order[i] >= 0) OUT[i] = IN[order[i]];"),
    other("if (order[i] >= 0) OUT[order[i]] = IN[i];"),
    using("OUT[i] = IN[i] * 3 + 1;"),
    using("OUT[i] += IN[i];"),
    using("OUT[n - 1 - i] = IN[i] - 2;"),
    using("{ __typeof__(*IN) held = IN[i]; OUT[i] = held * held; }"),
    using("OUT[i] = IN[order[i]] + 1;"),
    using("OUT[order[i]] = IN[i] + 1;"),
    using("OUT[i] = IN[i] + IN[i ? i - 1 : 0];"),
    other("OUT[i] = IN[i];"),
    using("if (order[i] < n) OUT[i] = IN[i] + 1;"),
    using("{ __typeof__(*IN) held = IN[i]; if (order[i] >= 0) OUT[i] = held * 3; }"),
    using("OUT[i] = GET(IN, i) + 1;"),
    other("memcpy(&OUT[i], &IN[i], sizeof *IN * (n > 0));"),
    other("OUT[i] = IN[i] > 3 ? 5 : IN[i];"),
    other("{ double (*volatile f)(double) = i % 2 ? twice : thrice; OUT[i] = f(IN[i]); }"),
    other(
        "switch (order[i] % 6) { case 0: OUT[i] = IN[i] + 1; break; case 1: OUT[i] = IN[i] * 3; \
         break; case 2: OUT[i] = 9 - IN[i]; break; case 3: OUT[i] = IN[i] / 2; break; case 4: \
         OUT[i] = IN[i] * IN[i]; break; default: OUT[i] = IN[i]; }",
    ),
    other("{ __typeof__(*IN) value = IN[i];\n#pragma omp atomic\nOUT[i] += value; }"),
];

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    InputEndsEarly,
    InputStartsLate,
    OutputEndsEarly,
    InputUnmapped,
    InputUnsent,
    /// It lies in a byte buffer, at an odd offset.
    InputMisaligned,
    InputFreed,
}

const FAULTS: [Fault; 8] = [
    Fault::None,
    Fault::InputEndsEarly,
    Fault::InputStartsLate,
    Fault::OutputEndsEarly,
    Fault::InputUnmapped,
    Fault::InputUnsent,
    Fault::InputMisaligned,
    Fault::InputFreed,
];

struct Sample {
    function: String,
    /// As [`Run::faults`] gives it.
    expected: Option<String>,
}

/// The maps that a fault puts in place of the right ones.
fn faulty_maps(fault: Fault, cut: u32) -> String {
    match fault {
        Fault::InputMisaligned => {
            "map(to: IN_bytes[0:sizeof *IN * (n + 1)]) map(tofrom: OUT[0:n])".into()
        }
        Fault::None | Fault::InputFreed => "map(to: IN[0:n]) map(tofrom: OUT[0:n])".into(),
        Fault::InputEndsEarly => format!("map(to: IN[0:n - {cut}]) map(tofrom: OUT[0:n])"),
        Fault::InputStartsLate => format!("map(to: IN[{cut}:n - {cut}]) map(tofrom: OUT[0:n])"),
        Fault::OutputEndsEarly => format!("map(to: IN[0:n]) map(tofrom: OUT[0:n - {cut}])"),
        Fault::InputUnmapped => "map(tofrom: OUT[0:n])".into(),
        Fault::InputUnsent => "map(alloc: IN[0:n]) map(tofrom: OUT[0:n])".into(),
    }
}

fn sample(random: &mut Rng, index: usize, is_optimised: bool) -> Sample {
    let element = random.choice(C_SCALARS).unwrap();
    let directive = random.choice(DIRECTIVES).unwrap();
    let body = random.choice(&BODIES).unwrap();
    let mut fault = random.choice(FAULTS).unwrap();
    if fault == Fault::InputUnsent && !body.uses_its_input {
        fault = Fault::None;
    }
    // Where the source copies it as bytes or through a call, nothing says that it must be aligned.
    // An optimised access may get only a note.
    let is_typed = !["memcpy", "GET"].iter().any(|it| body.code.contains(it));
    if fault == Fault::InputMisaligned && (element == "char" || !is_typed || is_optimised) {
        fault = Fault::None;
    }
    let preparation = if fault == Fault::InputFreed {
        "if (faulty) free(IN);"
    } else {
        ""
    };
    let mut code = body.code.to_owned();
    if fault == Fault::InputMisaligned {
        code = format!("{{ {element} *IN = (void *)(IN_bytes + faulty);\n{code}\n}}");
    }
    let length = random.u32(8..300);
    let function = format!(
        "#pragma omp declare target
__attribute__((noinline)) static {element} GET(const {element} *values, int i) {{ return values[i]; }}
#pragma omp end declare target
static void run{index}(int n, int faulty) {{
  {element} *IN = calloc(n + 1, sizeof *IN), *OUT = calloc(n, sizeof *OUT);
  char *IN_bytes = (char *)IN;
  int *order = calloc(n, sizeof *order);
  for (int i = 0; i < n; i++) IN[i] = i % 11, OUT[i] = 1, order[i] = (n - i + 4) % n;
  {preparation}
#pragma omp target data if(!faulty) map(to: IN[0:n]) map(tofrom: OUT[0:n])
#pragma omp target data if(faulty) {}
#pragma omp {directive} map(to: order[0:n])
  for (int i = 0; i < n; i++) {}
  double sum = 0;
  for (int i = 0; i < n; i++) sum += (double)OUT[i] * (i + 1);
  printf(\"%a\\n\", sum);
}}
__attribute__((constructor(200))) static void size{index}(void) {{ sizes[{index}] = {length}; }}
",
        faulty_maps(fault, random.u32(1..6)),
        code
    );
    let expected = match fault {
        Fault::None => None,
        Fault::InputEndsEarly | Fault::InputStartsLate => Some("error out-of-bounds IN"),
        Fault::OutputEndsEarly => Some("error out-of-bounds OUT"),
        Fault::InputUnmapped => Some("error unattached-pointer IN"),
        Fault::InputUnsent => Some("warning uninitialized-read IN"),
        Fault::InputMisaligned => Some("warning misaligned IN_bytes"),
        Fault::InputFreed => Some("warning dangling IN"),
    };
    let named = |text: &str| {
        text.replace("IN", &format!("in{index}"))
            .replace("GET", &format!("get{index}"))
            .replace("OUT", &format!("out{index}"))
    };
    Sample {
        function: named(&function),
        expected: expected.map(named),
    }
}

fn source_of(samples: &[Sample]) -> String {
    let mut text = format!("{PRELUDE}static volatile int sizes[{KERNELS_A_PROGRAM}];\n");
    let mut calls = String::new();
    for (index, sample) in samples.iter().enumerate() {
        text += &sample.function;
        calls += &format!("  run{index}(sizes[{index}], argc > 1);\n");
    }
    format!("{text}int main(int argc, char **argv) {{\n{calls}}}\n")
}

fn check(llvm: u32, flags: &[&str]) {
    let mut planted = 0;
    for seed in 0..sample_size(1) {
        let mut random = Rng::with_seed(xxhash_rust::xxh3::xxh3_64(
            format!("{seed}{llvm}{flags:?}").as_bytes(),
        ));
        let samples: Vec<Sample> = (0..KERNELS_A_PROGRAM)
            .map(|it| sample(&mut random, it, !flags.contains(&"-O0")))
            .collect();
        let path = source("kernels.c", &source_of(&samples));
        let program = offload(
            llvm,
            &path,
            &[flags, &["-g", "-latomic", "-Xoffload-linker", "-latomic"]].concat(),
        );

        let correct = program.run(&["--sanitize"]).succeeded();
        assert_eq!(
            correct.done.stdout,
            program.bare().stdout,
            "{}",
            text(&path)
        );
        assert_eq!(correct.faults(), [""; 0], "{}", text(&path));
        assert_eq!(
            correct.report()["summary"]["checked_kernels"],
            KERNELS_A_PROGRAM
        );

        let mut expected: BTreeSet<String> =
            samples.into_iter().filter_map(|it| it.expected).collect();
        let run = program.args(["faulty"]).run(&["--sanitize"]).succeeded();
        let faults = run.faults();
        let found = BTreeSet::from_iter(faults.iter().cloned());
        // -Os gives each lane of a vector a condition, behind which a use is missed. The report says so.
        if flags == ["-Os"] && run.done.stderr.contains("uses only under a condition") {
            expected.retain(|it| found.contains(it) || !it.contains("uninitialized-read"));
        }
        let missed: Vec<_> = expected.difference(&found).collect();
        let invented: Vec<_> = found.difference(&expected).collect();
        assert!(
            missed.is_empty() && invented.is_empty(),
            "{}: missed {missed:?}, invented {invented:?}",
            text(&path)
        );
        assert_eq!(faults.len(), expected.len(), "{}: {faults:?}", text(&path));
        planted += expected.len();
    }
    println!("LLVM {llvm} {flags:?}: {planted} planted faults were found");
}

#[test]
fn unoptimised() {
    check(22, &["-O0"]);
    check(16, &["-O1"]);
}

#[test]
fn optimised() {
    check(22, &["-O2"]);
    check(19, &["-O3"]);
    check(16, &["-Os"]);
}

#[test]
fn for_this_processor() {
    if !std::fs::read_to_string("/proc/cpuinfo")
        .unwrap()
        .contains("avx512f")
    {
        // The harness would capture `eprintln`.
        let remark = b"NOT TESTED: this processor has no AVX-512\n";
        std::io::Write::write_all(&mut std::io::stderr(), remark).unwrap();
    }
    for llvm in [19, 22] {
        check(
            llvm,
            &[
                "-O3",
                "-Xopenmp-target",
                "-march=native",
                "-mprefer-vector-width=512",
            ],
        );
    }
    // Without AVX-512, masks are in vector registers.
    check(
        22,
        &[
            "-O3",
            "-Xopenmp-target",
            "-march=native",
            "-Xopenmp-target",
            "-mno-avx512f",
        ],
    );
}
