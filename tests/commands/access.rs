//! `omp_target_is_accessible`, `requires`, and the commands about them.

use crate::support::*;
use std::process::Command;

/// Checks the lines of a program that uses `expect.h` against its answers and its trace.
#[track_caller]
fn check(program: &Program, rows: usize) -> Run {
    let run = program.preloaded().succeeded();
    let lines: Vec<&str> = run.done.stdout.lines().collect();
    let queries = run.records("query");
    assert_eq!((lines.len(), queries.len()), (rows, rows));
    for (line, query) in lines.iter().zip(queries) {
        let [number, answer, expected, reason] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        assert_eq!(
            (answer, string(&query["reason"])),
            (expected, reason),
            "line {number} of {:?}",
            program.command()
        );
        assert_eq!(query["answer"], answer == "1");
    }
    run
}

fn with_attributes(program: Program, attributes: &[(u32, u32)]) -> Program {
    let listed: Vec<String> = attributes
        .iter()
        .map(|(attribute, value)| format!("{attribute}={value}"))
        .collect();
    let program = program.env("STANDIN_ATTR", listed.join(","));
    attributes
        .iter()
        .fold(program, |program, (attribute, value)| {
            program.env(&format!("ATTR_{attribute}"), value)
        })
}

fn plain_program(name: &str, links: &str) -> Program {
    Program::new(gcc(
        name.trim_end_matches(".c"),
        &fixture("programs").join(name),
        &[links],
    ))
    .with_driver()
}

fn defining_example(llvm: u32, cudart: &str) -> Program {
    offload(
        llvm,
        &repository().join("examples/pinned.c"),
        &["-g", &mock_cudart(cudart)],
    )
    .with_driver()
}

#[test]
fn the_defining_example() {
    assert_eq!(
        defining_example(22, "shared").bare().stdout,
        "&a    is accessible: 0\nb[:5] is accessible: 0\n"
    );
    for (llvm, cudart) in VERSIONS
        .map(|llvm| (llvm, "shared"))
        .into_iter()
        .chain([(22, "static"), (22, "driverless")])
    {
        let run = defining_example(llvm, cudart).run(&[]).succeeded();
        assert_eq!(
            run.done.stdout, "&a    is accessible: 0\nb[:5] is accessible: 1\n",
            "LLVM {llvm}, {cudart}"
        );
        let access = run.omplens(&["access", "--format", "json"]).json();
        let process = &access["processes"][0];
        let [region] = list(&process["regions"]) else {
            panic!("{access}")
        };
        let [a, b] = list(&process["queries"]) else {
            panic!("{access}")
        };
        assert_eq!(
            (
                string(&region["call"]),
                number(&region["line"]),
                number(&region["size"])
            ),
            ("cudaMallocHost", 12, 1000)
        );
        assert_eq!(
            (number(&a["line"]), number(&b["line"]), &b["region"]),
            (15, 16, &region["id"])
        );
        assert_contains(string(&a["help"]), "cudaMallocHost");
    }
}

#[test]
fn answers_need_no_trace() {
    let run = defining_example(22, "shared")
        .env("OMPLENS_TRACE", "off")
        .preloaded()
        .succeeded();
    assert_contains(&run.done.stdout, "b[:5] is accessible: 1");
    assert!(
        run.traces().is_empty()
            && !std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
                .join("off")
                .exists()
    );
}

#[test]
fn host_plugin_devices_answer_as_discrete_gpus() {
    for llvm in VERSIONS {
        for (shared, cudart) in [
            ("-DSHARED=0", "shared"),
            ("-DSHARED=1", "static"),
            ("-DSHARED=0", "driverless"),
        ] {
            let run = check(
                &program(
                    llvm,
                    "access_host_plugin.c",
                    &[shared, &mock_cudart(cudart)],
                )
                .with_driver(),
                20,
            );
            assert_eq!(run.faults(), ["error bad-device device 99"]);
            assert_contains(&run.omplens(&["access"]).stdout, "until omp_target_free");
        }
    }
}

