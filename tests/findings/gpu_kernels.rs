//! Kernels that the real CUDA plugin launches on the stand-in driver, where they run late or fault.

use crate::support::*;

const TWO_KERNELS: &str = "#include <stdio.h>
    int main(void) {
      double first[8] = {1}, second[8] = {2};
      #pragma omp target map(first)
      first[0] *= 3;
      #pragma omp target map(second) WAIT
      second[0] *= 3;
      #pragma omp taskwait
      printf(\"%g %g\", first[0], second[0]);
    }";

fn running(llvm: u32, name: &str, code: &str) -> Program {
    snippet(llvm, name, code).on_cuda().env("STANDIN_RUN", 1)
}

#[test]
fn a_correct_program_computes_the_same_in_every_mode() {
    for llvm in [19, 22] {
        for wait in ["", "nowait"] {
            let program = running(llvm, "two.c", &TWO_KERNELS.replace("WAIT", wait));
            assert_eq!(program.bare().stdout, "3 6");
            for mode in [&[][..], &["--deep"]] {
                let run = program.run(mode).succeeded();
                assert_eq!((run.done.stdout.as_str(), run.faults()), ("3 6", vec![]));
            }
        }
    }
}

#[test]
fn a_fault_is_a_crash_with_the_drivers_words_the_directive_and_what_was_mapped() {
    for llvm in [19, 22] {
        for wait in ["", "nowait"] {
            let code = TWO_KERNELS.replace("WAIT", wait);
            let program = running(llvm, "two.c", &code).env("STANDIN_FAULT", 2);
            for mode in [&[][..], &["--deep"]] {
                let run = program.run(mode);
                assert_eq!(run.done.status, program.bare().status);
                let [crash] = &run.findings("kernel-crash")[..] else {
                    panic!("{llvm} {wait} {mode:?}: {}", run.done.stderr)
                };
                assert_eq!(
                    (string(&crash["severity"]), number(&crash["line"])),
                    ("error", 6)
                );
                assert_contains(string(&crash["message"]), "misaligned address");
                assert_contains(&crash["notes"].to_string(), "`second`");
            }
        }
    }
}

#[test]
fn a_first_launch_has_the_context_that_it_has_without_omplens() {
    for before in ["", "omp_target_is_accessible(&argc, 4, 0);"] {
        let code = format!(
            "#include <omp.h>
            int main(int argc, char **argv) {{
              {before}
              #pragma omp target device(0)
              ;
              #pragma omp target device(1)
              ;
            }}"
        );
        for llvm in [19, 22] {
            if llvm < 22 && !before.is_empty() {
                continue;
            }
            let program = running(llvm, "first.c", &code)
                .env("STANDIN_CC", "90,90")
                .env("STANDIN_LOG", 1);
            let launches = |said: String| {
                let lines = said.lines().filter(|it| it.starts_with("launch in"));
                Vec::from_iter(lines.map(String::from))
            };
            let bare = launches(program.bare().stderr);
            assert_eq!(bare.len(), 2);
            for mode in [&[][..], &["--deep"]] {
                assert_eq!(
                    launches(program.run(mode).done.stderr),
                    bare,
                    "{llvm} {before}"
                );
            }
        }
    }
}

#[test]
fn a_gpu_that_reaches_all_host_memory_names_the_pointers_that_were_not_judged() {
    let code = "int main(void) {
          int storage[4] = {0}, *counts = storage;
          #pragma omp target
          counts[0] = 1;
        }";
    let program = running(22, "reach.c", code).env("STANDIN_ATTR", "88=1");
    let said = program.run(&["--deep"]).succeeded().done.stderr;
    assert_contains(
        &said,
        "the host addresses that kernels got in `counts` (reach.c:3)",
    );
}

#[test]
fn a_change_that_a_gpus_kernel_missed_is_found() {
    let code = std::fs::read_to_string(fixture("cases/stale_dev_refcount.c")).unwrap();
    let run = running(22, "missed.c", &code).run(&["--deep"]);
    assert_eq!(run.done.stdout, "device saw 1, wanted 5\n");
    assert_eq!(run.faults(), ["warning stale-on-device coef"]);
}
