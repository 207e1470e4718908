//! The report on a misalignment, its fixes, and `omplens layout`.

use crate::findings::cases::Case;
use crate::support::*;

#[test]
fn the_report_names_member_directive_and_fix() {
    let built = build(
        "cell",
        compiler(22, "cell.c".as_ref())
            .arg("-g")
            .current_dir(repository().join("examples")),
    );
    let run = Program::new(built).on(22).run(&["--error-exitcode", "7"]);
    let expected = "\
error[misaligned]: `c.flux` needs 32-byte alignment but lands 16 bytes into its device block
  --> cell.c:18:1
   |
18 | #pragma omp target data map(tofrom: c.steps, c.flux)
   |                                              ^^^^^^
   |
   |  struct Cell (64 bytes, aligned to 32)  host  device  needs
   |    double origin[2]                       +0       -      8  not mapped
   |    int steps                             +16      +0      4
   |    (12-byte hole)
   |    double flux[4]                        +32     +16     32  misaligned
   |
   = note: the block starts at `steps`; LLVM 22 keeps at most 16-byte alignment, so it added no \
                    padding
   = note: a GPU would misalign it too, and traps if it is read or written more than 16 bytes at a \
                    time
   = note: all of `c` would come back, so the host must not change any of it meanwhile
   = note: cell.c:11: used by this kernel
   = note: seen 8 times on device 0
   = help: map the whole struct, `map(tofrom: c)`, or add `map(alloc: c.origin)`; until then, \
                    run it with --realign
";
    assert_eq!(
        (run.done.status, run.done.stdout.as_str()),
        (7, "8 steps\n")
    );
    assert_contains(&run.done.stderr, expected);
    let report = run.omplens(&["report"]);
    assert_contains(&report.stdout, expected);
    assert_eq!(report.status, 1);
}

/// The directive as a user would edit it, once for each choice that a finding's help gives.
pub fn follow_help(directive: &str, help: &str) -> Vec<String> {
    let directive = directive
        .trim_end_matches("// HERE")
        .trim_end_matches("! HERE");
    let pieces = Vec::from_iter(help.split('`'));
    let replaced = help
        .split_once("in place of `")
        .map(|(_, it)| it.trim_end_matches('`'));
    let mut choices = Vec::new();
    for pair in pieces
        .chunks_exact(2)
        .filter(|it| it[1].starts_with("map("))
    {
        let (lead, clause) = (pair[0], pair[1]);
        if lead.ends_with("add ") {
            choices.push(format!("{directive} {clause}"));
        } else {
            let item = clause.split_once(": ").unwrap().1;
            let rest = without_items_of(directive, variable_of(replaced.unwrap_or(item)));
            choices.push(format!("{rest} {clause}"));
        }
    }
    assert!(!choices.is_empty(), "{help}");
    choices
}

fn variable_of(item: &str) -> &str {
    let mut words = item.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.find(|it| !it.is_empty()).unwrap_or_default()
}

/// Each member that a method lists belongs to `this`.
fn without_items_of(directive: &str, variable: &str) -> String {
    let mut words = Vec::new();
    for word in split_outside_brackets(directive, ' ') {
        let Some((name @ ("map" | "firstprivate"), inside)) = word.split_once('(') else {
            words.push(word.to_owned());
            continue;
        };
        let parts = split_outside_brackets(inside.strip_suffix(')').unwrap(), ':');
        let (list, header) = parts.split_last().unwrap();
        let mut items = split_outside_brackets(list, ',');
        items.retain(|it| variable != "this" && variable_of(it) != variable);
        if !items.is_empty() {
            let header = String::from_iter(header.iter().map(|it| format!("{it}:")));
            words.push(format!("{name}({header}{})", items.join(",")));
        }
    }
    words.join(" ")
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        depth == 0 && character == separator
    };
    text.split(is_separator).collect()
}

