//! What the library records of each construct.

use crate::support::*;
use serde_json::json;

#[test]
fn each_construct_is_recorded_exactly_once() {
    for llvm in VERSIONS {
        let program = program(llvm, "every_construct.c", &[]);
        let run = program.preloaded().succeeded();
        assert_eq!(run.done.stdout, program.bare().stdout);
        let sites = run.records("site");
        let begun: Vec<_> = run
            .records("begin")
            .iter()
            .map(|begin| &sites[number(&begin["site"]) as usize])
            .collect();
        let count = |kind| begun.iter().filter(|site| site["kind"] == kind).count();
        assert_eq!(
            ["launch", "enter", "exit", "update"].map(count),
            [6, 4, 4, 2],
            "LLVM {llvm}"
        );
        assert_eq!(
            begun.iter().filter(|site| site["nowait"] == true).count(),
            5,
            "LLVM {llvm}"
        );
        assert_eq!(
            (run.records("done").len(), run.records("mapper").len()),
            (16, 4),
            "LLVM {llvm}"
        );
        assert_eq!(run.records("runtime")[0]["llvm"], llvm);
        assert_eq!(run.faults(), [""; 0], "LLVM {llvm}");
    }
}

#[test]
fn padding_and_device_addresses_are_the_runtimes_own() {
    for llvm in VERSIONS {
        let run = program(llvm, "paddings.c", &[])
            .env("LIBOMPTARGET_INFO", 8)
            .preloaded()
            .succeeded();
        let created: Vec<&str> = run
            .done
            .stderr
            .lines()
            .filter(|line| line.contains("Creating new map entry"))
            .collect();
        let logged = run.records("padding");
        assert_eq!((created.len(), logged.len()), (21, 21), "LLVM {llvm}");
        for (line, record) in created.iter().zip(&logged) {
            let host = info_field(line, "HstPtrBegin").unwrap();
            let device = info_field(line, "TgtPtrBegin").unwrap();
            let widening = number(&record["begin"]) - host;
            let padding =
                info_field(line, "TgtAllocBegin").map_or(widening, |block| device - block);
            let rule = if llvm <= 16 { "fixed-8" } else { "base-16" };
            let seen = json!([
                record["padding"],
                record["device_address"],
                record["size"],
                record["rule"],
                record["placement"]
            ]);
            let size = info_field(line, "Size").unwrap() - widening;
            assert_eq!(
                seen,
                json!([padding, device + widening, size, rule, "observed"]),
                "{line}"
            );
        }
        assert!(
            logged
                .iter()
                .filter(|record| record["padding"] != 0)
                .count()
                >= 10
        );
    }
}

