//! Without a device, a run gets the findings that the host plugin gives from the calls alone.

use crate::findings::cases::Case;
use crate::support::*;
use crate::trace::replay::{Steps, random_steps};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const RULES: [&str; 9] = [
    "misaligned",
    "extension",
    "not-present",
    "out-of-bounds",
    "dangling",
    "leak",
    "repeated-allocation",
    "unused-allocation",
    "unused-transfer",
];

/// Without what only the host plugin's weak allocator causes.
fn findings(report: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for it in list(&report["findings"]) {
        let is_the_allocators = it["rule"] == "misaligned" && it["severity"] == "warning";
        if RULES.contains(&string(&it["rule"])) && !is_the_allocators {
            let fields = [
                "rule", "severity", "subject", "line", "count", "bytes", "help",
            ];
            found.insert(json!(fields.map(|key| &it[key])).to_string());
        }
    }
    found
}

fn transfers(report: &Value) -> BTreeSet<String> {
    let fields = [
        "line",
        "subject",
        "allocations",
        "bytes_to_device",
        "bytes_from_device",
    ];
    let all = list(&report["transfers"]).iter();
    all.map(|it| json!(fields.map(|key| &it[key])).to_string())
        .collect()
}

fn compare_seeded(llvm: u32, dry_build: impl Fn(&[&str]) -> Program) {
    let mut rules = BTreeSet::new();
    for seed in 0..sample_size(2) {
        let (_, [steps, count]) = random_steps(seed, Steps::DirectivesOnly);
        let real = program(llvm, "random_constructs.c", &[&steps, &count]);
        let dry = dry_build(&["-g", &steps, &count]);
        for order in 0..8 {
            let folder = scratch();
            let arguments = [order.to_string(), text(folder.path().join("tape"))];
            let expected = real.clone().args(&arguments).preloaded().report();
            let report = dry
                .clone()
                .args(&arguments)
                .preloaded()
                .succeeded()
                .report();
            let context = format!("LLVM {llvm}, {steps}, order {order}");
            assert_eq!(report["summary"]["dry_run"], true);
            assert_eq!(findings(&report), findings(&expected), "{context}");
            assert_eq!(transfers(&report), transfers(&expected), "{context}");
            rules.extend(
                list(&report["findings"])
                    .iter()
                    .map(|it| it["rule"].to_string()),
            );
        }
    }
    assert!(rules.len() >= 5, "{rules:?}");
}

#[test]
fn seeded_gpu_builds_get_the_host_plugins_findings() {
    let source = fixture("programs/random_constructs.c");
    compare_seeded(19, |flags| for_sm_90(19, &source, flags));
}

#[test]
fn seeded_programs_with_offloading_disabled_get_them_too() {
    for llvm in VERSIONS {
        compare_seeded(llvm, |flags| {
            program(llvm, "random_constructs.c", &flags[1..]).with_offloading_disabled()
        });
    }
}

#[test]
fn the_cases_get_the_host_plugins_findings() {
    for prefix in [
        "mis_",
        "ext_",
        "absent_",
        "oob_",
        "leak_",
        "dangling_",
        "clean_",
    ] {
        // How often threads share a mapping is a matter of timing.
        let is_steady = |it: &Case| !it.path.ends_with("clean_threads_share_data.c");
        for case in Case::all(prefix).into_iter().filter(is_steady) {
            for llvm in [16, 22].into_iter().filter(|llvm| case.builds_on(*llvm)) {
                let program = offload(llvm, &case.path, &["-g", "-O0"]);
                let expected = program.run(&["--deep"]).report();
                let program = program.with_offloading_disabled();
                let run = program.run(&["--deep"]);
                let context = format!("{} on {llvm}: {}", text(&case.path), run.done.stderr);
                let mut expected = findings(&expected);
                // Only device bytes show that the second call got the first one's values.
                if case.path.ends_with("dangling_stack.c") {
                    expected = expected
                        .iter()
                        .map(|it| it.replace("warning", "note"))
                        .collect();
                }
                assert_eq!(findings(&run.report()), expected, "{context}");
                assert_eq!(run.done.status, program.bare().status, "{context}");
            }
        }
    }
}

fn cell_for_sm_90() -> Program {
    for_sm_90(19, &repository().join("examples/cell.c"), &["-g", "-O2"])
}

