//! Random directives under `omplens fix`, in the ways that people list their items. What a program
//! prints without offloading is the right answer.

use crate::support::*;
use fastrand::Rng;

const FUNCTIONS_A_PROGRAM: usize = 24;
const ARRAYS: [&str; 3] = ["a", "b", "c"];
/// Each runs for every `i`. `late` is true in only one of a function's two calls.
const BODIES: [&str; 6] = [
    "OUT[i] = IN[i] + 1;",
    "OUT[i] += 2 * IN[i];",
    "if (i % 2) OUT[i] = IN[i];",
    "OUT[i] = late ? IN[i] : i;",
    "if (late) OUT[i] = IN[i] - 3;",
    "OUT[i] = 7;",
];

struct Function {
    code: String,
    is_on_heap: bool,
}

impl Function {
    fn new(number: usize, random: &mut Rng) -> Self {
        let is_on_heap = random.bool();
        let mut code = format!("static void f{number}(int late) {{\n");
        code += if is_on_heap {
            "  int n = 40 + late, *a = malloc(4 * n), *b = malloc(4 * n), *c = malloc(4 * n);\n"
        } else {
            "  int n = 40;\n  static int a[40], b[40], c[40];\n"
        };
        code += "  for (int i = 0; i < n; i++) a[i] = i, b[i] = 100 + i, c[i] = 200 + i;\n";
        Self { code, is_on_heap }
    }

    fn item(&self, name: &str) -> String {
        format!("{name}{}", if self.is_on_heap { "[0:n]" } else { "" })
    }

    fn list(&self, random: &mut Rng) -> String {
        let mut items = ARRAYS.map(|name| self.item(name));
        random.shuffle(&mut items);
        items.join(
            random
                .choice([",", ", ", ", \\\n\t", " /* , */ , "])
                .unwrap(),
        )
    }

    fn directive(&mut self, text: &str) {
        self.code += &format!("#pragma omp target {text}\n");
    }

    fn kernel(&mut self, clauses: &str, body: &str) {
        self.directive(clauses);
        self.code += &format!("  for (int i = 0; i < n; i++) {body}\n");
    }

    fn finish(self) -> String {
        self.code + "  show(a, n), show(b, n), show(c, n);\n}\n"
    }
}

fn random_body(random: &mut Rng) -> String {
    let mut names = ARRAYS;
    random.shuffle(&mut names);
    let body = random.choice(BODIES).unwrap();
    body.replace("OUT", names[0]).replace("IN", names[1])
}

/// It copies everything both ways, and the host reads and writes between its kernels.
fn wasteful(mut function: Function, random: &mut Rng) -> String {
    let all = function.list(random);
    let region = random.usize(0..3);
    match region {
        1 => function.directive(&format!("data map(tofrom: {all})")),
        2 => function.directive(&format!("enter data map(to: {all})")),
        _ => {}
    }
    function.code += "  for (int step = 0; step < 2; step++) {\n";
    for _ in 0..random.usize(1..3) {
        let is_implicit = (region > 0 || !function.is_on_heap) && random.bool();
        let clauses = if is_implicit {
            String::new()
        } else {
            format!("map({all})")
        };
        function.kernel(&clauses, &random_body(random));
        if random.usize(0..3) == 0 {
            let name = random.choice(ARRAYS).unwrap();
            function.directive(&format!("update from({})", function.item(name)));
            function.code += &format!("  show({name}, n), {name}[1] += 5;\n");
            function.directive(&format!("update to({})", function.item(name)));
        }
    }
    function.code += "  }\n";
    if region == 2 {
        function.directive(&format!("exit data map(from: {all})"));
    }
    function.finish()
}

/// One of its clauses lacks a copy.
fn faulty(mut function: Function, random: &mut Rng) -> String {
    let [a, b, c] = ARRAYS.map(|name| function.item(name));
    let add = "b[i] += a[i];";
    match random.usize(0..6) {
        0 => function.kernel(&format!("map(from: {b}) map(to: {c}, {a})"), add),
        1 => function.kernel(&format!("map(alloc: {c}, {a}) map({b})"), add),
        2 => function.kernel(&format!("map(to: {})", function.list(random)), add),
        3 => {
            function.directive(&format!("enter data map(to: {})", function.list(random)));
            function.kernel("", add);
            function.directive(&format!(
                "exit data map(release: {})",
                function.list(random)
            ));
        }
        4 => {
            function.directive(&format!("data map(alloc: {a}, {c}) map({b})"));
            function.kernel("", add);
        }
        _ => {
            function.directive(&format!("data map(to: {a})"));
            function.code += "  for (int step = 0; step < 3; step++) {\n  a[step] += 9;\n";
            function.kernel(&format!("map(to: {c}, {a}) map({b})"), add);
            function.code += "  }\n";
        }
    }
    function.finish()
}

fn program(seed: u64, write: fn(Function, &mut Rng) -> String) -> Project {
    let mut random = Rng::with_seed(seed);
    let mut code = String::from(
        "#include <stdio.h>\n#include <stdlib.h>
static void show(int *x, int n) {
  unsigned sum = 0;
  for (int i = 0; i < n; i++) sum = sum * 31 + x[i];
  printf(\"%u\\n\", sum);
}\n",
    );
    let mut calls = String::new();
    for number in 0..FUNCTIONS_A_PROGRAM {
        code += &write(Function::new(number, &mut random), &mut random);
        calls += &format!("f{number}(0), f{number}(1);\n");
    }
    Project::generated(seed, &code, &calls)
}

fn check_right(project: &Project, answer: &str, seed: u64) -> Run {
    let run = project.check();
    assert_eq!(run.done.stdout, answer, "seed {seed}:\n{}", project.code());
    assert_eq!(run.faults(), [""; 0], "seed {seed}");
    run
}

#[test]
fn a_correct_program_keeps_its_output_and_moves_fewer_bytes() {
    for seed in 0..sample_size(3) {
        let project = program(seed, wasteful);
        let answer = project.right_answer();
        let before = project.check();
        project.fix_waste(&before).succeeded();
        let after = check_right(&project, &answer, seed);
        assert!(after.bytes_moved() < before.bytes_moved(), "seed {seed}");
    }
}

#[test]
fn a_faulty_program_becomes_right() {
    for seed in 0..sample_size(3) {
        let project = program(seed, faulty);
        let answer = project.right_answer();
        let before = project.check();
        assert_ne!(before.done.stdout, answer);
        project.fix(&before).succeeded();
        check_right(&project, &answer, seed);
    }
}
