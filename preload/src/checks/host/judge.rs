//! Decides about an access to marked bytes.

use super::marks;
use super::pages::{self, page_of};
use super::report::{self, Bad};
use super::state::{STATE, State, is_on};
use crate::base::stacks;
use crate::process::device_memory::{DeviceMemory, MEMORY, arena};
use omplens_core::effect::{Access, Effect};
use omplens_core::host::marks::{
    ARMED, BUSY, FETCHED, IN_FLUX, OF_VALUE, OUTDATED, UNDONE, UNFETCHED, UNSET, WRONG,
};
use omplens_core::span::Span;
use omplens_core::trace::{HostFault, Newer, Operation};
use omplens_rewriter::{Image, Loaded};

/// Who makes an access.
pub struct Actor<'a> {
    /// It tells one from another.
    pub place: u64,
    /// A library's function, for the program.
    pub function: Option<&'a str>,
    /// That function may do anything with the address.
    pub is_guess: bool,
    instruction: Option<(&'a Image, u64)>,
}

/// What holds for the whole of a read, whichever pages it lies in.
#[derive(Clone, Copy)]
struct Reading {
    is_copy: bool,
    is_all_unset: bool,
}

impl<'a> Actor<'a> {
    pub fn instruction(place: u64, image: &'a Image, address: u64) -> Self {
        Self {
            instruction: Some((image, address)),
            ..Self::unnamed(place)
        }
    }

    pub fn library(place: u64, function: &'a str) -> Self {
        Self {
            function: Some(function),
            ..Self::unnamed(place)
        }
    }

    pub fn unnamed(place: u64) -> Self {
        Self {
            place,
            function: None,
            is_guess: false,
            instruction: None,
        }
    }

    pub fn guessing(&self) -> Self {
        Self {
            is_guess: true,
            ..*self
        }
    }

    /// A vector load may cover the gaps of a stride, whose lanes it then drops.
    fn may_drop_lanes(&self, access: Access) -> bool {
        self.instruction.is_some_and(|(image, address)| {
            image.size_loaded_at(address) > Some(size_of::<u64>())
                && access.operation == Operation::Read
                && !image.use_of(address, Loaded::Part).may_matter
        })
    }

    /// Compilers load more than they need, and move what has no value.
    fn depends_on(&self, fault: HostFault, reading: Reading) -> bool {
        let Reading {
            is_copy,
            is_all_unset,
        } = reading;
        let Some((image, address)) = self.instruction.filter(|_| !is_copy) else {
            // A struct's holes are written to files and sent in messages too.
            return fault != HostFault::Unset || (is_all_unset && !is_copy && !self.is_guess);
        };
        match (fault, is_all_unset) {
            (HostFault::Unset, true) => image.use_of(address, Loaded::Whole).is_used,
            (HostFault::Unset, false) => image.use_of(address, Loaded::Part).is_used,
            _ => true,
        }
    }
}

pub fn effects(actor: &Actor, effects: &[Effect]) {
    for effect in effects {
        let is_copy = matches!(effect, Effect::Copy { .. });
        for access in effect.accesses().filter(|it| !it.span.is_empty()) {
            if arena::holds(access.span.begin) {
                on_device(actor, access);
            } else {
                on_host(&mut STATE.lock(), actor, access, is_copy);
            }
        }
    }
}

fn on_device(actor: &Actor, access: Access) {
    let mut state = STATE.lock();
    let block = MEMORY
        .lock()
        .blocks
        .live_at(access.span.begin)
        .map(|it| it.describe());
    // It is one bug, however often it happens.
    state
        .ignored
        .push(marks::ignore_device_memory(access.span.begin));
    // A kernel can call the host's code, which another check reports.
    if block.is_some() && !state.shares_memory && state.running_kernels == 0 {
        let bad = Bad {
            fault: HostFault::DeviceMemory,
            access,
            block,
            newer: None,
            may_be_ignored: false,
            variable: block.map_or(0, |it| it.origin.unwrap_or(it.span.len())),
        };
        report::access(&mut state, actor, bad);
    }
}

pub fn on_host(state: &mut State, actor: &Actor, access: Access, is_copy: bool) {
    let Access { operation, span } = access;
    let busy = if operation.writes() { BUSY } else { IN_FLUX };
    if !actor.is_guess && marks::any_has(span, busy) {
        state.meet_tasks_on_host(actor, access, false);
    }
    let reading = Reading {
        is_copy,
        is_all_unset: operation.reads() && marks::all_have(span, UNSET),
    };
    for part in state.pages.marked_parts(span) {
        let page = page_of(part.begin);
        let marks = marks::of(part);
        let is_first = marks.any_has(ARMED | FETCHED);
        let mut memory = MEMORY.lock();
        if marks.any_has(ARMED) {
            state.pages.open(&mut memory, page);
        }
        let mut bad = None;
        if operation.reads() && marks.any_has(WRONG) && state.pages.confirm(&mut memory, page) {
            bad = wrong_read(state, &memory, actor, access, part, reading);
        }
        let variable = memory.mapping_at(part.begin).map(|it| it.span);
        drop(memory);

        if is_first && !actor.is_guess {
            let variable = variable.unwrap_or(page);
            marks::of(variable.intersection(page)).update(|word| word & !FETCHED);
            report::touch(state, actor, operation, part.begin, variable.begin);
        }
        if operation.writes() {
            marks.update(|word| word & !OF_VALUE);
        }
        if let Some(bad) = bad {
            report::access(state, actor, bad);
        }
    }
}

