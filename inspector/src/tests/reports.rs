//! Whole reports, in the formats that programs read.

use super::{Version, scenario};
use crate::cli::explain;
use crate::output::sarif;
use std::path::Path;

#[test]
fn json() {
    let report = scenario("misaligned", Version::Faulty).report();
    insta::assert_snapshot!(serde_json::to_string_pretty(&report).unwrap());
}

#[test]
fn sarif() {
    let report = scenario("dangling", Version::Faulty).report();
    let log = sarif::log(&report, &explain::pages(), Path::new("/"));
    let results = &log["runs"][0]["results"];
    insta::assert_snapshot!(serde_json::to_string_pretty(results).unwrap());
}
