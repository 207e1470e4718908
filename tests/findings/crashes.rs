//! A fault inside a kernel is an error in every mode, and no other death is.

use crate::support::*;

const CRASH: [&str; 1] = ["error kernel-crash kernel"];

fn dying(llvm: u32, name: &str) -> Program {
    program(llvm, "crashes.c", &[]).args([name])
}

#[test]
fn a_fault_in_a_kernel_is_reported_without_the_launcher() {
    for name in ["null_pointer", "on_a_worker", "in_the_library", "division"] {
        for llvm in [14, 22] {
            let program = dying(llvm, name);
            let status = program.bare().status;
            assert!(status > 128);
            for mode in ["OMPLENS_MMAP", "OMPLENS_DEEP", "OMPLENS_SANITIZE"] {
                let run = program.clone().env(mode, 1).preloaded();
                assert_eq!(run.done.status, status);
                assert_eq!(run.faults(), CRASH, "{name} on {llvm} with {mode}");
            }
        }
    }
}

#[test]
fn the_line_of_the_fault_is_named() {
    let code = std::fs::read_to_string(fixture("programs/crashes.c")).unwrap();
    let line = 1 + code
        .lines()
        .position(|it| it.ends_with("the fault"))
        .unwrap();
    for options in [&[][..], &["--sanitize"]] {
        let said = dying(22, "null_pointer").run(options).done.stderr;
        assert_contains(&said, "died of SIGSEGV inside this kernel");
        assert_contains(&said, "it followed a null pointer");
        assert_contains(&said, &format!("crashes.c:{line}: it died here"));
    }
}

#[test]
fn the_launcher_tells_what_the_process_cannot() {
    for name in ["no_stack_left", "behind_a_handler"] {
        assert_eq!(dying(22, name).run(&[]).faults(), CRASH, "{name}");
        let behind_a_shell = dying(22, name).behind("sh", ["-c", "\"$0\" \"$1\"; exit"]);
        assert_eq!(behind_a_shell.run(&[]).faults(), CRASH, "{name}");
    }
}

#[test]
fn other_deaths_are_no_kernels_fault() {
    for name in ["killed", "sent_a_fault", "on_a_host_thread"] {
        let program = dying(22, name);
        let run = program.run(&[]);
        assert_eq!(run.done.status, program.bare().status);
        assert_contains(&run.done.stderr, "ended inside the kernel");
        assert_eq!(run.faults(), [""; 0], "{name}");
    }
}

#[test]
fn a_crash_that_another_finding_explains_is_not_reported_again() {
    let code = "int main(void) {
        struct { int *first, *middle, *last; } s = {0};
        #pragma omp target map(to: s.first, s.last)
        *s.middle = s.first == s.last;
        }";
    let run = snippet(22, "unset.c", code).run(&["--sanitize"]);
    assert_eq!(run.faults(), ["warning uninitialized-read s.middle"]);
    assert_contains(&run.done.stderr, "died of SIGSEGV inside this kernel");
}

#[test]
fn a_copy_into_a_read_only_table_names_the_table() {
    let code = "static const float weights[] = {1, 2, 3, 4};
        int main(int argc, char **) {
          float chosen;
          #pragma omp target map(from: chosen) CLAUSE
          chosen = weights[argc];
        }";
    for mode in [&[][..], &["--sanitize"]] {
        let run = snippet(22, "table.cpp", &code.replace("CLAUSE", "")).run(mode);
        assert_eq!(run.faults(), ["error kernel-crash weights"]);
        assert_contains(&run.done.stderr, "map(to: weights)");
        let mended = snippet(22, "table.cpp", &code.replace("CLAUSE", "map(to: weights)"));
        assert_eq!(mended.run(mode).succeeded().faults(), [""; 0]);
    }
}

#[test]
fn an_unmapped_pointer_that_an_old_runtime_makes_null_is_named() {
    let code = "int main(void) {
        int storage[4], *counts = storage;
        #pragma omp target
        counts[0] = 1;
        }";
    let run = snippet(15, "nulled.c", code).run(&["--sanitize"]);
    assert_eq!(run.faults(), ["warning unattached-pointer counts"]);
}
