//! A scenario for each rule about waste.

use super::Version::{self, Faulty, Fixed};
use super::script::{ALLOC, GRID, Script, THREAD, TOFROM};
use omplens_core::map::Flags;
use omplens_core::trace::Construct::{Launch, Update};
use omplens_core::trace::{HashedCopy, Hashes, Region, RegionKind};

fn copy_of_grid(hash: u64) -> Vec<HashedCopy> {
    let span = GRID.span();
    vec![HashedCopy { span, hash }]
}

pub fn duplicate_transfer(version: Version) -> Script {
    let hashes = match version {
        Faulty => [1, 1, 1],
        Fixed => [1, 2, 3],
    };
    let mut script = Script::new();
    script.enter(10, &[GRID.whole(ALLOC)]);
    for hash in hashes {
        script.begin(Update, 12, &[GRID.whole(Flags::TO)]);
        script.add(Hashes {
            thread: THREAD,
            to: copy_of_grid(hash),
            from: Vec::new(),
        });
        script.done();
        script.launch(13, &[GRID.whole(ALLOC)]);
    }
    script.exit(15, &[GRID.whole(ALLOC)]);
    script.end()
}

pub fn round_trip(version: Version) -> Script {
    let returned = match version {
        Faulty => 1,
        Fixed => 2,
    };
    let mut script = Script::new();
    script.begin(Launch, 10, &[GRID.whole(TOFROM)]);
    script.add(Hashes {
        thread: THREAD,
        to: copy_of_grid(1),
        from: copy_of_grid(returned),
    });
    script.done();
    script.end()
}

pub fn repeated_allocation(version: Version) -> Script {
    let mut script = Script::new();
    let grid = [GRID.whole(TOFROM)];
    if version == Fixed {
        script.enter(10, &grid);
    }
    for _ in 0..3 {
        script.launch(12, &grid);
    }
    if version == Fixed {
        script.exit(14, &grid);
    }
    script.end()
}

pub fn unused_allocation(version: Version) -> Script {
    let mut script = Script::new();
    script.enter(10, &[GRID.whole(ALLOC)]);
    if version == Fixed {
        script.launch(12, &[GRID.whole(ALLOC)]);
    }
    script.exit(14, &[GRID.whole(ALLOC)]);
    script.end()
}

pub fn unused_transfer(version: Version) -> Script {
    let first = match version {
        Faulty => Flags::TO,
        Fixed => ALLOC,
    };
    let mut script = Script::new();
    script.enter(10, &[GRID.whole(first)]);
    script.begin(Update, 11, &[GRID.whole(Flags::TO)]).done();
    script.launch(12, &[GRID.whole(ALLOC)]);
    script.exit(14, &[GRID.whole(ALLOC)]);
    script.end()
}

pub fn needless_copy(version: Version) -> Script {
    let mut script = Script::new();
    script.add(Region {
        id: 1,
        at: 0,
        kind: RegionKind::Managed,
        begin: GRID.address,
        size: GRID.span().len(),
        call: "cuMemAllocManaged".into(),
        stack: Vec::new(),
        variable: None,
        device: None,
    });
    match version {
        Faulty => script.launch(10, &[GRID.whole(TOFROM)]),
        Fixed => script.launch(10, &[]),
    };
    script.end()
}
