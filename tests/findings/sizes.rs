//! Arrays and runs of real sizes, and the limits that remain.

use crate::support::*;

fn report(name: &str) -> String {
    let program = offload(22, &fixture("programs/sizes.c"), &["-g", "-O1"]);
    let run = program.args([name]).run(&["--deep", "--notes"]).succeeded();
    run.done.stderr
}

#[test]
fn the_last_bytes_of_a_gibibyte_are_compared() {
    for (name, evidence) in [
        (
            "unsent_at_the_end",
            "the host changed 2 bytes of 1073741824, starting in `field[134217727]`",
        ),
        (
            "lost_at_the_end",
            "the device changed 2 bytes of 1073741824, starting in `field[134217726]`",
        ),
        (
            "unwritten_at_the_end",
            "never written, starting at `field[5242879]`",
        ),
        ("unsent_in_the_last_of_many", "starting in `field[1048576]`"),
    ] {
        assert_contains(&report(name), evidence);
    }
}

#[test]
fn a_halo_exchange_far_into_an_array_is_clean_and_fully_judged() {
    let report = report("halo_exchange");
    assert!(
        !report.contains("stale-on-") && !report.contains("not compared"),
        "{report}"
    );
}

#[test]
fn a_host_pointer_is_found_far_into_an_array() {
    assert_contains(
        &report("pointer_far_into_an_array"),
        "warning[unattached-pointer]: the kernel receives `cells[].data`",
    );
}

#[test]
fn each_limit_that_is_hit_is_named() {
    for (name, limit) in [
        (
            "both_sides_change_a_page",
            "`field` (sizes.c:64) were not compared in the pages that both sides had changed",
        ),
        ("many_pointers", "only the first 4096 bytes of `rows`"),
    ] {
        assert_contains(&report(name), limit);
    }
}

#[test]
fn waste_is_found_among_more_ranges_than_are_kept() {
    let report = report("many_ranges");
    assert_contains(&report, "note[repeated-allocation]");
    assert_contains(&report, "`repeated-allocation` followed only a sample");
}
