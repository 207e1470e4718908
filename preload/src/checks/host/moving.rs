//! Gives a function its checked copy, at its first call.
//!
//! That call can come from anywhere: a signal handler, a thread with a tiny stack, or our own work.
//! So this runs outside the guard, with signals blocked, on a stack and a heap of its own, and calls
//! nothing that the program could be in the middle of.

use super::marks;
use crate::base::{arch, memory, own_heap, sys};
use omplens_core::span::Span;
use omplens_core::trace::HostObstacle;
use omplens_rewriter::{HostChecks, Image, Module};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

const STACK_SIZE: usize = 1 << 20;
/// So many of a function's first bytes are our jump to its stub.
const PATCHED: u64 = 5;

static STACK: AtomicU64 = AtomicU64::new(0);
/// The process that is moving a function, or 0. A forked child takes its parent's turn over.
static TURN: AtomicU32 = AtomicU32::new(0);

pub fn set_up() -> bool {
    let stack = memory::map_zeros(STACK_SIZE);
    stack
        .inspect(|it| STACK.store(it.as_ptr() as u64, Relaxed))
        .is_some()
}

/// Whether this part of a module's code is in memory as it is in the file.
pub fn is_as_in_file(image: &Image, span: Span) -> bool {
    assert!(image.code_span().covers(span));
    // SAFETY: the range is code of a module that is loaded, or that a thread is running.
    let loaded =
        unsafe { std::slice::from_raw_parts(span.begin as *const u8, span.len() as usize) };
    image.code[(span.begin - image.code_address) as usize..].starts_with(loaded)
}

/// Settles where the code at an address runs. Gives what is left unchecked by that.
pub fn move_at(module: &Module, address: u64) -> Option<HostObstacle> {
    in_turn(|| settle(module, address, false))
}

/// The same for a function in which a call has yet to return.
pub fn move_running(module: &Module, address: u64) -> Option<HostObstacle> {
    let entry = module.image.function_at(address)?.span.begin;
    in_turn(|| settle(module, entry, true))
}

fn in_turn(work: impl FnOnce() -> Option<HostObstacle>) -> Option<HostObstacle> {
    let _errno = sys::keep_errno();
    let _blocked = sys::block_signals();
    let process = std::process::id();
    while TURN.swap(process, Acquire) == process {
        std::thread::yield_now();
    }
    let mut work = Some(work);
    let mut outcome = None;
    let mut run = || outcome = work.take().and_then(own_heap::using);
    // SAFETY: the stack is ours while we have the turn, and `settle` lets no panic out.
    unsafe { arch::on_stack(STACK.load(Relaxed) + STACK_SIZE as u64, &mut run) };
    TURN.store(0, Release);
    outcome
}

fn settle(module: &Module, address: u64, is_running: bool) -> Option<HostObstacle> {
    let code = module.image.code_span();
    let apply = |patches: &[_]| crate::process::code_memory::patch(code, patches);
    let mut unit = Vec::new();
    let moved = catch_unwind(AssertUnwindSafe(|| {
        unit = module.unit_at(address);
        if unit.is_empty() {
            return Ok(false);
        }
        let body = |span: Span| Span::between(span.end.min(span.begin + PATCHED), span.end);
        if !unit
            .iter()
            .all(|it| is_as_in_file(&module.image, body(it.span)))
        {
            return Err(HostObstacle::Changed);
        }
        let mut checks = HostChecks::new(marks::set_up().ok_or(HostObstacle::Module)?);
        let moved = module.move_unit(&unit, is_running, &mut checks, apply);
        moved.map_err(|_| HostObstacle::Function)?;
        Ok(checks.has_skipped_masks)
    }));
    let obstacle = match moved.unwrap_or(Err(HostObstacle::Function)) {
        Ok(has_skipped_masks) => has_skipped_masks.then_some(HostObstacle::Masks),
        Err(obstacle) => {
            for function in unit {
                apply(&[module.unpatch(function)]);
                module.leave(function.span.begin);
            }
            Some(obstacle)
        }
    };
    module.leave(address);
    obstacle
}
