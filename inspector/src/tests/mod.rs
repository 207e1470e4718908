//! Drives the rules in-process, from scripted traces. These tests need no compiler.

mod faults;
mod kernels;
mod layers;
mod replay;
mod reports;
mod script;
mod waste;

use crate::analysis::rules;
use script::Script;

/// Each scenario has a fault, and the change that its help asks for.
#[derive(Clone, Copy, PartialEq)]
enum Version {
    Faulty,
    Fixed,
}

fn scenario(rule: &str, version: Version) -> Script {
    let write = match rule {
        "misaligned" => faults::misaligned,
        "extension" => faults::extension,
        "not-present" => faults::not_present,
        "out-of-bounds" => faults::out_of_bounds,
        "unattached-pointer" => faults::unattached_pointer,
        "stale-on-device" => faults::stale_on_device,
        "stale-on-host" => faults::stale_on_host,
        "uninitialized-copy" => faults::uninitialized_copy,
        "uninitialized-read" => kernels::uninitialized_read,
        "address-mixup" => kernels::address_mixup,
        "data-race" => kernels::data_race,
        "kernel-crash" => kernels::kernel_crash,
        "dangling" => faults::dangling,
        "leak" => faults::leak,
        "requires-mismatch" => faults::requires_mismatch,
        "bad-device" => faults::bad_device,
        "duplicate-transfer" => waste::duplicate_transfer,
        "round-trip" => waste::round_trip,
        "repeated-allocation" => waste::repeated_allocation,
        "unused-allocation" => waste::unused_allocation,
        "unused-transfer" => waste::unused_transfer,
        "needless-copy" => waste::needless_copy,
        _ => panic!("`{rule}` has no scenario"),
    };
    write(version)
}

#[test]
fn each_rule_finds_its_fault() {
    for rule in rules::ALL {
        let script = scenario(rule.name, Version::Faulty);
        let report = script.report();
        let is_found = report.findings.iter().any(|it| it.rule == rule.name);
        assert!(is_found, "{}:\n{}", rule.name, script.text());
        insta::assert_snapshot!(rule.name, script.text());
    }
}

#[test]
fn no_rule_finds_anything_once_the_fault_is_fixed() {
    for rule in rules::ALL {
        let script = scenario(rule.name, Version::Fixed);
        let report = script.report();
        assert!(report.summary.constructs > 0, "{}", rule.name);
        assert!(
            report.findings.is_empty(),
            "{}:\n{}",
            rule.name,
            script.text()
        );
    }
}
