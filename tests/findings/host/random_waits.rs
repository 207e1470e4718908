//! Random functions that start `nowait` work, wait for it in some way or not, and go on.
//!
//! One that waits must print what it does with one memory. One that does not is a race, although
//! omplens runs its work in an order that gives the right answer.

use crate::support::*;
use fastrand::Rng;

const FUNCTIONS_A_PROGRAM: usize = 40;

/// What one side does with the host's array `A`.
#[derive(Clone, Copy)]
struct Work {
    code: &'static str,
    writes: bool,
}

const fn work(code: &'static str, writes: bool) -> Work {
    Work { code, writes }
}

const DEFERRED: [Work; 3] = [
    work(
        "#pragma omp target nowait map(tofrom: A) DEPEND\nA[2] += 5;",
        true,
    ),
    work(
        "#pragma omp target nowait map(from: A) DEPEND\nfor (int i = 0; i < 8; i++) A[i] = 7;",
        true,
    ),
    work(
        "#pragma omp target nowait map(to: A) map(from: B) DEPEND\nB = A[2];",
        false,
    ),
];
const LATER: [Work; 4] = [
    work("seen = A[2];", false),
    work("A[2] = 9;", true),
    work(
        "#pragma omp target map(to: A) map(from: seen)\nseen = A[2];",
        false,
    ),
    work("#pragma omp target map(tofrom: A)\nA[2] *= 3;", true),
];

/// Where the two stand, and whether that orders them.
const FRAMES: [(&str, bool); 10] = [
    ("DEFERRED\n#pragma omp taskwait\nLATER", true),
    (
        "DEFERRED\n#pragma omp taskwait depend(inout: A)\nLATER",
        true,
    ),
    ("#pragma omp taskgroup\n{\nDEFERRED\n}\nLATER", true),
    (
        "DEFERRED\n#pragma omp task depend(inout: A) shared(seen)\n{\nLATER\n}",
        true,
    ),
    (
        "#pragma omp parallel num_threads(2)\n#pragma omp masked\n{\nDEFERRED\n}\nLATER",
        true,
    ),
    (
        "#pragma omp parallel num_threads(2)\n{\n#pragma omp masked\n{\nDEFERRED\n}\n\
         #pragma omp barrier\n#pragma omp masked\n{\nLATER\n}\n}",
        true,
    ),
    ("DEFERRED\nLATER", false),
    (
        "DEFERRED\n#pragma omp taskwait depend(inout: seen)\nLATER",
        false,
    ),
    ("DEFERRED\n#pragma omp taskgroup\n{}\nLATER", false),
    ("#pragma omp taskgroup\n{\nDEFERRED\nLATER\n}", false),
];

struct Function {
    code: String,
    is_race: bool,
}

fn function(number: usize, random: &mut Rng) -> Function {
    let deferred = random.choice(DEFERRED).unwrap();
    let later = random.choice(LATER).unwrap();
    let (frame, is_ordered) = random.choice(FRAMES).unwrap();
    let body = frame
        .replace("DEFERRED", deferred.code)
        .replace("LATER", later.code)
        .replace("DEPEND", "depend(inout: A)");
    let code = format!(
        "static int A[8] = {{1, 2, 3}}, B;\nstatic void f{number}(void) {{\nint seen = 0;\n{body}\n\
         #pragma omp taskwait\nprintf(\"%d %d %d\\n\", A[2], B, seen);\n}}\n"
    );
    Function {
        code: code
            .replace('A', &format!("a{number}"))
            .replace('B', &format!("b{number}")),
        is_race: !is_ordered && (deferred.writes || later.writes),
    }
}

#[test]
fn a_function_is_a_race_if_nothing_orders_a_write() {
    for seed in 0..sample_size(3) {
        let mut random = Rng::with_seed(seed);
        let functions =
            Vec::from_iter((0..FUNCTIONS_A_PROGRAM).map(|it| function(it, &mut random)));
        let code = String::from_iter(functions.iter().map(|it| it.code.as_str()));
        let calls = String::from_iter((0..FUNCTIONS_A_PROGRAM).map(|it| format!("f{it}();\n")));
        let project = Project::generated(seed, &format!("#include <stdio.h>\n{code}"), &calls);
        let (run, answer) = (project.check().succeeded(), project.right_answer());
        let faults = run.faults();
        let outputs = run.done.stdout.lines().zip(answer.lines());
        for (number, (function, (printed, right))) in functions.iter().zip(outputs).enumerate() {
            let about = |it: &&String| it.ends_with(&format!(" a{number}"));
            let own = Vec::from_iter(faults.iter().filter(about).cloned());
            let race = function
                .is_race
                .then(|| format!("warning data-race a{number}"));
            assert_eq!(own, Vec::from_iter(race), "seed {seed}:\n{}", function.code);
            assert!(
                function.is_race || printed == right,
                "seed {seed}:\n{}",
                function.code
            );
        }
        let races = functions.iter().filter(|it| it.is_race).count();
        assert_eq!(faults.len(), races, "seed {seed}: {faults:?}");
    }
}
