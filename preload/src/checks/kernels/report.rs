//! Writes a bad access to the trace, unless it repeats an earlier one.

use super::judge::Judge;
use super::ownership::HostMemory;
use super::{STATE, descriptor, provenance};
use crate::base::linker;
use crate::base::lock::{Map, new_map};
use crate::process::{debugger, heap, images, trace};
use omplens_core::effect::Access;
use omplens_core::trace::{self as records, Code, DeviceBlock, Fault, KernelVariable, UnsetSource};

/// For one instruction in one kernel.
const MOST_TARGETS: usize = 16;
const MOST_FRAMES: usize = 12;
/// Further from its block than this, an access may belong to another.
const NEAR: u64 = 4096;

pub struct Bad {
    pub fault: Fault,
    pub access: Access,
    pub block: Option<DeviceBlock>,
    pub host: Option<HostMemory>,
    pub may_be_ignored: bool,
    pub is_arithmetic: bool,
    pub source: Option<UnsetSource>,
    pub variable: Option<KernelVariable>,
}

#[derive(Eq, Hash, PartialEq)]
struct Key {
    launch_site: u32,
    code: Code,
    fault: Fault,
}

/// A variable that an instruction of a kernel came near.
#[derive(Eq, Hash, PartialEq)]
struct Meeting {
    launch_site: u32,
    code: Code,
    target: u64,
}

pub struct Reported {
    /// The variables that each instruction has been reported for.
    targets: Map<Key, Vec<u64>>,
    /// Those that only lie in the way of a long overrun of another.
    bystanders: Map<Meeting, ()>,
}

enum Novelty {
    New,
    Repeat,
    OneTooMany,
}

impl Reported {
    pub const fn new() -> Self {
        Self {
            targets: new_map(),
            bystanders: new_map(),
        }
    }

    fn add(&mut self, key: Key, bad: &Bad) -> Novelty {
        let target = bad.target();
        let meeting = Meeting {
            launch_site: key.launch_site,
            code: key.code,
            target,
        };
        let targets = self.targets.entry(key).or_default();
        if targets.contains(&target) || self.bystanders.contains_key(&meeting) {
            return Novelty::Repeat;
        }
        if bad.is_far() && !targets.is_empty() {
            self.bystanders.insert(meeting, ());
            return Novelty::Repeat;
        }
        if targets.len() > MOST_TARGETS {
            return Novelty::Repeat;
        }
        targets.push(target);
        if targets.len() > MOST_TARGETS {
            Novelty::OneTooMany
        } else {
            Novelty::New
        }
    }
}

impl Bad {
    pub fn new(fault: Fault, access: Access, block: Option<DeviceBlock>) -> Self {
        Self {
            fault,
            access,
            block,
            host: None,
            may_be_ignored: false,
            is_arithmetic: false,
            source: None,
            variable: None,
        }
    }

    /// What tells one variable from another, from launch to launch.
    fn target(&self) -> u64 {
        match (self.block, self.host) {
            (Some(block), _) => block.origin.unwrap_or(block.span.len()),
            (_, Some(HostMemory::HeapBlock(block) | HostMemory::Allocation(block))) => block.begin,
            _ => 0,
        }
    }

    fn is_far(&self) -> bool {
        let address = self.access.span.begin;
        self.block.is_some_and(|block| {
            address + NEAR < block.span.begin || address > block.span.end + NEAR
        })
    }
}

pub fn write(judge: &Judge, bad: Bad) {
    let code = judge.image.code(judge.site);
    let launch = &judge.launch;
    let key = Key {
        launch_site: launch.plan.site,
        code,
        fault: bad.fault,
    };
    // Its site traps only for an alignment that it has not had before.
    let is_odd = bad.fault == Fault::Misaligned;
    let novelty = if is_odd {
        Novelty::New
    } else {
        STATE.lock().reported.add(key, &bad)
    };
    match novelty {
        Novelty::New => {}
        Novelty::Repeat => return,
        Novelty::OneTooMany => {
            return trace::notice(format!(
                "an instruction's bad accesses were recorded for only {MOST_TARGETS} blocks"
            ));
        }
    }

    let address = bad.access.span.begin;
    let origin = bad.block.and_then(|block| block.origin);
    let mut record = records::Access {
        thread: launch.thread,
        fault: bad.fault,
        operation: bad.access.operation,
        span: bad.access.span,
        may_be_ignored: bad.may_be_ignored,
        stack: stack(code),
        function: judge.function.map(str::to_owned),
        block: bad.block,
        heap_block: origin.and_then(heap::block_at),
        is_freed: matches!(bad.host, Some(HostMemory::FreedBlock(_))),
        is_arithmetic: bad.is_arithmetic,
        source: bad.source.map(Box::new),
        variable: bad.variable.map(Box::new),
        pointer: None,
        array: origin.and_then(|origin| descriptor::bounds_at(launch, origin)),
    };
    if let Some(memory) = bad.host {
        record.pointer = provenance::of_host_memory(launch, memory, address);
        if let HostMemory::HeapBlock(block) | HostMemory::FreedBlock(block) = memory {
            record.heap_block = Some(block);
        }
    } else if let Some(block) = bad.block.filter(|it| !is_odd || it.origin.is_none()) {
        record.pointer = provenance::of_block(launch, &block);
    }
    trace::write(record);
    // Most odd addresses are the compiler's own choice.
    if !is_odd {
        debugger::omplens_bad_access(address);
    }
}

fn stack(innermost: Code) -> Vec<Code> {
    let in_image = |address| Some(images::holding(address)?.code(address));
    let mut frames: Vec<Code> = linker::callers().into_iter().filter_map(in_image).collect();
    if frames.first() != Some(&innermost) {
        frames.insert(0, innermost);
    }
    frames.truncate(MOST_FRAMES);
    frames
}
