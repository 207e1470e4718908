//! The rules' manual, their explanations, deep mode, and silencing.

use crate::support::*;
use std::fs;

fn explain(argument: &[&str]) -> String {
    omplens()
        .arg("explain")
        .args(argument)
        .finish()
        .succeeded()
        .stdout
}

fn case(llvm: u32, name: &str) -> Program {
    offload(llvm, &fixture("cases").join(name), &["-g", "-O0"])
}

#[test]
fn each_rules_examples_do_what_its_page_says() {
    let listing = explain(&[]);
    assert_eq!(listing.lines().count(), 22);
    for line in listing.lines() {
        let rule = line.split(' ').next().unwrap();
        let mode = if line.contains("--sanitize") {
            "--sanitize"
        } else {
            "--deep"
        };
        let page = explain(&[rule]);
        let [faulty, fixed] = page
            .split("```c\n")
            .skip(1)
            .map(|block| block.split("```").next().unwrap())
            .collect::<Vec<_>>()[..]
        else {
            panic!("{page}")
        };
        let run = |code| {
            let program = snippet(22, "example.c", code).with_gpu_alignment();
            if ["requires-mismatch", "misaligned"].contains(&rule) {
                program.on_cuda()
            } else {
                program
            }
            .run(&[mode])
        };
        let findings = run(faulty).findings(rule);
        assert!(
            !findings.is_empty()
                && findings
                    .iter()
                    .all(|finding| !string(&finding["help"]).is_empty()),
            "{rule}"
        );
        let fixed = run(fixed).succeeded();
        assert_eq!(
            (fixed.findings(rule), fixed.faults()),
            (vec![], vec![]),
            "{rule}"
        );
    }
    assert_contains(
        &omplens().args(["explain", "misalined"]).finish().stderr,
        "no rule `misalined`; the rules are misaligned,",
    );
}

#[test]
fn the_rules_page_is_the_output_of_explain() {
    let path = repository().join("docs/rules.md");
    if std::env::var_os("OMPLENS_TEST_UPDATE").is_some() {
        fs::write(&path, explain(&["all"])).unwrap();
    }
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        explain(&["all"]),
        "rerun with OMPLENS_TEST_UPDATE=1"
    );
}

#[test]
fn aborts_are_explained() {
    for (llvm, name, phrases) in [
        (
            22,
            "ext_section_grows.c",
            &[
                "names elements 0 to 33 of `grid`; mapped are elements 1 to 32",
                ":9: mapped `grid[1:32]`",
                "its count: made at",
            ][..],
        ),
        (
            22,
            "absent_after_delete.c",
            &[
                "deleted elements 0 to 15 of `rho`",
                "c:6 (2), deleted at",
                "use `release`",
            ],
        ),
        (
            16,
            "ext_padding_before_struct.c",
            &["the code is valid: LLVM 16 pads", "use LLVM 17 or later"],
        ),
        (
            16,
            "ext_member_section_short.c",
            &["the code is valid: the compiler", "use LLVM 18 or later"],
        ),
        (
            22,
            "oob_inherited_member_order.cpp",
            &["the code is valid: clang", "`map(tofrom: b)`"],
        ),
    ] {
        let report = case(llvm, name).run(&[]).done.stderr;
        for phrase in phrases {
            assert_contains(&report, phrase);
        }
    }
}

#[test]
fn a_report_says_which_rules_need_deep_and_summarises_notes() {
    let program = case(22, "stale_host_release.c");
    assert_contains(
        &program.run(&[]).done.stderr,
        "--deep would also check unattached-pointer, stale-on-device, stale-on-host,",
    );
    let run = program.run(&["--deep"]);
    assert_contains(&run.done.stderr, "note[stale-on-host]: ");
    assert!(!run.done.stderr.contains("--deep would") && !run.done.stderr.contains("help:"));
    assert_contains(
        &run.omplens(&["report", "--notes"]).stdout,
        "help: unless it is scratch space",
    );
}

#[test]
fn waste_is_ranked_by_bytes_and_transfers_are_summed() {
    let run = storm(100).run(&["--deep"]).succeeded();
    let report = run.report();
    let costs: Vec<u64> = list(&report["findings"])
        .iter()
        .map(|finding| number(&finding["bytes"]))
        .collect();
    assert!(
        costs.len() > 3 && costs.is_sorted_by(|a, b| a >= b),
        "{costs:?}"
    );
    let largest = &run.findings("repeated-allocation")[0];
    let transfer = &report["transfers"][0];
    assert_eq!(
        (string(&largest["subject"]), number(&largest["bytes"])),
        ("c.data", 99 * 128)
    );
    assert!(number(&largest["nanoseconds"]) > 0);
    assert_eq!(
        (
            string(&transfer["subject"]),
            number(&transfer["bytes_from_device"])
        ),
        ("c.data", 100 * 128)
    );
    assert_eq!(transfer["pointers"]["bytes_from_device"], 100 * 8);
    assert_contains(&run.done.stderr, "largest transfers");
}

