//! The host's code is checked wherever it runs, and however it was built.

use super::{STALE, accused, stale_arrays};
use crate::support::*;

const EVERYWHERE: &str = r#"
#include <csetjmp>
#include <csignal>
#include <pthread.h>
#include <stdexcept>
#include <thread>
#include <ucontext.h>
#define APART __attribute__((noinline))

static double *handed;
static void read_handed() { sink = handed[3]; }
APART static void fail() { throw std::runtime_error("expected"); }
struct Reader {
  double *values;
  ~Reader() { sink = values[3]; }
};
struct Base {
  virtual void read(double *) {}
};
struct Derived : Base {
  void read(double *values) override { sink = values[3]; }
};
APART static void choose(int choice, double *values) {
  switch (choice) {
  case 0: sink = 3; break;
  case 1: sink = values[0] + 7; break;
  case 2: sink = values[3]; break;
  case 3: sink = values[1] * 5; break;
  case 4: sink = values[2] - 9; break;
  case 5: sink = 11; break;
  }
}
APART static double descend(int depth, double *values) {
  return depth ? descend(depth - 1, values) * sink : values[3];
}

int main(int argc, char **) {
  STALE(in_main);
  sink = in_main[3];

  STALE(in_catch);
  STALE(after_catch);
  STALE(in_cleanup);
  try {
    Reader reader{in_cleanup};
    fail();
  } catch (const std::exception &) {
    sink = in_catch[3];
  }
  sink = after_catch[3];

  STALE(after_longjmp);
  static std::jmp_buf back;
  if (!setjmp(back)) std::longjmp(back, 1);
  sink = after_longjmp[3];

  STALE(in_switch);
  choose(argc + 1, in_switch);
  STALE(in_recursion);
  sink = descend(argc * 1000, in_recursion);
  STALE(in_virtual);
  Base *volatile object = new Derived;
  object->read(in_virtual);

  STALE(in_thread);
  std::thread([=] { sink = in_thread[3]; }).join();
  STALE(in_parallel);
#pragma omp parallel for num_threads(3)
  for (int i = 0; i < 8; i++) sink = in_parallel[i];

  STALE(on_small_stack);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 20 << 10);
  pthread_t thread;
  auto read = [](void *values) { return sink = ((double *)values)[3], values; };
  if (pthread_create(&thread, &small, read, on_small_stack)) return 1;
  pthread_join(thread, 0);

  STALE(in_handler);
  handed = in_handler;
  std::signal(SIGUSR1, [](int) { sink = handed[3]; });
  std::raise(SIGUSR1);

  STALE(in_fibre);
  static ucontext_t home, fibre;
  static char stack[64 << 10];
  getcontext(&fibre);
  fibre.uc_stack = {stack, 0, sizeof stack};
  fibre.uc_link = &home;
  handed = in_fibre;
  makecontext(&fibre, read_handed, 0);
  swapcontext(&home, &fibre);

  STALE(in_callback);
  handed = in_callback;
  int keys[2] = {};
  qsort(keys, 2, sizeof *keys, [](const void *, const void *) { return int(handed[3]); });

  STALE(at_exit);
  handed = at_exit;
  atexit([] { sink = handed[3]; });
}"#;

#[test]
fn every_place_that_code_runs_in() {
    let path = source("everywhere.cpp", &[STALE, EVERYWHERE].concat());
    for flags in [
        &["-O0"][..],
        &[
            "-O1",
            "-fcf-protection",
            "-fstack-protector-all",
            "-fno-plt",
        ],
        &["-O2", "-no-pie", "-fno-pic"],
        &["-O2", "-flto", "-fuse-ld=lld"],
        &["-O3", "-static-libstdc++", "-static-libgcc"],
        &["-Os", "-mcmodel=large"],
    ] {
        let program = offload(22, &path, &[flags, &["-g"]].concat());
        let run = program.run(&["--sanitize"]).succeeded();
        assert_eq!(accused(&run), stale_arrays(EVERYWHERE), "{flags:?}");
    }
}

