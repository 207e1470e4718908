//! A scenario for each rule about faults.

use super::Version::{self, Faulty, Fixed};
use super::script::{ALLOC, GRID, Script, Struct, THREAD, TOFROM, member, scalar};
use omplens_core::map::Flags;
use omplens_core::requires::Requirements;
use omplens_core::trace::Construct::{Enter, Exit, Launch};
use omplens_core::trace::{Block, Device, DeviceKind, DifferenceKind, Freed, Pointer, Requires};

pub fn cell() -> Struct {
    let members = vec![
        member("origin", 0, scalar("double2", 16)),
        member("steps", 16, scalar("int", 4)),
        member("flux", 32, scalar("double4", 32)),
    ];
    Struct::new("c", 0x20000, members)
}

pub fn misaligned(version: Version) -> Script {
    let mut script = Script::new();
    // The host plugin's own blocks are too weakly aligned for `flux`.
    script.add(Device {
        number: 0,
        kind: DeviceKind::Cuda,
        ordinal: Some(0),
        pageable: Some(false),
    });
    match version {
        Faulty => script.launch(10, &cell().members_from(1, TOFROM)),
        Fixed => script.launch(10, &[cell().whole(TOFROM)]),
    };
    script.end()
}

pub fn extension(version: Version) -> Script {
    let mut script = Script::new();
    if version == Faulty {
        script.enter(10, &[GRID.section(0, 8, Flags::TO)]);
        script.begin(Launch, 12, &[GRID.whole(TOFROM)]);
        return script;
    }
    script.enter(10, &[GRID.whole(Flags::TO)]);
    script.launch(12, &[GRID.whole(TOFROM)]);
    script.exit(14, &[GRID.whole(Flags::FROM)]);
    script.end()
}

pub fn not_present(version: Version) -> Script {
    let mut script = Script::new();
    let required = [GRID.whole(Flags::PRESENT)];
    script.enter(10, &[GRID.whole(Flags::TO)]);
    script.launch(12, &required);
    if version == Faulty {
        script.exit(14, &[GRID.whole(Flags::DELETE)]);
        script.begin(Launch, 16, &required);
        return script;
    }
    script.launch(16, &required);
    script.exit(18, &[GRID.whole(Flags::DELETE)]);
    script.end()
}

pub fn out_of_bounds(version: Version) -> Script {
    let count = match version {
        Faulty => GRID.span().len(),
        Fixed => GRID.length,
    };
    let mut script = Script::new();
    script.launch(10, &[GRID.section(0, count, Flags::TO)]);
    script.end()
}

pub fn unattached_pointer(version: Version) -> Script {
    let members = vec![member("data", 0, scalar("double *", 8))];
    let holder = Struct::new("c", 0x20000, members);
    let mut script = Script::new();
    script.begin(Launch, 10, &[holder.whole(Flags::TO)]);
    if version == Faulty {
        script.add(Pointer {
            thread: THREAD,
            held_at: Some(holder.address),
            value: GRID.address,
            moved: false,
            written: true,
            watched: false,
        });
    }
    script.done();
    script.end()
}

pub fn stale_on_device(version: Version) -> Script {
    let flags = match version {
        Faulty => Flags::TO,
        Fixed => Flags::TO | Flags::ALWAYS,
    };
    let mut script = Script::new();
    script.enter(10, &[GRID.whole(Flags::TO)]);
    script.launch(12, &[GRID.whole(Flags::TO)]);
    script.begin(Launch, 14, &[GRID.whole(flags)]);
    script.differs(DifferenceKind::HostNewer, GRID.span());
    script.done();
    script.exit(16, &[GRID.whole(ALLOC)]);
    script.end()
}

pub fn stale_on_host(version: Version) -> Script {
    let mut script = Script::new();
    script.enter(10, &[GRID.whole(Flags::TO)]);
    script.enter(11, &[GRID.whole(Flags::TO)]);
    script.launch(12, &[GRID.whole(ALLOC)]);
    if version == Faulty {
        script.exit(14, &[GRID.whole(Flags::FROM)]);
        script.begin(Exit, 16, &[GRID.whole(ALLOC)]);
        script.differs(DifferenceKind::DeviceNewer, GRID.span());
        script.done();
    } else {
        script.exit(14, &[GRID.whole(Flags::FROM | Flags::ALWAYS)]);
        script.exit(16, &[GRID.whole(ALLOC)]);
    }
    script.end()
}

pub fn uninitialized_copy(version: Version) -> Script {
    let mut script = Script::new();
    if version == Faulty {
        script.begin(Launch, 10, &[GRID.whole(Flags::FROM)]);
        script.differs(DifferenceKind::Derived64Copied, GRID.span());
        script.done();
    } else {
        script.launch(10, &[GRID.whole(TOFROM)]);
    }
    script.end()
}

pub fn dangling(version: Version) -> Script {
    let mut script = Script::new();
    let span = GRID.span();
    let stack = Some(vec![script.code(14)]);
    script.begin(Enter, 10, &[GRID.whole(Flags::TO)]);
    script.add(Block { span }).done();
    script.launch(12, &[GRID.whole(ALLOC)]);
    let copied_back = [GRID.whole(Flags::FROM)];
    match version {
        Faulty => script.add(Freed { span, stack }).exit(16, &copied_back),
        Fixed => script.exit(13, &copied_back).add(Freed { span, stack }),
    };
    script.end()
}

pub fn leak(version: Version) -> Script {
    let mut script = Script::new();
    script.enter(10, &[GRID.whole(Flags::TO)]);
    script.launch(12, &[GRID.whole(ALLOC)]);
    if version == Fixed {
        script.exit(14, &[GRID.whole(ALLOC)]);
    }
    script.end()
}

pub fn requires_mismatch(version: Version) -> Script {
    let second = match version {
        Faulty => Requirements::NONE,
        Fixed => Requirements::UNIFIED_SHARED_MEMORY,
    };
    let mut script = Script::on(16);
    for (line, flags) in [(1, Requirements::UNIFIED_SHARED_MEMORY), (2, second)] {
        let code = script.code(line);
        script.add(Requires {
            code,
            flags,
            implied: false,
        });
    }
    script.launch(10, &[GRID.whole(TOFROM)]);
    script.end()
}

pub fn bad_device(version: Version) -> Script {
    let mut script = Script::new();
    if version == Faulty {
        script.device = 5;
    }
    script.launch(10, &[GRID.whole(TOFROM)]);
    script.end()
}
