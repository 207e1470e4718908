//! `omplens build`. The README's own commands for CMake and Make are run in `install`.

use crate::support::*;
use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs a script in which `$build` is `omplens build --`.
fn shell(folder: &Path, clang: u32, script: &str) -> Done {
    let omplens = text(omplens().get_program());
    let mut sh = Command::new("sh");
    sh.args(["-ec", script]).current_dir(folder);
    sh.env("build", format!("{omplens} build --clang clang-{clang} --"));
    sh.env("XDG_CACHE_HOME", folder.join("cache"));
    sh.env("LIBRARY_PATH", runtime(clang)).finish()
}

const RAMP: &str = r#"extern "C" void ramp(int *a, int n) {
      #pragma omp target teams distribute parallel for map(from: a[0:n])
      for (int i = 0; i <= n; i++) a[i] = i;
    }"#;
const DOUBLE: &str = "subroutine twice(a) bind(c)
      integer :: a(8), i
      !$omp target teams distribute parallel do map(a)
      do i = 1, 8
        a(i) = 2 * a(i)
      end do
    end subroutine";
const MAIN: &str = "#include <mpi.h>
    #include <stdio.h>
    void ramp(int *, int), twice(int *);
    int main(void) {
      int a[9];
      MPI_Init(0, 0);
      ramp(a, 8);
      twice(a);
      printf(\"%d\\n\", a[7]);
      return MPI_Finalize();
    }";

#[test]
fn three_languages_link_together_whatever_gpu_options_the_project_has() {
    let folder = scratch();
    let project = r#"cmake_minimum_required(VERSION 3.24)
        set(CMAKE_C_COMPILER mpicc)
        set(CMAKE_CXX_COMPILER clang++)
        project(mixed C CXX Fortran)
        find_package(OpenMP REQUIRED)
        string(APPEND CMAKE_CXX_FLAGS " -Werror -fopenmp-targets=amdgcn-amd-amdhsa -foffload-lto")
        string(APPEND CMAKE_CXX_FLAGS " -Xopenmp-target=amdgcn-amd-amdhsa -march=gfx90a")
        string(APPEND CMAKE_Fortran_FLAGS " --offload-arch=gfx90a")
        add_library(kernels ramp.cpp twice.f90)
        target_link_libraries(kernels OpenMP::OpenMP_CXX)
        add_executable(app main.c)
        target_link_libraries(app kernels mpich)"#;
    for (name, code) in [
        ("CMakeLists.txt", project),
        ("ramp.cpp", RAMP),
        ("twice.f90", DOUBLE),
        ("main.c", MAIN),
    ] {
        fs::write(folder.path().join(name), code).unwrap();
    }
    let script = "$build cmake -B 'my build'; unset LIBRARY_PATH; cmake --build 'my build'";
    shell(folder.path(), 22, script).succeeded();
    let app = Program::new(folder.path().join("my build/app"));
    let run = app.env("UCX_TLS", "self,sm").run(&["--sanitize"]);
    assert_eq!(run.done.stdout, "14\n");
    assert_eq!(run.faults(), ["error out-of-bounds a"]);
    assert_eq!(run.coverage(), Coverage::whole(2));
}

#[test]
fn a_build_that_it_had_no_part_in_is_pointed_out_and_the_status_is_kept() {
    let folder = scratch();
    fs::write(folder.path().join("a.c"), "int a;").unwrap();
    let done = shell(folder.path(), 19, "$build sh -c 'gcc -c a.c; exit 7'");
    assert_eq!(done.status, 7);
    assert_contains(&done.stderr, "nothing was compiled for the host plugin");
    assert_contains(&done.stderr, "there is no flang beside");

    let done = shell(folder.path(), 19, "$build make -B a.o CFLAGS=-mp=gpu").succeeded();
    assert!(!done.stderr.contains("nothing was compiled"));
}

fn sanitized(folder: &Path, files: &[(&str, &str)], script: &str) -> Run {
    for (name, code) in files {
        fs::write(folder.join(name), code).unwrap();
    }
    shell(folder, 22, script).succeeded();
    Program::new(folder.join("app")).on(22).run(&["--sanitize"])
}

#[test]
fn a_file_that_was_not_rebuilt_is_named() {
    let main = "void ramp(int *, int);
        int main(void) {
          int a[9];
          #pragma omp target map(from: a)
          a[0] = 1;
          ramp(a, 8);
        }";
    let files = [("main.c", main), ("ramp.cpp", RAMP)];
    for (compiler, is_named) in [("clang-22 -g -fopenmp", true), ("$build clang -g0", false)] {
        let script =
            format!("{compiler} -O2 -c main.c; $build clang++ -O2 -g0 main.o ramp.cpp -o app");
        let run = sanitized(scratch().path(), &files, &script);
        let notice = "no device code was built for 1 target region, starting at line 4 in `main`";
        assert_eq!(run.done.stderr.contains(notice), is_named);
        assert_eq!(run.done.stderr.contains("no device code"), is_named);
        assert_eq!(run.faults(), ["error out-of-bounds a"]);
    }
}

#[test]
fn a_fortran_kernel_keeps_its_lines_in_front_of_a_c_kernel() {
    let sum = "program sum
          real(8) :: a(50), total
          total = 0
          !$omp target teams distribute parallel do map(from: a) map(total)
          do i = 1, 50
            a(i) = 2 * i
            total = total + a(i)
          end do
        end";
    let files = [("sum.f90", sum), ("ramp.cpp", RAMP)];
    let script =
        "$build sh -c 'flang -O2 -c sum.f90; clang++ -O2 -c ramp.cpp; flang sum.o ramp.o -o app'";
    let run = sanitized(scratch().path(), &files, script);
    assert_eq!(run.faults(), ["warning data-race total"]);
    assert_eq!(run.findings("data-race")[0]["line"], 7);
}

#[test]
fn an_array_of_a_common_block_is_named_in_fixed_form() {
    let code = "      SUBROUTINE SCALE(N, B)
      REAL*8 B(N), W, C
      COMMON /PAR/ W, C(4)
C$OMP TARGET TEAMS DISTRIBUTE PARALLEL DO
C$OMP& MAP(FROM: B)
      DO 10 I = 1, N
C       A COMMENT ABOUT THE TARGET
        B(I) = W * C(1)
   10 CONTINUE
      END
      PROGRAM P
      REAL*8 B(50)
      CALL SCALE(50, B)
      END
";
    let run = sanitized(
        scratch().path(),
        &[("old.f", code)],
        "$build flang -O2 old.f -o app",
    );
    let report = run.report();
    let moved = list(&report["transfers"])
        .iter()
        .map(|it| string(&it["subject"]));
    assert_eq!(Vec::from_iter(moved), ["b", "c"]);
}