/// gcc moves unlikely paths to a function of their own, and jumps there and back.
const LIBRARY: &str = "
    #include <stdio.h>
    __attribute__((cold, noinline)) static void remark(void) { puts(\"\"); }
    double fourth(double *values, int is_odd) {
      double sum = 0;
      for (int turn = 0; turn < is_odd + 2; turn++)
        if (turn == is_odd) remark(), sum += values[3], remark();
      return sum;
    }";

fn own_library(flags: &[&str]) -> String {
    let flags = [&["-O2", "-shared"], flags].concat();
    text(gcc("libown.so", &source("own.c", LIBRARY), &flags))
}

#[test]
fn a_library_of_the_programs_own() {
    let code = "double fourth(double *, int);
        int main(void) {
          STALE(linked);
          return fourth(linked, 1);
        }";
    let path = source("linker.c", &[STALE, code].concat());
    for library in [own_library(&[]), own_library(&["-s"])] {
        let run = offload(22, &path, &["-g", &library]).run(&["--sanitize"]);
        assert_eq!(accused(&run.succeeded()), stale_arrays(code));
    }
}

#[test]
fn a_library_each_time_that_it_is_opened() {
    let code = r#"#include <dlfcn.h>
        static void read_in(const char *path, double *values) {
          void *library = dlopen(path, RTLD_NOW);
          ((double (*)(double *, int))dlsym(library, "fourth"))(values, 1);
          dlclose(library);
        }
        int main(int argc, char **argv) {
          STALE(first);
          read_in(argv[1], first);
          STALE(second);
          read_in(argv[1], second);
        }"#;
    let program = snippet(22, "opener.c", &[STALE, code].concat());
    let run = program.args([own_library(&[])]).run(&["--sanitize"]);
    assert_eq!(accused(&run.succeeded()), stale_arrays(code));
}

#[test]
fn a_forked_child() {
    let code = "#include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
          STALE(inherited);
          if (!fork()) sink = inherited[3], _exit(0);
          wait(0);
        }";
    let run = snippet(22, "parent.c", &[STALE, code].concat()).run(&["--sanitize"]);
    assert_eq!(run.findings("stale-on-host").len(), 1);
    assert_contains(&run.done.stderr, "sink = inherited[3]");
}

#[test]
fn a_stripped_program() {
    let code = "int main(void) {
          STALE(values);
          sink = values[3];
        }";
    let path = source("stripped.c", &[STALE, code].concat());
    let run = offload(22, &path, &["-O2", "-s"]).run(&["--sanitize"]);
    assert_eq!(accused(&run).len(), 1);
}

#[test]
fn a_large_program_computes_the_same() {
    let code = r#"#include <Eigen/Dense>
        #include <iostream>
        #include <map>
        #include <regex>
        int main() {
          Eigen::MatrixXd matrix = Eigen::MatrixXd::Random(40, 40);
          double *cells = matrix.data();
          #pragma omp target map(cells[0:1600])
          for (int i = 0; i < 1600; i++) cells[i] *= 2;
          std::map<std::string, double> results;
          results["determinant"] = matrix.partialPivLu().determinant();
          try {
            std::regex("(");
          } catch (const std::regex_error &) {
            results[std::regex_replace("a b", std::regex("\\s"), "-")] = matrix.norm();
          }
          for (auto &[name, value] : results) std::cout << name << ' ' << value << '\n';
        }"#;
    let flags = ["-O1", "-std=c++17", "-I/usr/include/eigen3"];
    let program = offload(22, &source("large.cpp", code), &flags);
    let run = program.run(&["--sanitize"]).succeeded();
    assert_eq!(run.done.stdout, program.bare().succeeded().stdout);
    assert_eq!(run.faults(), [""; 0]);
    assert!(
        !run.done.stderr.contains("were not checked"),
        "{}",
        run.done.stderr
    );
}
