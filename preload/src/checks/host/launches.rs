//! What the host's marks need at each point of a construct.

use super::pages::{self, page_of};
use super::state::{STATE, is_on};
use super::{judge, marks};
use crate::base::memory;
use crate::checks::Construct;
use crate::process::device_memory::{DeviceMemory, MEMORY};
use crate::process::{runtime, trace};
use omplens_core::device::marks::{READ, READ_AS_WRITTEN, WRITTEN};
use omplens_core::host::marks::whole_bytes;
use omplens_core::host::tasks::Use;
use omplens_core::map::{Entry, Flags};
use omplens_core::model::Mapping;
use omplens_core::span::Span;
use omplens_core::trace::{Construct as Kind, Operation, Party};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

/// Of what a kernel reads or writes in one block, so many runs are compared with other work.
const MOST_RUNS: usize = 4096;

/// The device has an arena, and is about to be used.
pub fn device_used(device: i32) {
    if !is_on() {
        return;
    }
    let shares_memory = runtime::STATE.lock().requirements.shares_memory();
    let mut state = STATE.lock();
    state.shares_memory = shares_memory;
    if !state.watched_devices.contains(&device)
        && let Some(arena) = MEMORY.lock().arena_of(device)
    {
        state.watched_devices.push(device);
        // Its last bytes have no marks.
        marks::watch_device_memory(arena.first(arena.len() - 1));
    }
}

/// For a list, or a mapper's components, before the runtime acts on it.
pub fn list_announced(construct: &Construct, list: &[Entry]) {
    if !is_on() || !construct.is_checked {
        return;
    }
    device_used(construct.device);
    let mut state = STATE.lock();
    if construct.kind == Kind::Launch {
        // The comparison of the two sides must know which of them wrote last.
        state.pages.arm_all(&mut MEMORY.lock());
    }
    let work = state.work();
    work.site = Some(construct.site);
    let mapped = list
        .iter()
        .filter(|it| it.is_mapped() && !it.has(Flags::PRIVATE));
    work.mapped
        .extend(mapped.map(|it| it.extent(construct.runtime.behaviour.striding)));
}

/// For a mapping that outlives its construct.
pub fn mapped(mapping: &Mapping) {
    if is_on() && marks::covers(mapping.span) {
        let mut state = STATE.lock();
        let mut memory = MEMORY.lock();
        if let Some(block) = memory.blocks.of_mapping(mapping) {
            block.vigil = Some(Box::default());
        }
        marks::expect_dense(mapping.span);
        for page in pages::parts(mapping.span).map(|it| page_of(it.begin)) {
            if state.pages.has(page) {
                state.pages.open(&mut memory, page);
            }
            state.pages.add(page);
        }
    }
}

pub fn construct_ended() {
    if is_on() {
        let mut state = STATE.lock();
        let work = state.work();
        work.site = None;
        work.mapped.clear();
        if work.task.is_none() {
            state.threads.remove(&trace::thread());
        }
        judge::watch_stack(&state);
    }
}

/// A kernel, from just before its start until it has finished.
pub struct Launch {
    site: u32,
    /// How many had been started before it.
    launches_before: u64,
    is_alone: bool,
    /// Empty unless tasks are unfinished.
    blocks: Vec<Received>,
}

/// A block that a kernel receives.
struct Received {
    begin: u64,
    /// The index of the entry that leads there.
    argument: u32,
    marks_before: Vec<u64>,
}

impl Launch {
    /// A literal entry's `begin` is its value.
    pub fn start(site: u32, device: i32, entries: &[Entry]) -> Option<Self> {
        is_on().then_some(())?;
        let mut state = STATE.lock();
        let mut memory = MEMORY.lock();
        for ignored in state.ignored.drain(..) {
            marks::watch_device_memory(ignored);
        }
        state.pages.arm_all(&mut memory);
        state.running_kernels += 1;
        let mut launch = Self {
            site,
            launches_before: memory.blocks.launches,
            is_alone: state.running_kernels == 1,
            blocks: Vec::new(),
        };
        if !state.tasks.is_empty() && launch.is_alone {
            launch.blocks = set_marks_aside(&memory, device, entries);
        }
        Some(launch)
    }

    pub fn finish(self) {
        let mut state = STATE.lock();
        let mut memory = MEMORY.lock();
        state.running_kernels = state.running_kernels.saturating_sub(1);
        let was_alone = self.is_alone && memory.blocks.launches == self.launches_before + 1;
        let mut uses = Vec::new();
        for received in &self.blocks {
            if was_alone {
                uses.extend(self.use_of(&memory, received, Operation::Write));
                uses.extend(self.use_of(&memory, received, Operation::Read));
            }
            put_marks_back(&memory, received);
        }
        state.pages.arm_all(&mut memory);
        drop(memory);
        for used in uses {
            state.add_use(used);
        }
    }

    fn use_of(
        &self,
        memory: &DeviceMemory,
        received: &Received,
        operation: Operation,
    ) -> Option<Use> {
        let begin = received.begin;
        let block = memory.blocks.live_at(begin)?;
        let (bit, code) = match operation {
            Operation::Write => (
                WRITTEN,
                block
                    .usage
                    .writer
                    .filter(|it| it.site == self.site)
                    .map(|it| it.code),
            ),
            _ => (READ, block.reader),
        };
        let marks = block.all_marks();
        let runs = marks.runs(|word| word & bit).take(MOST_RUNS);
        let runs =
            Vec::from_iter(runs.map(|it| Span::sized(begin + it.start as u64, it.len() as u64)));
        (!runs.is_empty()).then(|| Use {
            runs,
            block: Some(block.describe()),
            party: Party {
                site: Some(self.site),
                argument: Some(received.argument),
                operation,
                stack: Vec::from_iter(code),
                function: None,
            },
        })
    }
}

/// Clears the marks of reads and writes, so that they show this kernel's alone.
fn set_marks_aside(memory: &DeviceMemory, device: i32, entries: &[Entry]) -> Vec<Received> {
    let blocks = &memory.blocks;
    let mut seen = BTreeSet::new();
    let mut saved = Vec::new();
    for (argument, entry) in (0..).zip(entries) {
        if let Some(block) = blocks
            .copy_of(device, entry.begin)
            .or(blocks.live_at(entry.begin))
            && seen.insert(block.span.begin)
            && memory::can_spare(block.span.len())
        {
            let marks = block.all_marks();
            let marks_before = marks.words().iter().map(|it| it.load(Relaxed)).collect();
            saved.push(Received {
                begin: block.span.begin,
                argument,
                marks_before,
            });
            marks.update(|word| word & !(READ | WRITTEN));
        }
    }
    saved
}

fn put_marks_back(memory: &DeviceMemory, received: &Received) {
    let Some(block) = memory.blocks.live_at(received.begin) else {
        return;
    };
    for (word, before) in block.all_marks().words().iter().zip(&received.marks_before) {
        let now = word.load(Relaxed);
        let kept = before & (READ | WRITTEN) & !whole_bytes(now & WRITTEN);
        let reread = whole_bytes(kept & WRITTEN) & whole_bytes(now & READ) & READ_AS_WRITTEN;
        word.store(now | kept | reread, Relaxed);
    }
}