#[test]
fn every_row_of_the_truth_table_through_every_door() {
    let program = plain_program("truth_table.c", &text(driver())).env("STANDIN_CC", "90,90");
    for route in [
        "linked",
        "dlsym",
        "proc-address",
        "old-proc-address",
        "per-thread",
    ] {
        let program = program.clone().args([route]);
        for attributes in [
            &[][..],
            &[(88, 1)],
            &[(91, 0), (89, 0)],
            &[(88, 1), (91, 0)],
            &[(41, 0), (83, 0)],
        ] {
            check(&with_attributes(program.clone(), attributes), 60);
        }
        check(&program.env("STANDIN_WC_ELSEWHERE", 1), 60);
    }
}

#[test]
fn the_real_cuda_plugin_with_devices_renumbered() {
    for llvm in [19, 22] {
        for cudart in ["static", "shared"] {
            let run = check(
                &program(llvm, "access_cuda_plugin.c", &[&mock_cudart(cudart)])
                    .on_cuda()
                    .env("STANDIN_CC", "80,90,90"),
                11,
            );
            let ordinals: Vec<u64> = run
                .records("device")
                .iter()
                .map(|device| number(&device["ordinal"]) - number(&device["number"]))
                .collect();
            assert_eq!(ordinals, [1, 1]);
            // Each allocation passed two hooks, and the runtime's own are not the program's.
            assert_eq!(run.records("region").len(), 5);
        }
    }
}

#[test]
fn cuda_globals_and_cuda_fortran_allocations() {
    for pageable in [0, 1] {
        let run = check(
            &with_attributes(
                plain_program("cuda_globals.c", &mock_cudart("shared")),
                &[(88, pageable)],
            ),
            11,
        );
        let listing = run.omplens(&["access"]).stdout;
        for expected in [
            "for `table`",
            "for `counter`",
            "not the variable",
            "CUFAllocDescriptor at",
        ] {
            assert_contains(&listing, expected);
        }
    }
}

#[test]
fn an_address_that_another_thread_reuses_is_never_mistaken() {
    let run = plain_program("address_reuse.c", &mock_cudart("static"))
        .preloaded()
        .succeeded();
    assert_eq!(run.done.stdout, "0 wrong\n");
    let access = run.omplens(&["access", "--format", "json"]).json();
    let total = |key: &str, each: &dyn Fn(&serde_json::Value) -> u64| {
        list(&access["processes"][0][key])
            .iter()
            .map(each)
            .sum::<u64>()
    };
    assert_eq!(total("queries", &|query| number(&query["count"])), 80_000);
    assert_eq!(
        total("regions", &|region| 1 + number(&region["unlisted"])),
        40_000
    );
}

#[test]
fn nvidias_own_runtimes_call_our_wrappers() {
    let code = source(
        "real.c",
        "int cudaMallocHost(void **, long); int main(void) { void *p; return cudaMallocHost(&p, \
         8) != 801; }",
    );
    for (folder, shared) in [
        ("cuda-12/nvidia/cuda_runtime/lib", "libcudart.so.12"),
        ("cuda-13/nvidia/cu13/lib", "libcudart.so.13"),
    ] {
        for cudart in ["libcudart_static.a", shared] {
            let built = gcc(
                "real",
                &code,
                &[&text(tool(folder).join(cudart)), "-ldl", "-lrt"],
            );
            let program = Program::new(built)
                .libraries(tool(folder))
                .with_driver()
                .env("STANDIN_LOG", 1);
            assert!(!program.bare().succeeded().stderr.contains("libomplens"));
            assert_eq!(
                program.preloaded().succeeded().done.stderr,
                "cuInit from libomplens.so\n",
                "{cudart}"
            );
        }
    }
}