#[test]
fn every_suggested_fix_aligns_the_object() {
    let mut applied = 0;
    for case in Case::all("mis_")
        .iter()
        .filter(|case| case.header("gpu") == Some("yes"))
    {
        for llvm in [16, 22]
            .into_iter()
            .filter(|llvm| case.builds_on(*llvm) && case.is_faulty_on(*llvm))
        {
            let name = case.path.file_name().unwrap().to_str().unwrap();
            let run = offload(llvm, &case.path, &["-g", "-O0"])
                .with_gpu_alignment()
                .run(&[]);
            assert_eq!(
                run.done.status, 1,
                "{name} must see its own misalignment on {llvm}"
            );
            let findings = run.findings("misaligned");
            let finding = findings
                .iter()
                .find(|finding| finding["subject"] == case.header("subject").unwrap())
                .unwrap();
            let mut lines: Vec<String> = case.source.lines().map(String::from).collect();
            let in_mapper = lines
                .iter()
                .position(|line| line.contains("declare mapper"));
            let at = in_mapper.unwrap_or(case.marked_line() - 1);
            for fix in follow_help(&lines[at], string(&finding["help"])) {
                lines[at] = fix.clone();
                let fixed = snippet(llvm, name, &(lines.join("\n") + "\n"))
                    .with_gpu_alignment()
                    .run(&[]);
                let errors: Vec<String> = fixed
                    .faults()
                    .into_iter()
                    .filter(|fault| fault.starts_with("error"))
                    .collect();
                assert_eq!(
                    (fixed.done.status, errors),
                    (0, vec![]),
                    "{name} on {llvm} with {fix}"
                );
                applied += 1;
            }
        }
    }
    assert!(applied >= 30, "{applied}");
}

#[test]
fn an_over_aligned_object_is_fine_on_a_gpu_and_can_be_placed_by_hand() {
    let case = Case::read(&fixture("cases/mis_overaligned_array.c"));
    assert_eq!(
        offload(22, &case.path, &["-g", "-O0"])
            .on_cuda()
            .run(&[])
            .faults(),
        [""; 0]
    );
    let findings = offload(22, &case.path, &["-g", "-O0"])
        .run(&[])
        .findings("misaligned");
    let code = string(&findings[0]["help"]).split('`').nth(1).unwrap();
    let fixed = case
        .source
        .replace(
            "  int bad = 0;",
            &format!("  int bad = 0, device = 0;\n{code}"),
        )
        .replace("<stdio.h>", "<stdio.h>\n#include <omp.h>");
    assert_eq!(
        snippet(22, "placed.c", &fixed)
            .run(&[])
            .succeeded()
            .faults(),
        [""; 0]
    );
}

#[test]
fn the_report_says_when_a_newer_llvm_alone_is_enough() {
    let says_so = |name: &str| {
        let findings = offload(16, &fixture(name), &["-g", "-O0"])
            .run(&[])
            .findings("misaligned");
        findings[0]["notes"]
            .to_string()
            .contains("LLVM 17 and later align it")
    };
    assert!(says_so("cases/mis_double2_member.c") && says_so("cases/mis_firstprivate_packing.cpp"));
    assert!(!says_so("cases/mis_alignas32_member.c") && !says_so("cases/mis_byte_arena.c"));
}

#[test]
fn one_run_shows_how_other_versions_place_a_struct() {
    let run = offload(19, &fixture("cases/mis_double2_member.c"), &["-g", "-O0"])
        .run(&[])
        .succeeded();
    let velocity = |arguments: &[&str]| {
        let layout = &run
            .omplens(&[&["layout", "--format", "json"], arguments].concat())
            .json()["layouts"][0];
        (
            number(&layout["padding"]),
            number(&layout["rows"][2]["device_offset"]),
            string(&layout["rows"][2]["state"]).to_owned(),
        )
    };
    assert_eq!(velocity(&[]), (8, 16, "mapped".into()));
    assert_eq!(velocity(&["--llvm", "16"]), (0, 8, "misaligned".into()));
    let page = run.omplens(&["layout"]).stdout;
    assert_contains(&page, "fine on LLVM 17-23, misaligned on 14-16");
    assert_contains(&page, "8 mod 16 = 8 bytes of padding");
    assert_contains(
        &run.omplens(&["layout", "--llvm", "9"]).stderr,
        "from 14 to 23",
    );
}

