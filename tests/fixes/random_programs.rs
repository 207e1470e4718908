//! Random programs with several launches, library calls and host work between them, under
//! `omplens fix`. What they print without offloading is the right answer.
//!
//! Each function is built correct, with a copy wherever one side needs what the other wrote. A
//! faulty one lacks one of its copies.

use crate::support::*;
use fastrand::Rng;

const FUNCTIONS_A_PROGRAM: usize = 30;
const ARRAYS: usize = 3;

/// What a kernel does. `IN` and `OUT` are two of the arrays.
struct Work {
    code: &'static str,
    reads_in: bool,
    /// It reads `OUT`, or leaves a part of it as it was.
    needs_out: bool,
}

const fn work(code: &'static str, reads_in: bool, needs_out: bool) -> Work {
    Work {
        code,
        reads_in,
        needs_out,
    }
}

const WORKS: [Work; 10] = [
    work("EACH OUT[i] = IN[i] + 1;", true, false),
    work("EACH OUT[i] += IN[i] % 7;", true, true),
    work("EACH if (i % 2) OUT[i] = IN[i];", true, true),
    work("EACH OUT[i] = i + step;", false, false),
    work("memcpy(OUT, IN, N * sizeof(int));", true, false),
    work("memset(OUT, step, N * sizeof(int));", false, false),
    work(
        "EACH rand_r((unsigned *)OUT + i), OUT[i] &= 0xffff;",
        false,
        true,
    ),
    work("OUT[0] = memcmp(IN, IN + 1, 8) > 0;", true, true),
    work("sscanf(\"41\", \"%d\", OUT + 2);", false, true),
    work("qsort(OUT, N, sizeof(int), falling);", false, true),
];

const PRELUDE: &str = "#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define N 40
#define EACH for (int i = 0; i < N; i++)
#pragma omp declare target
static int falling(const void *a, const void *b) { return *(int *)b - *(int *)a; }
#pragma omp end declare target
static void show(int *x) {
  unsigned sum = 0;
  EACH sum = sum * 31 + x[i];
  printf(\"%u \", sum);
}
";

#[derive(Clone, Copy, PartialEq)]
enum Newer {
    Neither,
    Host,
    Device,
}

enum Line {
    Plain(String),
    /// A line with a copy, and what a programmer may write by mistake.
    Copy {
        right: String,
        wrong: String,
    },
}

struct Function<'a> {
    number: usize,
    random: &'a mut Rng,
    is_on_heap: bool,
    is_in_region: bool,
    newer: [Newer; ARRAYS],
    lines: Vec<Line>,
}

impl Function<'_> {
    fn name(&self, array: usize) -> String {
        format!("{}{}", ["a", "b", "c"][array], self.number)
    }

    fn item(&self, array: usize) -> String {
        self.name(array) + if self.is_on_heap { "[0:N]" } else { "" }
    }

    fn plain(&mut self, text: impl Into<String>) {
        self.lines.push(Line::Plain(text.into()));
    }

    /// A directive with a clause for each array, one of which may be mistaken.
    fn directive(&mut self, start: &str, clauses: &[(usize, &str)]) {
        let mistaken = self.random.usize(..clauses.len());
        let mut right = format!("#pragma omp target {start}");
        let mut wrong = right.clone();
        for (index, (array, map_type)) in clauses.iter().enumerate() {
            let weaker = match *map_type {
                _ if index != mistaken => map_type,
                "tofrom" => self.random.choice(["to", "from", "alloc"]).unwrap(),
                "from" if start == "exit data" => "release",
                "from" => self.random.choice(["to", "alloc"]).unwrap(),
                _ => "alloc",
            };
            right += &format!(" map({map_type}: {})", self.item(*array));
            wrong += &format!(" map({weaker}: {})", self.item(*array));
        }
        self.lines.push(Line::Copy { right, wrong });
    }

    /// Updates the side that lacks what `newer` has written.
    fn catch_up_with(&mut self, newer: Newer, array: usize) {
        if self.is_in_region && self.newer[array] == newer {
            let direction = if newer == Newer::Host { "to" } else { "from" };
            self.lines.push(Line::Copy {
                right: format!(
                    "#pragma omp target update {direction}({})",
                    self.item(array)
                ),
                wrong: String::new(),
            });
            self.newer[array] = Newer::Neither;
        }
    }

    fn kernel(&mut self) {
        let work = &WORKS[self.random.usize(..WORKS.len())];
        let out = self.random.usize(..ARRAYS);
        let input = (out + self.random.usize(1..ARRAYS)) % ARRAYS;
        let is_generous = self.random.bool();
        let needs_out = work.needs_out || is_generous;
        let mut clauses = vec![(out, if needs_out { "tofrom" } else { "from" })];
        self.catch_up_with(Newer::Host, out);
        if work.reads_in {
            clauses.push((input, if is_generous { "tofrom" } else { "to" }));
            self.catch_up_with(Newer::Host, input);
        }
        if !self.is_in_region {
            self.directive("", &clauses);
        } else if self.random.bool() {
            self.plain("#pragma omp target");
        } else {
            let clause = |(array, map_type): &_| format!(" map({map_type}: {})", self.item(*array));
            let clauses = String::from_iter(clauses.iter().map(clause));
            self.plain(format!("#pragma omp target{clauses}"));
        }
        let code = work.code.replace("OUT", &self.name(out));
        self.plain(code.replace("IN", &self.name(input)));
        self.newer[out] = Newer::Device;
    }

    fn host_work(&mut self) {
        let array = self.random.usize(..ARRAYS);
        let name = self.name(array);
        self.catch_up_with(Newer::Device, array);
        if self.random.bool() {
            self.plain(format!("show({name});"));
        } else {
            self.plain(format!("{name}[step + 1] += 5;"));
            self.newer[array] = Newer::Host;
        }
    }

    fn steps(&mut self) {
        let count = self.random.usize(1..4);
        self.plain(format!("for (int step = 0; step < {count}; step++) {{"));
        for _ in 0..self.random.usize(2..6) {
            if self.random.usize(..3) == 0 {
                self.host_work();
            } else {
                self.kernel();
            }
        }
        for array in 0..ARRAYS {
            self.catch_up_with(Newer::Host, array);
            if count > 1 {
                self.catch_up_with(Newer::Device, array);
            }
        }
        self.plain("}");
    }

    fn body(&mut self) {
        for array in 0..ARRAYS {
            let name = self.name(array);
            self.plain(match self.is_on_heap {
                true => format!("int *{name} = malloc(N * sizeof(int));"),
                false => format!("static int {name}[N];"),
            });
            self.plain(format!("EACH {name}[i] = {array}00 + i;"));
        }
        let all = |map_type| Vec::from_iter((0..ARRAYS).map(|array| (array, map_type)));
        let is_structured = self.random.bool();
        match (self.is_in_region, is_structured) {
            (false, _) => self.steps(),
            (true, true) => {
                self.directive("data", &all("tofrom"));
                self.steps();
            }
            (true, false) => {
                self.directive("enter data", &all("to"));
                self.steps();
                self.directive("exit data", &all("from"));
            }
        }
        for array in 0..ARRAYS {
            self.plain(format!("show({});", self.name(array)));
        }
    }
}

