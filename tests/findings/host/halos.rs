//! Halo exchanges between two ranks, with each of their updates left out in turn.

use crate::support::*;

fn job(name: &str, code: &str, level: &str) -> Program {
    let flags = [&["-g", level, "-lmpichfort"], &MPI_FLAGS[..]].concat();
    let program = offload(22, &source(name, code), &flags);
    program.behind("mpirun.mpich", ["-n", "2"])
}

fn check(name: &str, outgoing: &str) {
    let code = std::fs::read_to_string(fixture("programs").join(name)).unwrap();
    for level in ["-O0", "-O2"] {
        let correct = job(name, &code, level);
        let answer = correct.bare().succeeded().stdout;
        let run = correct.run(&["--sanitize"]).succeeded();
        assert_eq!(run.done.stdout, answer);
        assert_eq!(run.faults(), [""; 0], "{}", run.done.stderr);

        for (update, fault, says) in [
            (
                "update from",
                format!("stale-on-host {outgoing}"),
                "MPI_Isend",
            ),
            (
                "update to",
                "stale-on-device ghost".into(),
                "the kernel reads it here",
            ),
        ] {
            let kept = code.lines().filter(|line| !line.contains(update));
            let faulty = job(name, &Vec::from_iter(kept).join("\n"), level);
            let run = faulty.run(&["--sanitize"]).succeeded();
            assert_ne!(run.done.stdout, answer);
            assert_eq!(
                run.faults(),
                [format!("warning {fault}")],
                "{}",
                run.done.stderr
            );
            assert_contains(&run.done.stderr, says);
        }
    }
}

#[test]
fn in_c_with_a_derived_type() {
    check("halo.c", "u");
}

#[test]
fn in_fortran() {
    check("halo.f90", "outbox");
}