/// Without a GPU this shows only that the program builds, starts, and has its globals registered.
#[test]
fn the_gpu_check_builds_with_nvcc_and_fails_without_a_gpu() {
    let cuda = tool("cuda-13/nvidia/cu13");
    let mut nvcc = Command::new(cuda.join("bin/nvcc"));
    nvcc.args([
        "-arch=sm_90",
        "-cudart",
        "none",
        &format!("-L{}", text(cuda.join("lib"))),
        "-l:libcudart.so.13",
    ]);
    let program = Program::new(build(
        "truth_table",
        nvcc.arg(fixture("gpu/truth_table.cu")),
    ))
    .libraries(cuda.join("lib"));
    let run = program.clone().preloaded().succeeded();
    assert_eq!(run.done.stdout.lines().count(), 32);
    assert_contains(&run.omplens(&["access"]).stdout, "for `device_variable`");
    assert_eq!(
        program
            .with_driver()
            .args(["pinned"])
            .preloaded()
            .done
            .status,
        1
    );
}

#[test]
fn old_runtimes_link_against_the_library_from_c_and_fortran() {
    let c = "
        #include <omp.h>
        void *llvm_omp_target_alloc_host(size_t, int);
        int main(void) {
          int x = 0;
          #pragma omp target map(x)
          x = 1;
          return omp_target_is_accessible(&x, 4, 0) || \
             !omp_target_is_accessible(llvm_omp_target_alloc_host(8, 0), 8, 0);
        }";
    let fortran = "
        use iso_c_binding
        interface
          integer(c_int) function omp_target_is_accessible(begin, size, device) bind(c)
            import
            type(c_ptr), value :: begin
            integer(c_size_t), value :: size
            integer(c_int), value :: device
          end function
          integer(c_int) function cudaMallocHost(block, size) bind(c, name='cudaMallocHost')
            import
            type(c_ptr) :: block
            integer(c_size_t), value :: size
          end function
        end interface
        type(c_ptr) :: block
        integer, target :: x
        if (cudaMallocHost(block, 8_c_size_t) /= 0) stop 1
        if (omp_target_is_accessible(block, 8_c_size_t, 0) /= 1) stop 2
        if (omp_target_is_accessible(c_loc(x), 4_c_size_t, 0) /= 0) stop 3
        end";
    let folder = std::path::Path::new(library()).parent().unwrap();
    let links = [
        &format!("-L{}", text(folder)),
        "-lomplens",
        &format!("-Wl,-rpath,{}", text(folder)),
    ];
    let mut flang = Command::new("flang-22");
    flang
        .arg(source("linked.f90", fortran))
        .args(links)
        .arg(mock_cudart("shared"));
    let from_c = [14, 15, 16, 19].map(|llvm| offload(llvm, &source("linked.c", c), &links));
    for program in from_c
        .into_iter()
        .chain([Program::new(build("linked", &mut flang)).with_driver()])
    {
        program
            .clone()
            .env("OMPLENS_TRACE", "off")
            .bare()
            .succeeded();
        assert_eq!(program.run(&[]).succeeded().records("query").len(), 2);
    }
}

#[test]
fn libgomp_is_left_alone_and_said_to_be_untraced() {
    let code = "
        #include <omp.h>
        #include <stddef.h>
        __attribute__((weak)) int omp_target_is_accessible(const void *, size_t, int);
        int main(int argc, char **argv) {
          int x = 0, host = omp_get_initial_device();
          #pragma omp target map(x)
          x = 1;
          omp_target_free(omp_target_alloc(8, host), host);
          return !x || (argc > 1 && (!omp_target_is_accessible(&x, 4, host) || \
                omp_target_is_accessible(&x, 4, 5)));
        }";
    let program = Program::new(gcc(
        "gomp",
        &source("gomp.c", code),
        &["-fopenmp", "-foffload=disable"],
    ));
    assert_contains(
        &program.args(["ask"]).run(&[]).succeeded().done.stderr,
        "not traced: the mappings of GCC's libgomp",
    );
}