#[test]
fn layout_shows_gaps_bit_fields_and_whole_structs() {
    let code = "
        struct Record { char tag; int first; unsigned on : 1, level : 9; double skipped; short \
                last; };
        int main(void) {
          _Alignas(16) struct Record part, whole[2];
          #pragma omp target data map(alloc: part.first, part.last, whole)
          {}
        }";
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let page = offload(22, &source("gaps.c", code), &[version])
            .run(&[])
            .omplens(&["layout"])
            .stdout;
        let squeezed = page
            .split(' ')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        for row in [
            "int first +4 4 +4 4\n",
            "unsigned int level : 9 +8 2 +8 -",
            "double skipped +16 8 +16 8 allocated, never copied",
            "(6-byte hole)",
        ] {
            assert_contains(&squeezed, row);
        }
        assert_contains(
            &page,
            "mapped: 6 bytes; in gaps: 10; in holes: 15; device block: 26",
        );
        assert_contains(&page, "`whole`, allocated 1 time");
    }
}

#[test]
fn fortran_derived_types_and_descriptors_are_drawn() {
    let code = "
program wide
  type cell
    integer(8) :: id, age
    real(10) :: mass
    real(8), allocatable :: volume(:)
  end type
  type(cell) :: c
  allocate(c%volume(4))
  !$omp target map(tofrom: c%age, c%mass, c%volume)
  c%age = 1
  !$omp end target
end program
";
    let run = snippet(22, "wide.f90", code).run(&[]).succeeded();
    assert_eq!(run.faults(), [""; 0]);
    let layout = &run
        .omplens(&["layout", "--format", "json", "--llvm", "16"])
        .json()["layouts"][0];
    assert_eq!(
        (string(&layout["subject"]), number(&layout["line"])),
        ("c", 10)
    );
    assert!(string(&layout["file"]).ends_with("wide.f90"));
    let rows: Vec<_> = list(&layout["rows"])
        .iter()
        .filter(|row| row["state"] != "hole")
        .map(|row| (number(&row["size"]), string(&row["state"])))
        .collect();
    assert_eq!(
        rows,
        [
            (8, "not-mapped"),
            (8, "mapped"),
            (10, "misaligned"),
            (48, "mapped")
        ]
    );
}

#[test]
fn an_eigen_member_is_named() {
    let code = "
        #include <Eigen/Dense>
        struct Body { long id[2]; double mass; Eigen::Vector4d velocity; Eigen::Matrix4d inertia; \
                };
        int main() {
          Body body;
          #pragma omp target data map(tofrom: body.mass, body.velocity)
          {}
        }";
    let flags = [
        "-g",
        "-I/usr/include/eigen3",
        "-DEIGEN_MAX_ALIGN_BYTES=32",
        "-DEIGEN_MAX_STATIC_ALIGN_BYTES=32",
    ];
    for llvm in [16, 22] {
        let run = offload(llvm, &source("eigen.cpp", code), &flags).run(&[]);
        assert_eq!(run.faults(), ["error misaligned body.velocity"]);
        assert_contains(&run.done.stderr, "Vector4d velocity");
    }
}

#[test]
fn a_runtime_that_pads_differently_silences_the_rule() {
    let run = offload(22, &fixture("cases/mis_double2_member.c"), &["-g", "-O0"])
        .run(&[])
        .succeeded();
    std::fs::write(
        &run.traces()[0],
        run.trace().replace("\"llvm\":22", "\"llvm\":16"),
    )
    .unwrap();
    assert_eq!(run.faults(), [""; 0]);
    assert_contains(
        &run.omplens(&["report"]).stdout,
        "do not follow the padding rule of LLVM 16",
    );
}
