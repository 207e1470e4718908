//! Random structs and map clauses, judged by the addresses that real kernels see.

use super::misaligned::follow_help;
use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeSet;

const STRUCTS_A_PROGRAM: u64 = 50;
const PRELUDE: &str = "#include <stdint.h>
#include <stdio.h>
typedef float v8 __attribute__((vector_size(8)));
typedef float v16 __attribute__((vector_size(16)));
typedef double v32 __attribute__((vector_size(32)));
typedef double loose __attribute__((vector_size(32), aligned(8)));
typedef int strict __attribute__((aligned(16)));
typedef struct { char c; v16 v; } nested;
typedef struct __attribute__((aligned(64))) { short s[3]; } line;
typedef struct __attribute__((packed)) { char c; v32 v; } squeezed;
typedef union { char c[20]; long double wide; } either;
typedef enum { A } choice;
";
const OTHER_TYPES: [&str; 13] = [
    "_Complex float",
    "_Complex double",
    "__int128",
    "void *",
    "v8",
    "v16",
    "v32",
    "loose",
    "nested",
    "line",
    "squeezed",
    "either",
    "choice",
];

struct Sample {
    declaration: String,
    variable: String,
    items: Vec<String>,
    directive: String,
}

fn sample(random: &mut Rng, index: u64) -> Sample {
    let packed = random.u8(..8) == 0;
    // DWARF shows packing only through an offset that is otherwise impossible.
    let mut body = if packed { "char lead; int odd;" } else { "" }.to_owned();
    let count = random.usize(4..9);
    for member in 0..count {
        let all = [&C_SCALARS[..], &OTHER_TYPES].concat();
        let plain = &C_SCALARS[..6];
        let wide = &OTHER_TYPES[4..11];
        let pool = random.choice([plain, plain, wide, &all]).unwrap();
        let kind = random.choice(pool).unwrap();
        body += &match random.u8(..12) {
            0 => format!(
                " unsigned bits{member} : {}; {kind} m{member};",
                random.u8(1..20)
            ),
            1 | 2 => format!(" {kind} m{member}[{}];", random.u8(1..6)),
            3 if !packed => format!(
                " {kind} m{member} __attribute__((aligned({})));",
                16 << random.u8(..4)
            ),
            4 => format!(" strict m{member};"),
            _ => format!(" {kind} m{member};"),
        };
    }
    let (variable, prefix) = [
        ("s", "s."),
        ("storage[2], *s = storage + 1", "s->"),
        ("s[3]", "s[2]."),
    ][random.usize(..3)];
    let wanted = random.usize(1..count);
    let mut items: Vec<String> = random
        .choose_multiple(1..count, wanted)
        .iter()
        .map(|member| format!("{prefix}m{member}"))
        .collect();
    random.shuffle(&mut items);
    Sample {
        declaration: format!(
            "struct {} S{index} {{{body} }};",
            if packed {
                "__attribute__((packed))"
            } else {
                ""
            }
        ),
        variable: format!(
            "{}struct S{index} {variable};",
            random.choice(["", "static "]).unwrap()
        ),
        directive: format!(
            "#pragma omp target map(from: at) map({}: {})",
            random.choice(["to", "tofrom", "alloc"]).unwrap(),
            items.join(", ")
        ),
        items,
    }
}

/// Each function prints the items that its kernel sees misaligned.
fn program_text(samples: &[Sample]) -> String {
    let mut text = PRELUDE.to_owned();
    for (
        index,
        Sample {
            declaration,
            variable,
            items,
            directive,
        },
    ) in samples.iter().enumerate()
    {
        let each = |line: &dyn Fn(usize, &str) -> String| {
            items
                .iter()
                .enumerate()
                .map(|(at, item)| line(at, item))
                .collect::<String>()
        };
        text += &format!(
            "{declaration}\nvoid f{index}(void) {{ {variable} volatile uintptr_t \
             at[8];\n{directive}\n{{ {} }}\n{} }}\n",
            each(&|at, item| format!("at[{at}] = (uintptr_t)&{item}; ")),
            each(&|at, item| format!(
                "if (at[{at}] % __alignof__({item})) puts(\"f{index} {item}\"); "
            )),
        );
    }
    text + &format!(
        "int main(void) {{ {} }}\n",
        (0..samples.len())
            .map(|index| format!("f{index}(); "))
            .collect::<String>()
    )
}

/// Checks that the errors are exactly what the kernels saw, and gives them.
fn errors(llvm: u32, level: &str, samples: &[Sample]) -> Vec<serde_json::Value> {
    let file = source("random.c", &program_text(samples));
    let run = offload(llvm, &file, &["-g", level])
        .with_gpu_alignment()
        .run(&[])
        .succeeded();
    let mut errors = run.findings("misaligned");
    errors.retain(|finding| finding["severity"] == "error");
    let reported: BTreeSet<String> = errors
        .iter()
        .map(|it| format!("{} {}", string(&it["function"]), string(&it["subject"])))
        .collect();
    let seen: BTreeSet<String> = run.done.stdout.lines().map(String::from).collect();
    let missed: Vec<_> = seen.difference(&reported).collect();
    let invented: Vec<_> = reported.difference(&seen).collect();
    assert_eq!(
        (missed, invented),
        (vec![], vec![]),
        "misses and false alarms in {} on {llvm}",
        text(file)
    );
    errors
}

#[test]
fn findings_agree_with_kernels_and_their_fixes_work() {
    for llvm in [16, 22] {
        let mut found = 0;
        for seed in 0..sample_size(4) {
            let mut random = Rng::with_seed(seed);
            let level = ["-O0", "-O2"][seed as usize % 2];
            let mut samples: Vec<Sample> = (0..STRUCTS_A_PROGRAM)
                .map(|index| sample(&mut random, index))
                .collect();
            let mut findings = errors(llvm, level, &samples);
            found += findings.len();
            findings.dedup_by_key(|finding| finding["function"].clone());
            for finding in findings {
                let sample =
                    &mut samples[string(&finding["function"])[1..].parse::<usize>().unwrap()];
                let choices = follow_help(&sample.directive, string(&finding["help"]));
                sample.directive = random.choice(choices).unwrap();
            }
            assert!(
                errors(llvm, level, &samples).is_empty(),
                "seed {seed} on {llvm}"
            );
        }
        println!(
            "LLVM {llvm}: {} structs, {found} misaligned members",
            sample_size(4) * STRUCTS_A_PROGRAM
        );
        assert!(found >= 5);
    }
}