#[test]
fn modules_that_disagree_on_requires_are_both_named() {
    let kernel = |name: &str| {
        format!("int {name}(void) {{ int x = 1;\n#pragma omp target map(x)\nx--;\nreturn x; }}\n")
    };
    let usm = "#pragma omp requires unified_shared_memory\n";
    for llvm in VERSIONS {
        for (in_library, in_program, level) in
            [(usm, "", "-O0"), ("", usm, "-O2"), (usm, usm, "-O2")]
        {
            let library = offload(
                llvm,
                &source("solver.c", &(in_library.to_owned() + &kernel("solve"))),
                &["-shared", "-fPIC", level],
            );
            let main = source(
                "app.c",
                &format!(
                    "{in_program}{}int solve(void); int main(void) {{ return own() + solve(); }}",
                    kernel("own")
                ),
            );
            let findings = offload(llvm, &main, &[&text(&library.path), level])
                .run(&[])
                .findings("requires-mismatch");
            let messages: Vec<&str> = findings
                .iter()
                .map(|finding| string(&finding["message"]))
                .collect();
            let expected = match (in_library.is_empty(), in_program.is_empty()) {
                (false, true) => {
                    vec!["`libsolver.so` requires `unified_shared_memory`, but `app` does not"]
                }
                (true, false) => {
                    vec!["`app` requires `unified_shared_memory`, but `libsolver.so` does not"]
                }
                _ => vec![],
            };
            assert_eq!(messages, expected, "LLVM {llvm} {level}");
        }
    }
}

#[test]
fn unified_shared_memory_needs_a_gpu_that_reaches_ordinary_memory() {
    let code = "#pragma omp requires unified_shared_memory\nint main(void) { int x;\n#pragma omp \
                target map(x)\nx = 1; }";
    for llvm in [19, 22] {
        let faults = |pageable| {
            with_attributes(snippet(llvm, "usm.c", code).on_cuda(), &[(88, pageable)])
                .run(&[])
                .faults()
        };
        assert_eq!(
            (faults(0), faults(1)),
            (
                vec!["error requires-mismatch unified_shared_memory".into()],
                vec![]
            )
        );
    }
}

#[test]
fn a_missing_device_is_an_error_but_the_host_is_not() {
    let code = "#include <stdlib.h>\nint main(int argc, char **argv) { int x;\n#pragma omp target \
                device(atoi(argv[1])) map(x)\nx = 1; }";
    for llvm in VERSIONS {
        let faults = |device, policy| {
            snippet(llvm, "device.c", code)
                .args([device])
                .env("OMP_TARGET_OFFLOAD", policy)
                .run(&[])
                .faults()
        };
        assert_eq!(
            faults(7, "default"),
            ["error bad-device device 7"],
            "LLVM {llvm}"
        );
        assert_eq!(
            [
                faults(3, "default"),
                faults(4, "default"),
                faults(1, "disabled")
            ]
            .concat(),
            [""; 0],
            "LLVM {llvm}"
        );
    }
}

#[test]
fn doctor_shows_runtimes_and_gpus_and_helps_without_one() {
    let doctor = Program::new(OMPLENS).args(["doctor"]).on(19);
    let without = doctor
        .clone()
        .with_driver()
        .env("STANDIN_CC", "")
        .bare()
        .succeeded()
        .stdout;
    for expected in [
        "libomptarget.so.19.1: LLVM 19, traced",
        "CUDA_ERROR_NO_DEVICE",
        "No GPU is needed",
    ] {
        assert_contains(&without, expected);
    }
    assert_contains(&doctor.bare().succeeded().stdout, "CUDA driver:");
    let with = with_attributes(doctor.with_driver().env("STANDIN_CC", "80,90"), &[(88, 1)]);
    assert_contains(&with.bare().stdout, "ordinary memory, by HMM");
    let gpus = &with.args(["--format", "json"]).bare().json()["driver"]["gpus"];
    assert_eq!(
        (
            string(&gpus[1]["architecture"]),
            &gpus[1]["pageable_memory_access"]
        ),
        ("sm_90", &true.into())
    );
}