#[test]
fn observation_can_be_turned_off() {
    let paddings = program(22, "paddings.c", &[]).env("LIBOMPTARGET_INFO", 1);
    let observed = paddings.preloaded();
    let computed = paddings.clone().env("OMPLENS_OBSERVE", "off").preloaded();
    assert_eq!(computed.done.stderr, paddings.bare().stderr);
    assert!(computed.records("placed").is_empty());
    assert!(
        computed
            .records("padding")
            .iter()
            .all(|it| it["placement"] == "computed" && it["device_address"].is_null())
    );
    let bytes = |run: &Run| {
        run.records("padding")
            .iter()
            .take(20)
            .map(|it| number(&it["padding"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(bytes(&computed), bytes(&observed));
}

#[test]
fn observation_thins_out_unless_all_is_asked_for() {
    assert_eq!(storm(100).preloaded().records("placed").len(), 16 + 2);
    assert_eq!(
        storm(100)
            .env("OMPLENS_OBSERVE", "all")
            .preloaded()
            .records("placed")
            .len(),
        100
    );
}

const LOAD_AND_CALL: &str = "
import ctypes, _ctypes, sys
for path in sys.argv[1:]:
    library = ctypes.CDLL(path, ctypes.RTLD_LOCAL)
    print(library.increment(1))
    _ctypes.dlclose(library._handle)";

fn python_loading(libraries: &[&Program]) -> Program {
    Program::new("/usr/bin/python3")
        .args(["-c", LOAD_AND_CALL])
        .args(libraries.iter().map(|library| text(&library.path)))
}

#[test]
fn python_loads_and_unloads_offloading_libraries() {
    for llvm in INSTALLED {
        let library = program(llvm, "extension.c", &["-shared", "-fPIC"]);
        let python = python_loading(&[&library, &library]).on(llvm);
        let bare = python.bare();
        let run = python.preloaded();
        assert_eq!(
            (&run.done.stdout, run.done.status),
            (&bare.stdout, bare.status),
            "LLVM {llvm}: {}",
            run.done.stderr
        );
        assert!(bare.stdout.starts_with("2\n"));
        assert_eq!(
            run.records("done").len(),
            bare.stdout.lines().count(),
            "LLVM {llvm}"
        );
        assert_contains(&run.omplens(&["layout"]).stdout, "double scale");
    }
}

#[test]
fn a_second_runtime_gets_its_own_calls() {
    let [old, new] = [19, 22].map(|llvm| program(llvm, "extension.c", &["-shared", "-fPIC"]));
    let script = LOAD_AND_CALL.rsplit_once('\n').unwrap().0;
    let python = Program::new("/usr/bin/python3")
        .args(["-c", script, &text(&old.path), &text(&new.path)])
        .on(19)
        .on(22);
    let run = python.preloaded().succeeded();
    assert_eq!(
        (run.done.stdout.as_str(), run.records("begin").len()),
        ("2\n2\n", 1)
    );
    assert_contains(
        &run.omplens(&["report"]).stdout,
        "libomptarget.so.22.1, a second offload runtime",
    );
}

#[test]
fn an_unknown_runtime_is_forwarded_untouched_and_the_run_is_unchecked() {
    // Without this export it is no libomptarget that omplens can use.
    let rename = |bytes: &mut Vec<u8>| {
        let at = memchr::memmem::find(bytes, b"__tgt_init_all_rtls").unwrap();
        bytes[at] = b'X';
    };
    let name = "libomptarget.so.22.1";
    let unknown = patched(&runtime(22).join(name), name, rename);
    let program = Program::new(storm(0).path)
        .args([10])
        .libraries(unknown.parent().unwrap())
        .on(22)
        .env("LIBOMPTARGET_INFO", 1);
    let run = program.preloaded().succeeded();
    assert_eq!(
        (run.done.stdout.as_str(), &run.done.stderr),
        ("10\n", &program.bare().stderr)
    );
    assert!(run.records("begin").is_empty());
    let report = run.omplens(&["report"]);
    assert_eq!(report.status, 2);
    assert_contains(&report.stdout, "runtime that is not LLVM's libomptarget");
}

#[test]
fn an_unknown_kernel_args_version_is_forwarded_untouched() {
    let code = "
        int __tgt_target_kernel(void *, long, int, int, void *, void *);
        int main(int argc, char **argv) {
          unsigned args[64] = {77};
          if (argc > 1) {
            #pragma omp target
            {}
          }
          return __tgt_target_kernel(0, 4, -1, 0, main, args) != -1;
        }";
    let run = snippet(22, "future.c", code).preloaded().succeeded();
    assert!(run.records("begin").is_empty());
    assert_contains(
        string(&run.records("untraced")[0]["reason"]),
        "KernelArgs version 77",
    );
}

#[test]
fn the_construct_that_aborts_is_on_disk() {
    for llvm in VERSIONS {
        let run = offload(llvm, &fixture("cases/ext_section_grows.c"), &["-g"]).run(&[]);
        assert_eq!((run.done.status, run.coverage()), (134, Coverage::cut(1)));
        assert_contains(&run.done.stderr, "ended inside the kernel at");
        assert_eq!(run.report()["processes"][0]["in_flight"][0]["line"], 11);
    }
}

#[test]
fn a_list_longer_than_a_line_is_split() {
    let code = "
        struct Item { int input, unused, output; };
        #pragma omp declare mapper(struct Item it) map(it)
        struct Item items[40000];
        int main(void) {
          #pragma omp target map(items)
          items[39999].output = 1;
          return !items[39999].output;
        }";
    let run = snippet(22, "many.c", code).preloaded().succeeded();
    assert!(run.records("list").iter().any(|list| list["more"] == true));
    assert_eq!(run.coverage(), Coverage::whole(1));
}

#[test]
fn the_trace_holds_none_of_the_programs_data() {
    let code = "
        int main(void) {
          long secret = 424242424242, copy[1] = {secret};
          #pragma omp target firstprivate(secret) map(copy)
          copy[0] = secret;
        }";
    for deep in [0, 1] {
        let run = snippet(22, "secret.c", code)
            .env("PASSWORD", 424242424242u64)
            .env("OMPLENS_DEEP", deep)
            .preloaded()
            .succeeded();
        assert_eq!(run.records("begin").len(), 1);
        assert!(!run.trace().contains("424242424242"));
    }
}
