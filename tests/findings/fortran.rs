//! Fortran programs, built with nothing but `omplens flags`.

use crate::support::*;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

struct Built {
    program: Program,
    _folder: TempDir,
}

/// As a makefile does it: the options go to the compiler once, and to the linker twice.
fn build_with_flags(source: &Path, more: &str) -> Built {
    let folder = scratch();
    let mut flags = omplens();
    flags
        .args(["flags", "flang-22"])
        .env("LIBRARY_PATH", runtime(22));
    let printed = flags
        .env("XDG_CACHE_HOME", folder.path())
        .finish()
        .succeeded();
    let script = "flang-22 $1 $2 -c \"$0\" -o a.o && flang-22 $1 $1 $2 a.o -o program";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, &text(source), &printed.stdout, more]);
    let built = shell.current_dir(&folder).finish().succeeded();
    assert!(!built.stderr.contains("unused"), "{}", built.stderr);
    Built {
        program: Program::new(folder.path().join("program")),
        _folder: folder,
    }
}

#[test]
fn every_form_of_kernel_gives_the_right_answer_and_no_alarm() {
    for level in ["-O0", "-O2"] {
        let built = build_with_flags(&fixture("programs/kernel_forms.f90"), level);
        built.program.bare().succeeded();
        for mode in ["--deep", "--sanitize"] {
            let run = built.program.run(&[mode]).succeeded();
            assert_eq!(run.faults(), [""; 0], "{level} {mode}");
            assert_eq!(run.report()["summary"]["kernels"], 13);
        }
    }
}

#[test]
fn descriptors_are_counted_apart_from_their_arrays() {
    let source = fixture("cases/clean_fortran_components.f90");
    let report = offload(22, &source, &["-g"]).run(&["--deep"]).report();
    let transfers = list(&report["transfers"]);
    assert!(
        transfers
            .iter()
            .all(|it| !string(&it["subject"]).starts_with("item"))
    );
    let is_update =
        |it: &&serde_json::Value| it["subject"] == "f%u" && it["bytes_from_device"] != 0;
    let update = transfers.iter().find(is_update).unwrap();
    assert_eq!(update["bytes_from_device"], 512);
    assert_eq!(update["copies_from_device"], 1);
    assert_eq!(update["pointers"]["bytes_from_device"], 56);
}

#[test]
fn implicit_items_have_the_procedures_own_names() {
    let code = "subroutine step(shaped, sized, n, total)
          integer :: n
          real(8) :: shaped(:), sized(n), total, automatic(n), fixed(7)
          real(8), allocatable :: scratch(:)
          allocate(scratch(n))
          !$omp target map(total)
          total = shaped(1) + sized(n) + automatic(1) + fixed(2) + scratch(1)
          !$omp end target
        end subroutine
        program main
          interface
            subroutine step(shaped, sized, n, total)
              real(8) :: shaped(:), sized(*), total
            end subroutine
          end interface
          real(8) :: x(8), y(8), s
          call step(x, y, 8, s)
        end program";
    for level in ["-O0", "-O2"] {
        let report = offload(22, &source("names.f90", code), &["-g", level])
            .run(&[])
            .report();
        let subjects = list(&report["transfers"])
            .iter()
            .map(|it| string(&it["subject"]));
        assert_eq!(
            Vec::from_iter(BTreeSet::from_iter(subjects)),
            ["automatic", "fixed", "scratch", "shaped", "sized", "total"],
            "{level}"
        );
    }
}

#[test]
fn private_arrays_and_nowait_kernels_have_names_and_files_when_optimised() {
    let code = "subroutine work(a, m)
          integer :: m, i
          real(8) :: a(9), vals(4), stencil(4), flux(m), scale(3)
          scale = 2
          !$omp target teams distribute parallel do private(stencil, vals, flux) map(a)
          do i = 1, 9
            stencil = a(i)
            vals = stencil * scale(1)
            flux(1) = vals(2)
            a(i) = flux(1)
          end do
          !$omp target teams distribute parallel do private(vals) nowait map(a)
          do i = 1, 9
            vals(1) = i
            a(i) = a(i) + vals(1)
          end do
          !$omp taskwait
        end subroutine
        real(8) :: a(9) = 1
        call work(a, 5)
        end";
    let report = offload(22, &source("private.f90", code), &["-g", "-O2"])
        .run(&["--sanitize"])
        .report();
    let mut transfers = BTreeSet::new();
    for it in list(&report["transfers"]) {
        assert!(string(&it["file"]).ends_with("private.f90"), "{it}");
        let (name, bytes) = (string(&it["subject"]), &it["bytes_to_device"]);
        transfers.insert(format!("{}:{name}:{bytes}", it["line"]));
    }
    assert_eq!(
        Vec::from_iter(transfers).join(" "),
        "12:a:72 12:vals:32 5:a:72 5:flux:40 5:scale:24 5:stencil:32 5:vals:32"
    );
    let subjects = list(&report["findings"]).iter().map(|it| &it["subject"]);
    assert_eq!(
        BTreeSet::from_iter(subjects.map(string)),
        ["a", "scale"].into()
    );
}

#[test]
fn module_variables_are_named_without_debug_information() {
    let source = fixture("cases/stale_dev_fortran_module_array.f90");
    let run = offload(22, &source, &["-O2"]).run(&["--deep", "--notes"]);
    assert_contains(&run.done.stderr, "`!$omp target update to(source)`");
}
