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
