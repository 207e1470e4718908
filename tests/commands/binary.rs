//! `omplens binary`.

use crate::support::*;
use fastrand::Rng;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;

fn describe(path: &Path) -> Value {
    omplens()
        .args(["binary", "--format", "json"])
        .arg(path)
        .finish()
        .succeeded()
        .json()["files"][0]
        .take()
}

/// One field of each kernel, in the order of their lines.
fn of_kernels(binary: &Value, field: &str) -> Value {
    let mut kernels = list(&binary["kernels"]).to_vec();
    kernels.sort_by_key(|kernel| number(&kernel["line"]));
    kernels.iter().map(|kernel| kernel[field].clone()).collect()
}

fn for_gpu(llvm: u32, flags: &[&str]) -> PathBuf {
    for_sm_90(llvm, &fixture("programs/kernels.c"), flags).path
}

#[test]
fn host_binaries_of_every_version_and_form() {
    for llvm in VERSIONS {
        for flags in [
            &["-g"][..],
            &["-O2", "-no-pie", "-s"],
            &["-O2", "-shared", "-fPIC", "-s"],
        ] {
            let binary = describe(&offload(llvm, &fixture("programs/kernels.c"), flags).path);
            let facts = [
                "llvm",
                "obstacle",
                "requires",
                "debug_info",
                "cudart",
                "openmp_version",
            ]
            .map(|key| binary[key].clone());
            // Some of Debian's compilers record their command line unasked.
            let version = (flags == ["-g"] && binary["forced_usm"] == false).then_some("5.1");
            assert_eq!(
                json!(facts),
                json!([llvm, null, [], flags == ["-g"], "none", version]),
                "{flags:?}"
            );
            let [image] = list(&binary["images"]) else {
                panic!("{llvm} {flags:?}: {binary}")
            };
            assert!(
                string(&image["triple"]).starts_with("x86_64")
                    && number(&image["size"]) > 1000
                    && image["debug_kind"].is_null()
            );
            let kernels = ["function", "line", "mode"].map(|field| of_kernels(&binary, field));
            assert_eq!(
                json!(kernels),
                json!([["fill", "fill", "fill"], [13, 15, 22], [null, null, null]])
            );
            let globals = list(&binary["globals"]);
            assert!(
                globals.contains(&json!({"name": "limit", "size": 4, "link": false})),
                "{globals:?}"
            );
            assert!(
                globals.contains(&json!({"name": "table", "size": null, "link": true})),
                "{globals:?}"
            );
        }
    }
}

#[test]
fn flang_binaries() {
    let binary = describe(
        &offload(
            22,
            &fixture("cases/ext_fortran_section.f90"),
            &["-g", "-O0"],
        )
        .path,
    );
    assert_eq!(
        [of_kernels(&binary, "function"), of_kernels(&binary, "line")],
        [json!(["main program"]), json!([10])]
    );
}

#[test]
fn gpu_binaries_show_modes_settings_and_shared_stack_variables() {
    let settings = [
        "-O0",
        "-fopenmp-target-debug=3",
        "-fopenmp-assume-no-thread-state",
    ];
    for llvm in [16, 19] {
        let binary = describe(&for_gpu(llvm, &settings));
        let image = &binary["images"][0];
        assert_eq!(
            json!([
                image["triple"],
                image["architecture"],
                image["kind"],
                image["debug_kind"]
            ]),
            json!(["nvptx64-nvidia-cuda", "sm_90", "cubin", 3])
        );
        assert_eq!(
            json!([
                image["assumptions"]["no_thread_state"],
                image["assumptions"]["teams_oversubscription"]
            ]),
            json!([true, null])
        );
        assert_eq!(
            of_kernels(&binary, "moves_stack_to_shared_memory"),
            json!([null, true, null]),
            "LLVM {llvm}"
        );
        assert_eq!(list(&of_kernels(&binary, "mode"))[..2], ["SPMD", "generic"]);
    }
    assert_contains(
        &omplens()
            .arg("binary")
            .arg(for_gpu(19, &settings))
            .finish()
            .stdout,
        "generic  moves stack variables to shared memory",
    );
    assert_eq!(
        of_kernels(&describe(&for_gpu(19, &["-O2"])), "mode")[1],
        "generic made SPMD"
    );
    let bitcode = describe(&for_gpu(19, &["-O2", "-fopenmp-target-jit"]));
    assert_eq!(
        (
            string(&bitcode["images"][0]["kind"]),
            of_kernels(&bitcode, "mode")
        ),
        ("LLVM bitcode", json!([null, null, null]))
    );
}

