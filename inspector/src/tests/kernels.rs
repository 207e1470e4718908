//! A scenario for each rule about what kernels do.

use super::Version::{self, Faulty, Fixed};
use super::script::{ALLOC, GRID, Script, THREAD, TOFROM};
use omplens_core::map::Flags;
use omplens_core::span::Span;
use omplens_core::trace::Construct::Launch;
use omplens_core::trace::*;

const BLOCK: u64 = 0x2000_0000_0000;

fn checked() -> Script {
    let mut script = Script::new();
    script.sanitize();
    script
}

/// Line 11 reads an element of `grid`, of which the first `mapped` are on the device.
fn read(script: &mut Script, fault: Fault, index: u64, mapped: u64) {
    let stack = vec![script.code(11)];
    script.add(Access {
        thread: THREAD,
        fault,
        operation: Operation::Read,
        span: Span::sized(BLOCK + 8 * index, 8),
        may_be_ignored: false,
        stack,
        function: None,
        block: Some(DeviceBlock {
            device: 0,
            span: Span::sized(BLOCK, 8 * mapped),
            origin: Some(GRID.address),
        }),
        heap_block: None,
        is_freed: false,
        is_arithmetic: false,
        source: None,
        variable: None,
        pointer: None,
        array: None,
    });
}

fn crash(cause: Cause) -> Crash {
    Crash {
        signal: nix::libc::SIGSEGV,
        cause,
        thread: THREAD,
        code: None,
        address: Some(8),
    }
}

pub fn uninitialized_read(version: Version) -> Script {
    let mut script = checked();
    if version == Faulty {
        script.begin(Launch, 10, &[GRID.whole(ALLOC)]);
        read(&mut script, Fault::Unset, 3, GRID.length);
        script.done();
    } else {
        script.launch(10, &[GRID.whole(Flags::TO)]);
    }
    script.end()
}

pub fn address_mixup(version: Version) -> Script {
    let mut script = Script::new();
    script.add(Region {
        id: 1,
        at: 0,
        kind: RegionKind::Device,
        begin: GRID.address,
        size: GRID.span().len(),
        call: "omp_target_alloc".into(),
        stack: Vec::new(),
        variable: None,
        device: Some(0),
    });
    match version {
        Faulty => script.launch(10, &[GRID.whole(TOFROM)]),
        Fixed => script.launch(10, &[]),
    };
    script.end()
}

pub fn kernel_crash(version: Version) -> Script {
    let cause = match version {
        Faulty => Cause::Kernel,
        Fixed => Cause::Sent,
    };
    let mut script = Script::new();
    script
        .begin(Launch, 10, &[GRID.whole(TOFROM)])
        .add(crash(cause));
    script
}

#[test]
fn a_short_section_is_told_from_a_bad_index() {
    let help = |index| {
        let mut script = checked();
        script.begin(Launch, 10, &[GRID.section(0, 8, Flags::TO)]);
        read(&mut script, Fault::OutOfBounds, index, 8);
        script.done().report().findings.remove(0).help
    };
    assert!(help(GRID.length - 1).starts_with("the map is too short"));
    assert!(help(GRID.length).starts_with("the index is too large"));
}

#[test]
fn a_bad_access_explains_the_crash_that_follows_it() {
    let mut script = checked();
    script.begin(Launch, 10, &[GRID.whole(Flags::TO)]);
    read(&mut script, Fault::OutOfBounds, 16, GRID.length);
    read(&mut script, Fault::OutOfBounds, 17, GRID.length);
    script.add(crash(Cause::Kernel));
    insta::assert_snapshot!(script.text());
    assert_eq!(script.findings(), ["error out-of-bounds grid"]);
}

#[test]
fn what_kernels_did_settles_a_lost_change() {
    let findings = |flags, usage: Usage| {
        let mut script = checked();
        let code = script.code(11);
        script.begin(Launch, 10, &[GRID.whole(flags)]);
        script.add(Usage {
            thread: THREAD,
            begin: GRID.address,
            read_input: true,
            wrote: true,
            writer: Some(Writer { site: 10, code }),
            ..usage
        });
        script
            .differs(DifferenceKind::DeviceNewer, GRID.span())
            .done()
            .findings()
    };
    let reread = Usage {
        reread: true,
        ..Usage::default()
    };
    let lent = Usage {
        lent: true,
        ..Usage::default()
    };
    assert_eq!(
        findings(Flags::TO, Usage::default()),
        ["warning stale-on-host grid"]
    );
    assert_eq!(findings(Flags::TO, lent), ["note stale-on-host grid"]);
    assert_eq!(
        findings(ALLOC, Usage::default()),
        ["note stale-on-host grid"]
    );
    assert!(findings(ALLOC, reread).is_empty());
}

pub fn data_race(version: Version) -> Script {
    let mut script = checked();
    script.add(HostChecked { module: 0 });
    script.launch(10, &[GRID.whole(Flags::FROM)]);
    if version == Version::Faulty {
        let party = |site, operation, stack| Party {
            site,
            operation,
            argument: None,
            stack,
            function: None,
        };
        let read = script.code(13);
        script.add(Race {
            thread: THREAD,
            unfinished: party(Some(10), Operation::Write, Vec::new()),
            other: party(None, Operation::Read, vec![read]),
            span: Span::sized(GRID.address + 24, 8),
            block: None,
            is_release: false,
        });
    }
    script.end()
}