#[test]
fn the_report_says_what_it_is_and_what_it_lacks() {
    let run = cell_for_sm_90().run(&[]).succeeded();
    assert_eq!(run.faults(), ["error misaligned c.flux"]);
    for phrase in [
        "+32     +16     32  misaligned",
        "dry run: the runtime found no device for this program",
        "cannot check what kernels touch, nor unattached-pointer, stale-on-device",
        "`omplens flags`",
        "--deep would also check dangling\n",
    ] {
        assert_contains(&run.done.stderr, phrase);
    }
    assert!(run.done.stderr.ends_with("; dry run, without a device\n"));
    assert!(run.findings("repeated-allocation")[0]["nanoseconds"].is_null());
    let layout = run.omplens(&["layout"]).stdout;
    assert_contains(&layout, "allocated 8 times");
    assert_contains(&layout, "dry run");
}

#[test]
fn mandatory_offloading_without_a_device_is_unchecked() {
    let program = cell_for_sm_90().env("OMP_TARGET_OFFLOAD", "mandatory");
    let run = program.run(&["--error-exitcode", "9"]);
    assert_eq!(run.done.status, 9);
    let last_line = run.done.stderr.lines().last().unwrap();
    assert_contains(last_line, "unchecked");
    assert_contains(last_line, "OMP_TARGET_OFFLOAD=mandatory");
    assert_eq!(run.omplens(&["report"]).status, 2);
}

fn dry(body: &str) -> Run {
    let code = format!("#include <omp.h>\nint a[8], b[8];\n{body}");
    let program = snippet(22, "dry.c", &code).with_offloading_disabled();
    program.run(&[]).succeeded()
}

#[test]
fn nothing_after_a_predicted_abort_is_judged() {
    let run = dry("int main(void) {
        #pragma omp target enter data map(to: a[0:4])
        #pragma omp target enter data map(to: a[0:8])
        #pragma omp target update to(present: a[4:4])
        }");
    assert_eq!(run.faults(), ["error extension a"]);
    assert!(run.findings("leak").is_empty());
    assert_contains(
        &run.done.stderr,
        "dry.c:5: with a device the program would have ended here",
    );
    assert_eq!(run.coverage(), Coverage::whole(0));
}

#[test]
fn a_program_that_takes_another_path_without_a_device_is_not_accused() {
    let run = dry("int main(void) {
        if (!omp_target_is_present(a, 0)) {
        #pragma omp target enter data map(to: a)
        }
        #pragma omp target map(present, alloc: a)
        a[0]++;
        }");
    assert_eq!(run.faults(), [""; 0]);
    assert_contains(
        &run.done.stderr,
        "dry.c:4: the dry run is told that an address is mapped",
    );
}

#[test]
fn directives_for_the_host_are_not_played() {
    let program = |host| {
        format!(
            "int main(void) {{
            int host = omp_get_initial_device();
            #pragma omp target map(present, alloc: a) device({host})
            a[0] = host;
            }}"
        )
    };
    assert_eq!(dry(&program("0")).faults(), ["error not-present a"]);
    let named = dry(&program("omp_get_initial_device()"));
    assert_eq!(named.report()["findings"], json!([]));
    let unclear = dry(&program("host"));
    assert_eq!(unclear.faults(), [""; 0]);
    assert_contains(&unclear.done.stderr, "may also mean the host");
}

#[test]
fn what_is_mapped_only_where_there_is_a_device_is_not_called_missing() {
    let run = dry("int main(void) {
        if (omp_get_num_devices() > 0) {
          #pragma omp target enter data map(to: a)
        }
        #pragma omp target map(present, alloc: a)
        a[0] = 1;
        }");
    assert_eq!(run.faults(), [""; 0]);
    assert_contains(&run.done.stderr, "only if omp_get_num_devices finds");
}

#[test]
fn a_mapper_is_not_called_on_memory_that_cannot_be_read() {
    let run = dry(
        "struct List { int length, *items; } *wild = (struct List *)4096;
        #pragma omp declare mapper(struct List list) map(list, list.items[0:list.length])
        int main(void) {
        #pragma omp target exit data map(release: wild[0:2])
        }",
    );
    assert_contains(&run.done.stderr, "has a mapper that could not be called");
}