#[test]
fn deep_mode_survives_ranges_that_cannot_be_read() {
    let code = "
        #include <sys/mman.h>
        int main(void) {
          char *page = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), \
                *wild = (char *)4096;
          #pragma omp target enter data map(to: page[0:8192]) map(alloc: wild[0:64])
          munmap(page + 4096, 4096);
          #pragma omp target map(to: page[0:8192], wild[0:64])
          page[0] = wild[0] = 1;
          #pragma omp target exit data map(release: page[0:8192], wild[0:64])
        }";
    for llvm in VERSIONS {
        assert_eq!(
            snippet(llvm, "unreadable.c", code)
                .run(&["--deep"])
                .succeeded()
                .coverage(),
            Coverage::whole(1)
        );
    }
}

#[test]
fn deep_mode_follows_another_allocator_and_the_default_mode_none() {
    let program = case(22, "oob_bytes_as_count.c");
    let fault = ["error out-of-bounds samples"];
    assert_eq!(
        program
            .clone()
            .preload("/usr/lib/x86_64-linux-gnu/libjemalloc.so.2")
            .run(&["--deep"])
            .faults(),
        fault
    );
    assert_eq!(
        program.clone().env("OMPLENS_DEEP", 1).preloaded().faults(),
        fault
    );
    assert_eq!(
        offload(
            22,
            &fixture("cases/oob_bytes_as_count.c"),
            &["-g", "-no-pie", "-Wl,-z,now"]
        )
        .run(&["--deep"])
        .faults(),
        fault
    );
    assert!(program.run(&[]).records("block").is_empty());
}

#[test]
fn deep_mode_leaves_a_heap_that_it_cannot_see_whole() {
    let code = "#include <stdlib.h>\nint main(void) { void (*volatile release)(void *) = free; \
                release(malloc(8));\n#pragma omp target\n{}\n}";
    let run = offload(22, &source("address.c", code), &["-fno-pic", "-no-pie"])
        .run(&["--deep"])
        .succeeded();
    assert_contains(&run.done.stderr, "the heap is not followed");
}

#[test]
fn deep_mode_works_through_the_cuda_plugin() {
    assert_eq!(
        case(22, "stale_dev_refcount.c")
            .on_cuda()
            .run(&["--deep"])
            .faults(),
        ["warning stale-on-device coef"]
    );
    // A GPU's code is not read, so there an unsent variable is only a suspicion.
    let run = case(22, "stale_dev_variable_in_callee.c")
        .on_cuda()
        .run(&["--deep"]);
    assert_eq!(
        run.findings("stale-on-device")[0]["message"],
        "the kernel may use `gain`, which the host has changed and never sent"
    );
}

#[test]
fn findings_are_silenced_by_rule_file_or_subject() {
    let run = case(22, "mis_byte_arena.c").run(&[]);
    let folder = scratch();
    let inner = folder.path().join("build");
    fs::create_dir(&inner).unwrap();
    let report = |flags: &[&str]| {
        omplens()
            .arg("report")
            .arg(run.folder.path())
            .args(flags)
            .current_dir(&inner)
            .finish()
    };
    let by_flag = [
        ("--ignore", "leak,misaligned", 0),
        ("--ignore", "leak", 1),
        ("--ignore-file", "cases/mis_*.c", 0),
        ("--ignore-file", "arena.c", 1),
    ];
    for (flag, value, status) in by_flag.into_iter().chain([
        ("--ignore-subject", "val*", 0),
        ("--ignore-subject", "arena", 1),
        ("--ignore", "leek", 2),
    ]) {
        assert_eq!(report(&[flag, value]).status, status, "{flag} {value}");
    }
    for (content, status, said) in [
        (
            "\u{feff}[[ignore]]\r\nrule = \"misaligned\"\r\nfile = \"tests/\"\r\n",
            0,
            "1 silenced",
        ),
        (
            "[[ignore]]\nrule = \"misaligned\"\nsubject = \"other\"",
            1,
            "1 error",
        ),
        (
            "[[ignore]]\nrules = \"misaligned\"",
            2,
            "unknown field `rules`",
        ),
        ("[[ignore]]\nrule = \"misalined\"", 2, "no rule `misalined`"),
        ("[[ignore]]", 2, "needs a `rule`"),
    ] {
        fs::write(folder.path().join("omplens.toml"), content).unwrap();
        let done = report(&[]);
        assert_eq!(done.status, status, "{content}");
        assert_contains(&(done.stdout + &done.stderr), said);
    }
}

#[test]
fn a_finding_that_rests_on_a_lost_record_is_only_a_note() {
    let run = case(22, "absent_after_delete.c").run(&[]);
    fs::write(
        &run.traces()[0],
        run.trace().replacen("{\"begin\":{", "{\"beg", 1),
    )
    .unwrap();
    assert_eq!(run.findings("not-present")[0]["severity"], "note");
}
