//! Correct programs at the edges: locks, weak probes, short memory, foreign lists, unseen calls.

use crate::support::*;

fn cuda_hazard(name: &str) -> Program {
    let source = fixture("programs/cuda_hazards.c");
    let path = gcc("cuda_hazards", &source, &[&mock_cudart("driverless")]);
    Program::new(path).args([name])
}

fn deep_hazard(llvm: u32, name: &str) -> Program {
    program(llvm, "deep_hazards.c", &[]).args([name])
}

#[test]
fn fork_handlers_may_call_cuda_or_wait_for_a_thread_that_does() {
    for name in [
        "allocates_in_fork_handlers",
        "fork_handler_waits_for_another_thread",
    ] {
        let run = cuda_hazard(name).preloaded().succeeded();
        assert_eq!(run.done.stderr, "", "{name}");
        let access = run.omplens(&["access"]).succeeded();
        assert_contains(&access.stdout, "pinned");
    }
}

#[test]
fn a_signal_handler_may_exit_during_a_query() {
    for _ in 0..40 {
        let program = cuda_hazard("exits_from_a_signal_handler");
        assert_eq!(program.preloaded().succeeded().done.stderr, "");
    }
}

const PROBES: &str = r#"
    #include <stdio.h>
    __attribute__((weak)) void cudaMallocHost(), cudaFree(), cuInit(), omp_target_alloc();
    static void (*in_data)() = cudaFree;
    void probe(void) {
      printf("%d%d%d%d\n", !!cudaMallocHost, !!in_data, !!cuInit, !!omp_target_alloc);
    }
"#;

#[test]
fn weak_probes_find_only_what_the_program_really_has() {
    let early =
        format!("{PROBES} __attribute__((constructor)) static void early(void) {{ probe(); }}");
    let library = gcc("libearly.so", &source("early.c", &early), &["-shared"]);
    let plugin = gcc("libplugin.so", &source("plugin.c", PROBES), &["-shared"]);
    let main = format!(
        "#include <dlfcn.h>
        {PROBES}
        int main(int argc, char **argv) {{
          probe();
          void (*plugins_probe)(void) = dlsym(dlopen(argv[1], RTLD_NOW), \"probe\");
          plugins_probe();
        }}"
    );
    let main = source("main.c", &main);
    let cudart = mock_cudart("driverless");
    for (extra, expected) in [("-Wl,-z,now", "0000\n"), (cudart.as_str(), "1100\n")] {
        let flags = ["-Wl,--no-as-needed", &text(&library), extra];
        let program = Program::new(gcc("probes", &main, &flags)).args([text(&plugin)]);
        assert_eq!(program.bare().stdout, expected.repeat(3));
        assert_eq!(program.preloaded().done.stdout, expected.repeat(3));
    }
}

#[test]
fn short_memory_never_costs_the_program() {
    for name in [
        "large_array_in_little_memory",
        "many_blocks_in_little_memory",
    ] {
        for mebibytes in [4, 16, 40] {
            let program = deep_hazard(22, name).args([mebibytes << 20]);
            program.bare().succeeded();
            let run = program.run(&["--deep"]).succeeded();
            assert!(run.faults().is_empty(), "{name}: {}", run.done.stderr);
        }
    }
    // Hashes need so little that nothing is left out.
    let program = deep_hazard(22, "large_array_in_little_memory").args([4 << 20]);
    assert_eq!(
        program.run(&["--deep"]).report()["notices"],
        serde_json::json!([])
    );
}

#[test]
fn a_list_with_a_foreign_map_bit_is_never_filled() {
    for (llvm, bit) in [(16, "4000"), (19, "4000"), (19, "800"), (22, "100000")] {
        let program = deep_hazard(llvm, "foreign_map_bit").args([bit]);
        program.bare().succeeded();
        let run = program.run(&["--deep"]).succeeded();
        assert_contains(&run.done.stderr, "has bits that omplens does not know");
        assert!(run.faults().is_empty(), "{}", run.done.stderr);
    }
}

#[test]
fn a_block_that_grew_unseen_is_not_out_of_bounds() {
    let code = "#include <stdlib.h>
        void *grow(void *block, size_t size) { return realloc(block, size); }";
    let plugin = gcc("libgrow.so", &source("grow.c", code), &["-shared"]);
    for name in ["grown_through_dlsym", "grown_by_a_plugin"] {
        let program = deep_hazard(22, name).args([text(&plugin)]);
        let run = program.run(&["--deep"]).succeeded();
        assert!(!run.records("block").is_empty());
        assert!(run.faults().is_empty(), "{name}: {}", run.done.stderr);
    }
}

#[test]
fn beside_thread_sanitizer() {
    let program = program(16, "storm.c", &["-Xarch_host", "-fsanitize=thread"])
        .args([200, 2])
        .env("TSAN_OPTIONS", "ignore_noninstrumented_modules=1")
        .behind("setarch", ["--addr-no-randomize"]);
    for options in [&[][..], &["--deep"], &["--sanitize"]] {
        let run = program.run(options).succeeded();
        assert_eq!(run.coverage(), Coverage::whole(200));
    }
}
