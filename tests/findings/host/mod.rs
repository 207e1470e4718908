//! `--sanitize` checks the host's own accesses.

mod code;
mod halos;
mod libraries;
mod programs;
mod random_reads;
mod random_waits;

use crate::support::*;
use std::collections::BTreeSet;

/// `STALE(x)` makes an array whose fourth element a kernel has set to 1, on the device only.
const STALE: &str = r#"
#include <stdlib.h>
#define PRAGMA(text) _Pragma(#text)
#define STALE(x) \
  double *x = (double *)calloc(8, sizeof(double)); \
  PRAGMA(omp target map(to: x[0:8])) x[3] = 1
static volatile double sink;
"#;

/// The arrays that `STALE` makes in a text.
fn stale_arrays(code: &str) -> BTreeSet<String> {
    let calls = code.split("STALE(").skip(1);
    calls
        .map(|rest| rest.split(')').next().unwrap().into())
        .collect()
}

/// Those that have a warning, which must all be `stale-on-host`.
#[track_caller]
fn accused(run: &Run) -> BTreeSet<String> {
    let subject = |fault: &String| match fault.strip_prefix("warning stale-on-host ") {
        Some(name) => name.to_owned(),
        None => panic!("{fault}:\n{}", run.done.stderr),
    };
    run.faults().iter().map(subject).collect()
}
