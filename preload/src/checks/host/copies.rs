//! What the runtime's copies, and the end of a device block, do to the host's marks.

use super::judge::{self, Actor};
use super::pages::{self, Bytes, Copy, page_of};
use super::state::{Loss, STATE, State, is_on};
use super::{marks, report};
use crate::process::device_memory::{self, DeviceMemory, MEMORY};
use omplens_core::device::marks::{self as device, READ_AS_SENT, READ_AS_WRITTEN, SENT, WRITTEN};
use omplens_core::effect::Access;
use omplens_core::host::marks::{FETCHED, OF_VALUE, OUTDATED, UNFETCHED, pattern_at};
use omplens_core::shadow::PAGE;
use omplens_core::span::Span;
use omplens_core::trace::Operation;

/// A scalar that kernels read and change is a sum, and no input of which the host wants its original.
const LARGEST_SCALAR: u64 = 16;
/// `history` learns of the first read of so many bytes of each copy to the host.
const FOLLOWED_FOR_HISTORY: u64 = 16 * PAGE;

/// The runtime is about to copy, with a device block on either side or on both. The device's marks
/// do not know yet.
pub fn copy_begins(from: Span, to: Span) {
    if !is_on() {
        return;
    }
    let mut state = STATE.lock();
    state.meet_tasks_in_copy(from, to);
    match (
        device_memory::holds(from.begin),
        device_memory::holds(to.begin),
    ) {
        (false, true) => send(&mut state, from),
        (true, false) if marks::covers(to) => fetch(&mut state, from, to),
        _ => {}
    }
}

fn send(state: &mut State, host: Span) {
    let parts = state.pages.marked_parts(host);
    if parts.is_empty() {
        return;
    }
    if !state.work().mapped.iter().any(|it| it.overlaps(host)) {
        // For a firstprivate item or a routine, the runtime only reads on the program's behalf.
        let access = Access {
            operation: Operation::Read,
            span: host,
        };
        let actor = Actor::unnamed(state.work().site.map_or(0, u64::from));
        return judge::on_host(state, &actor, access, true);
    }
    let mut memory = MEMORY.lock();
    let mut first = None;
    for part in parts {
        let page = page_of(part.begin);
        state.pages.open(&mut memory, page);
        state.pages.settle(&mut memory, page);
        if first.is_none()
            && let Some(run) = marks::of(part).first_run(|word| word & OUTDATED)
        {
            let run = Span::sized(part.begin + run.start as u64, run.len() as u64);
            first = judge::newer_at(state, &memory, run.begin).map(|(_, newer)| (run, newer));
        }
        state.pages.clear(part, OUTDATED | UNFETCHED);
    }
    drop(memory);
    if let Some((run, newer)) = first {
        report::resent(state, run, newer);
    }
}

fn fetch(state: &mut State, copy: Span, host: Span) {
    let mut memory = MEMORY.lock();
    let Some(block) = memory
        .blocks
        .live_at(copy.begin)
        .filter(|it| it.span.covers(copy))
    else {
        return;
    };
    let is_own = block.link.is_some() && block.copy_of(host) == copy;
    let is_trusted = is_own && !memory.blocks.is_lent(block);
    if let Some(writer) = block
        .usage
        .writer
        .filter(|_| block.marks(copy).any_has(WRITTEN))
    {
        state.deliveries.insert(writer.site, memory.blocks.launches);
    }
    for part in pages::parts(host) {
        let from = Span::sized(copy.begin + (part.begin - host.begin), part.len());
        let is_followed = is_own && part.begin - host.begin < FOLLOWED_FOR_HISTORY;
        fetch_part(state, &mut memory, from, part, is_trusted, is_followed);
        if is_followed {
            marks::of(part).update(|word| word | FETCHED);
        }
    }
}

fn fetch_part(
    state: &mut State,
    memory: &mut DeviceMemory,
    from: Span,
    part: Span,
    is_trusted: bool,
    is_followed: bool,
) -> Option<()> {
    let page = page_of(part.begin);
    // The host cannot have changed what only a kernel's own directive has mapped.
    let may_have_changed = state.pages.has(page);
    let is_trusted = is_trusted && may_have_changed;
    let may_be_wrong = |word| device::unset(word) | if is_trusted { word & SENT } else { 0 };
    let is_suspect = |memory: &DeviceMemory| {
        memory
            .blocks
            .live_at(from.begin)
            .is_some_and(|it| it.marks(from).any(may_be_wrong))
    };
    if may_have_changed || is_followed || is_suspect(memory) {
        state.pages.open(memory, page);
        state.pages.settle(memory, page);
        state.pages.clear(part, OF_VALUE);
    }
    is_suspect(memory).then_some(())?;

    let block = memory.blocks.live_at(from.begin)?;
    let is_trusted = is_trusted && !memory.blocks.is_lent(block);
    let mut copy = Copy::read(block, from, part)?;
    let mut bytes = Bytes::of_host(page)?;
    let pattern = pattern_at(copy.address);
    let wrong = pages::add_marks(
        page,
        copy.beside(&bytes)
            .map(|it| it.after_fetch(pattern, is_trusted)),
    );
    if wrong != 0 {
        bytes.part(part).copy_from_slice(copy.bytes.part(part));
        state.pages.arm(memory, page, || Some(bytes));
    }
    Some(())
}

/// The block that begins at this address is about to be freed.
pub fn block_ends(begin: u64) {
    if !is_on() {
        return;
    }
    let mut state = STATE.lock();
    let Some(block) = device_memory::block_at(begin).filter(|it| it.span.begin == begin) else {
        return;
    };
    state.meet_tasks_at_end_of(block);
    end_mapping(&mut state, &mut MEMORY.lock(), begin);
}

/// What kernels have written and nothing has fetched is lost.
fn end_mapping(state: &mut State, memory: &mut DeviceMemory, begin: u64) -> Option<()> {
    let block = memory.blocks.live_at(begin)?;
    let mapped = block
        .link
        .map(|it| it.mapping.span)
        .filter(|it| marks::covers(*it))?;
    let mut has_lost_bytes = false;
    for part in pages::parts(mapped) {
        let page = page_of(part.begin);
        let is_written = memory
            .blocks
            .live_at(begin)?
            .marks_of_host(part)
            .any_has(WRITTEN);
        if !is_written && !state.pages.has(page) {
            continue;
        }
        state.pages.open(memory, page);
        if is_written {
            state.pages.settle(memory, page);
            has_lost_bytes |= marks::of(part).any_has(OUTDATED);
            state.pages.clear(part, UNFETCHED);
            // That gives up its snapshot.
            state.pages.arm(memory, page, || Bytes::of_host(page));
        }
    }

    let block = memory.blocks.holding(begin)?;
    if has_lost_bytes {
        let all = block.all_marks();
        let loss = Loss {
            device: block.device,
            writer: block.usage.writer,
            written_in: block.written_in,
            read_input: all.any_has(READ_AS_SENT) && mapped.len() > LARGEST_SCALAR,
            was_reread: all.any(|word| word & READ_AS_WRITTEN | device::written_and_read(word)),
        };
        state.losses.insert(mapped, loss);
    }
    Some(())
}