fn function(number: usize, is_faulty: bool, random: &mut Rng) -> String {
    let mut function = Function {
        number,
        is_on_heap: random.bool(),
        is_in_region: random.bool(),
        newer: [Newer::Neither; ARRAYS],
        lines: Vec::new(),
        random,
    };
    function.body();
    let lines = function.lines;
    let copies = (0..lines.len()).filter(|it| matches!(lines[*it], Line::Copy { .. }));
    let mistaken = random.choice(Vec::from_iter(copies)).filter(|_| is_faulty);
    let mut code = format!("static void f{number}(void) {{\n");
    for (index, line) in lines.iter().enumerate() {
        code += match line {
            Line::Copy { wrong, .. } if Some(index) == mistaken => wrong,
            Line::Copy { right: text, .. } | Line::Plain(text) => text,
        };
        code += "\n";
    }
    code + "puts(\"\");\n}\n"
}

fn program(seed: u64, is_faulty: bool) -> Project {
    let mut random = Rng::with_seed(seed);
    let mut code = String::from(PRELUDE);
    let mut calls = String::new();
    for number in 0..FUNCTIONS_A_PROGRAM {
        code += &function(number, is_faulty, &mut random);
        calls += &format!("f{number}();\n");
    }
    Project::generated(seed, &code, &calls)
}

fn functions(code: &str) -> Vec<String> {
    Vec::from_iter(code.split("static void f").skip(1).map(String::from))
}

#[test]
fn a_correct_program_is_edited_only_for_waste_and_keeps_its_output() {
    for seed in 0..sample_size(3) {
        let project = program(seed, false);
        let (code, answer) = (project.code(), project.right_answer());
        let before = project.check();
        assert_eq!(before.done.stdout, answer, "seed {seed}");
        assert_eq!(before.faults(), [""; 0], "seed {seed}:\n{code}");
        project.fix(&before).succeeded();
        assert_eq!(project.code(), code, "seed {seed}");

        project.fix_waste(&before).succeeded();
        let after = project.check();
        assert_eq!(
            after.done.stdout,
            answer,
            "seed {seed}:\n{}",
            project.code()
        );
        assert!(after.bytes_moved() < before.bytes_moved(), "seed {seed}");
    }
}

#[test]
fn each_function_that_is_edited_prints_the_right_answer() {
    let mut mended = 0;
    for seed in 0..sample_size(6) {
        let project = program(seed, true);
        let (old, answer) = (functions(&project.code()), project.right_answer());
        project.fix_waste(&project.check());
        let new = functions(&project.code());
        let printed = project.build().bare().succeeded().stdout;
        for (number, (printed, right)) in printed.lines().zip(answer.lines()).enumerate() {
            let (old, new) = (&old[number], &new[number]);
            assert!(old == new || printed == right, "seed {seed}:\n{old}\n{new}");
            mended += u64::from(old != new);
        }
    }
    assert!(mended >= sample_size(12), "only {mended} were mended");
}
