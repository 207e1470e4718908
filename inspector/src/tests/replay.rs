//! What the replay makes of evidence, versions and gaps.

use super::faults::cell;
use super::script::{ALLOC, GRID, Script, Struct, THREAD, TOFROM, member, scalar};
use omplens_core::map::Flags;
use omplens_core::trace::Construct::Launch;
use omplens_core::trace::{DifferenceKind, Placed, Untraced};

fn has_notice(script: &Script, text: &str) -> bool {
    script.report().notices.iter().any(|it| it.contains(text))
}

#[test]
fn the_runtime_decides_whether_a_member_is_misaligned() {
    let members = vec![
        member("tag", 0, scalar("long", 8)),
        member("steps", 8, scalar("int", 4)),
        member("pair", 16, scalar("double2", 16)),
    ];
    let items = Struct::new("c", 0x20000, members).members_from(1, TOFROM);
    let findings = |llvm| Script::on(llvm).launch(10, &items).findings();
    assert_eq!(findings(16), ["error misaligned c.pair"]);
    assert!(findings(19).is_empty());
}

#[test]
fn an_observed_address_overrules_the_model() {
    let mut script = Script::new();
    script.begin(Launch, 10, &cell().members_from(1, TOFROM));
    script.add(Placed {
        thread: THREAD,
        addresses: vec![0x9008, 0x9008, 0x9018],
    });
    script.done();
    assert!(script.findings().is_empty());
    assert!(has_notice(&script, "do not follow the padding rule"));
}

#[test]
fn evidence_that_fits_no_change_is_named() {
    let mut script = Script::new();
    script.begin(Launch, 10, &[GRID.whole(Flags::TO)]);
    script.differs(DifferenceKind::HostNewer, GRID.span());
    script.done();
    assert!(script.findings().is_empty());
    assert!(has_notice(&script, "were not judged"));
}

#[test]
fn a_gap_in_the_history_lowers_what_rests_on_it() {
    let mut script = Script::new();
    script.add(Untraced {
        reason: "a second runtime".into(),
    });
    script.begin(Launch, 10, &[GRID.whole(Flags::PRESENT)]);
    assert_eq!(script.findings(), ["note not-present grid"]);
}

#[test]
fn a_predicted_abort_that_did_not_happen_is_no_error() {
    let mut script = Script::new();
    script.launch(10, &[GRID.whole(Flags::PRESENT)]);
    assert!(!script.findings().iter().any(|it| it.starts_with("error")));
}

#[test]
fn a_foreign_map_bit_is_named() {
    let mut script = Script::on(19);
    script.launch(10, &[GRID.whole(ALLOC | Flags::ATTACH)]);
    assert!(has_notice(&script, "does not know for LLVM 19 (0x4000)"));
}