#[test]
fn requirements_and_disagreements() {
    let kernel = "int one(void) { int x;\n#pragma omp target map(from: x)\nx = 1;\nreturn x; }";
    let requiring = source(
        "usm.c",
        &format!("#pragma omp requires unified_shared_memory\n{kernel}"),
    );
    for llvm in VERSIONS {
        for flags in [
            ["-O0", "-fplt"],
            ["-O2", "-fcf-protection"],
            ["-O2", "-fno-plt"],
        ] {
            let library = offload(
                llvm,
                &requiring,
                &[&flags[..], &["-shared", "-fPIC", "-s"]].concat(),
            )
            .path;
            assert_eq!(
                describe(&library)["requires"],
                json!(["unified_shared_memory"]),
                "LLVM {llvm} {flags:?}"
            );
            let page = omplens()
                .arg("binary")
                .arg(program(llvm, "kernels.c", &[]).path)
                .arg(&library)
                .finish()
                .succeeded()
                .stdout;
            assert_contains(&page, "libusm.so requires `unified_shared_memory`, but ");
            assert!(
                !omplens()
                    .arg("binary")
                    .args([&library, &library])
                    .finish()
                    .stdout
                    .contains("requires-mismatch")
            );
        }
    }
    let forced = describe(
        &program(
            22,
            "storm.c",
            &["-fopenmp-force-usm", "-grecord-command-line"],
        )
        .path,
    );
    assert_eq!(
        json!([
            forced["requires"],
            forced["forced_usm"],
            forced["openmp_version"]
        ]),
        json!([["unified_shared_memory"], true, "5.1"])
    );
}

#[test]
fn what_stands_in_the_way_of_tracing() {
    let code = source(
        "real.c",
        "int cudaMallocHost(void **, long); int main(void) { void *p; return cudaMallocHost(&p, \
         8) != 801; }",
    );
    for (library, kind) in [
        ("libcudart_static.a", "static"),
        ("libcudart.so.13", "shared"),
    ] {
        let built = gcc(
            "real",
            &code,
            &[
                &text(tool("cuda-13/nvidia/cu13/lib").join(library)),
                "-ldl",
                "-lrt",
                "-s",
            ],
        );
        assert_eq!(describe(&built)["cudart"], kind);
    }
    let gomp = gcc(
        "gomp",
        &fixture("programs/kernels.c"),
        &["-fopenmp", "-foffload=disable"],
    );
    assert_contains(string(&describe(&gomp)["obstacle"]), "libgomp");
}

#[test]
fn damaged_and_foreign_files_get_a_clear_error() {
    let good = program(22, "kernels.c", &[]).path;
    let container = |bytes: &[u8]| {
        bytes
            .windows(4)
            .position(|window| window == [0x10, 0xff, 0x10, 0xad])
            .unwrap()
    };
    for (path, reason) in [
        (repository().join("LICENSE"), "not an ELF"),
        (repository().join("docs"), "not a regular file"),
        (
            gcc("empty.o", &source("empty.c", "int main(void) {}"), &["-c"]),
            "not linked yet",
        ),
        (
            patched(&good, "cut", |bytes| bytes.truncate(3000)),
            "damaged ELF",
        ),
        (
            patched(&good, "foreign", |bytes| bytes[18] = 21),
            "built for PowerPc64",
        ),
        (
            patched(&good, "newer", |bytes| {
                let at = container(bytes);
                bytes[at + 4] = 9
            }),
            "container is damaged",
        ),
    ] {
        let done = omplens().arg("binary").arg(&path).finish();
        assert_eq!(done.status, 2);
        assert_contains(&done.stderr, reason);
    }
}

#[test]
fn no_damage_to_a_binary_makes_the_inspector_panic() {
    let run = offload(14, &fixture("cases/mis_nested_struct.c"), &["-g", "-O0"]).preloaded();
    let built = PathBuf::from(string(&run.records("module")[0]["path"]));
    let folder = scratch();
    let originals = [
        std::fs::read(for_gpu(19, &["-O2"])).unwrap(),
        std::fs::read(&built).unwrap(),
    ];
    let path = folder.path().join("damaged");
    std::fs::write(
        &run.traces()[0],
        run.trace().replace(&text(&built), &text(&path)),
    )
    .unwrap();
    for seed in 0..sample_size(100) {
        let mut random = Rng::with_seed(seed);
        let mut bytes = originals[seed as usize % 2].clone();
        for _ in 0..random.usize(1..200) {
            // Debug information and tables are at the end.
            let at =
                bytes.len() - 1 - random.usize(..if seed % 4 < 2 { bytes.len() } else { 8000 });
            bytes[at] = random.choice([0, 1, 0x80, 0xff, bytes[at] ^ 1]).unwrap();
        }
        std::fs::write(&path, bytes).unwrap();
        for done in [
            Command::new(OMPLENS).arg("binary").arg(&path).finish(),
            run.omplens(&["report"]),
        ] {
            assert!(done.status <= 2, "seed {seed}: {}", done.stderr);
        }
    }
}