/// Takes the marks from the variable's bytes in this page, so that one bug traps once for each.
fn wrong_read(
    state: &mut State,
    memory: &DeviceMemory,
    actor: &Actor,
    access: Access,
    part: Span,
    reading: Reading,
) -> Option<Bad> {
    let marks = marks::of(part);
    let kinds = [
        (HostFault::Outdated, OUTDATED),
        (HostFault::Undone, UNDONE),
        (HostFault::Unset, UNSET),
    ];
    let (fault, bit, offset) = kinds
        .into_iter()
        .find_map(|(fault, bit)| Some((fault, bit, marks.position(|word| word & bit)?)))?;
    let address = part.begin + offset as u64;
    if !actor.depends_on(fault, reading) {
        // What has been moved is not followed, and the bytes' next reader may use them.
        return None;
    }
    let mut bad = Bad {
        fault,
        access: Access {
            span: Span::between(address, access.span.end),
            ..access
        },
        block: None,
        newer: None,
        variable: 0,
        may_be_ignored: !marks.all_have(UNFETCHED)
            && !marks.all_have(bit)
            && actor.may_drop_lanes(access),
    };
    let mut variable = memory.mapping_at(address).map(|it| it.span);
    if fault == HostFault::Outdated {
        let (span, newer) = newer_at(state, memory, address)?;
        variable = Some(span);
        bad.newer = Some(newer);
    }
    let page = page_of(address);
    bad.variable = variable.map_or(0, |it| it.begin);
    marks::of(
        variable
            .unwrap_or(access.span.hull(page))
            .intersection(page),
    )
    .update(|word| word & !bit);
    Some(bad)
}

/// For an outdated byte: its variable, and what happened to that.
pub fn newer_at(state: &State, memory: &DeviceMemory, address: u64) -> Option<(Span, Newer)> {
    if !marks::any_has(Span::sized(address, 1), UNFETCHED) {
        let loss = state.losses.get(address)?;
        return Some((loss.span, state.newer_of(&loss.value)));
    }
    let block = memory.newest_copy_of(address)?;
    let newer = Newer {
        device: block.device,
        writer: block.usage.writer,
        is_lost: false,
        has_host_changed: false,
        is_pristine: false,
    };
    Some((block.link?.mapping.span, newer))
}

/// A function that is not known gets an address. It may read the variable from there on, or write it.
pub fn lent(actor: &Actor, pointer: Span) {
    if arena::holds(pointer.begin) || !marks::any_has(pointer, ARMED | WRONG | UNFETCHED) {
        return;
    }
    let mut state = STATE.lock();
    let mapped = MEMORY.lock().mapping_at(pointer.begin).map(|it| it.span);
    let variable = mapped.or(state.losses.get(pointer.begin).map(|it| it.span));
    let span = Span::between(pointer.begin, variable.unwrap_or(pointer).end);
    on_host(
        &mut state,
        &actor.guessing(),
        Access {
            operation: Operation::Read,
            span,
        },
        false,
    );
    let mut memory = MEMORY.lock();
    for part in state.pages.marked_parts(span) {
        state.pages.settle(&mut memory, page_of(part.begin));
        state.pages.clear(part, OF_VALUE);
    }
    for begin in memory.copies_of(span) {
        if let Some(block) = memory.blocks.holding(begin) {
            pages::give_up_on(block, span);
        }
    }
}

/// Takes no lock, and looks only at the start of a large range.
pub fn may_have_marks(span: Span) -> bool {
    const SEARCHED: u64 = 64 << 10;
    is_on() && marks::any_has(span.first(SEARCHED), u64::MAX)
}

/// The host has freed this memory, or it has left scope.
pub fn released(span: Span) {
    if is_on() {
        release(&mut STATE.lock(), &Actor::unnamed(0), span);
    }
}

fn release(state: &mut State, actor: &Actor, span: Span) {
    if !state.tasks.is_empty() && marks::any_has(span, BUSY) {
        state.meet_tasks_on_host(
            actor,
            Access {
                operation: Operation::Write,
                span,
            },
            true,
        );
        state.tasks.forget(span);
    }
    let mut memory = MEMORY.lock();
    for part in state.pages.marked_parts(span) {
        let page = page_of(part.begin);
        if part == page {
            state.pages.drop_page(page);
        } else if marks::of(part).any_has(u64::MAX) {
            state.pages.open(&mut memory, page);
            state.pages.clear(part, u64::MAX);
        }
    }
    // What is still mapped there can no longer be newer than anything.
    for begin in memory.copies_of(span) {
        if let Some(block) = memory.blocks.holding(begin) {
            pages::supersede(block, span);
            block.vigil = None;
        }
    }
    state.losses.remove_overlapping(span);
}

/// A function is about to return, and the stack below `stack_pointer` has marks.
pub fn frame_ends(place: u64, stack_pointer: u64) {
    let stack = stacks::whole_stack();
    if stack.contains(stack_pointer) {
        let mut state = STATE.lock();
        release(
            &mut state,
            &Actor::unnamed(place),
            Span::between(stack.begin, stack_pointer),
        );
        watch_stack(&state);
    }
}

/// Has this thread trap when the lowest of its frames that has marks ends.
pub fn watch_stack(state: &State) {
    let lowest = state.pages.first_marked(stacks::whole_stack());
    omplens_rewriter::watch_stack_from(lowest.unwrap_or(u64::MAX));
}
