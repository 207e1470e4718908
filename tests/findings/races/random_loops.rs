//! Random parallel loops over one array, whose races are worked out here from their indices.

use crate::support::*;
use fastrand::Rng;

const KERNELS_A_PROGRAM: usize = 40;
const LENGTH: usize = 2048;

/// In each of these, any two iterations can run at once.
const DIRECTIVES: [&str; 6] = [
    "target teams distribute parallel for",
    "target teams distribute",
    "target parallel for",
    "target teams distribute parallel for schedule(dynamic)",
    "target teams distribute parallel for thread_limit(32)",
    "target\n#pragma omp teams\n#pragma omp distribute parallel for",
];
const TYPES: [&str; 4] = ["int", "long", "float", "double"];

/// `(step * i + offset) % period`
#[derive(Clone, Copy)]
struct Index {
    step: usize,
    offset: usize,
    period: usize,
}

impl Index {
    fn random(random: &mut Rng) -> Self {
        Self {
            step: random.usize(1..4),
            offset: random.choice([0, 0, 1, 2, 1000]).unwrap(),
            period: random.choice([LENGTH, LENGTH, LENGTH, 97]).unwrap(),
        }
    }

    fn at(self, iteration: usize) -> usize {
        (self.step * iteration + self.offset) % self.period
    }

    fn element(self) -> String {
        format!("A[({} * i + {}) % {}]", self.step, self.offset, self.period)
    }
}

struct Kernel {
    code: String,
    is_race: bool,
}

fn kernel(number: usize, random: &mut Rng) -> Kernel {
    let trips = random.usize(2..300);
    let (written, read) = (Index::random(random), Index::random(random));
    let meets = |other: Index| {
        (0..trips).any(|i| (0..trips).any(|j| i != j && written.at(i) == other.at(j)))
    };
    let (to, from) = (written.element(), read.element());
    let (statement, is_race) = match random.usize(..5) {
        0 => (format!("{to} += i + 1;"), meets(written)),
        1 => (format!("#pragma omp atomic\n{to} += i + 1;"), false),
        2 => (format!("{to} = -1 - i;"), meets(written)),
        _ => (
            format!("{to} = {from} / 2 - 5000 * (i + 1);"),
            meets(written) || meets(read),
        ),
    };
    let code = format!(
        "static {} A[{LENGTH}];\nstatic void f{number}(void) {{\n#pragma omp {}\n\
         for (int i = 0; i < {trips}; i++) {{\n{statement}\n}}\n\
         double sum = 0;\nfor (int i = 0; i < {LENGTH}; i++) sum += A[i] * (i % 7);\nprintf(\"%.0f\\n\", sum);\n}}\n",
        random.choice(TYPES).unwrap(),
        random.choice(DIRECTIVES).unwrap()
    );
    Kernel {
        code: code.replace('A', &format!("a{number}")),
        is_race,
    }
}

#[test]
fn a_loop_is_a_race_if_two_iterations_meet_and_one_writes() {
    let mut races = 0;
    for seed in 0..sample_size(3) {
        let mut random = Rng::with_seed(seed);
        let kernels = Vec::from_iter((0..KERNELS_A_PROGRAM).map(|it| kernel(it, &mut random)));
        let code = String::from_iter(kernels.iter().map(|it| it.code.as_str()));
        let calls = String::from_iter((0..KERNELS_A_PROGRAM).map(|it| format!("f{it}();\n")));
        let project = Project::generated(seed, &format!("#include <stdio.h>\n{code}"), &calls);
        let (run, answer) = (project.check().succeeded(), project.right_answer());
        let faults = run.faults();
        let outputs = run.done.stdout.lines().zip(answer.lines());
        for (number, (kernel, (printed, right))) in kernels.iter().zip(outputs).enumerate() {
            let is_accused = faults.contains(&format!("warning data-race a{number}"));
            assert_eq!(is_accused, kernel.is_race, "seed {seed}:\n{}", kernel.code);
            assert!(
                kernel.is_race || printed == right,
                "seed {seed}:\n{}",
                kernel.code
            );
        }
        assert_eq!(
            faults.len(),
            kernels.iter().filter(|it| it.is_race).count(),
            "{faults:?}"
        );
        races += faults.len() as u64;
    }
    assert!(races >= sample_size(20), "only {races} were races");
}
