//! What the runtime's own imports are redirected to. The host plugin takes device blocks from
//! `malloc` and moves data with `memcpy`, so these see all of it, whatever asked for it.

use super::{STATE, arena};
use crate::deep::heap;
use crate::guard::own;
use crate::linker::{Newcomers, Object};
use crate::{images, sys};
use omplens_core::span::Span;
use std::cell::Cell;
use std::ffi::c_void;

/// The host's copy, the device's and its marks must all fit in memory.
const COPIES: u64 = 3;

thread_local! {
    /// The device for which this thread is in the runtime, if it has an arena.
    static SERVED: Cell<Option<i32>> = const { Cell::new(None) };
}

/// Runs a forwarded call that may allocate on a device. With `None`, it only runs it.
pub fn serving<R>(device: Option<i32>, forward: impl FnOnce() -> R) -> R {
    if device.is_none() {
        return forward();
    }
    let outer = SERVED.replace(device);
    let result = forward();
    SERVED.set(outer);
    result
}

/// libomptarget itself, or the host plugin of an old version.
pub fn is_runtime(object: &Object) -> bool {
    let soname = object.tables().soname().unwrap_or_default();
    soname.starts_with(b"libomptarget.so") || soname.starts_with(b"libomptarget.rtl.x86_64")
}

pub fn follow() {
    static NEWCOMERS: Newcomers = Newcomers::new();
    NEWCOMERS.visit(|object| {
        if is_runtime(object) {
            redirect(object);
        }
    });
}

fn redirect(object: &Object) {
    for import in object.tables().imports() {
        let replacement = match import.name() {
            b"malloc" => malloc as *const (),
            b"realloc" => realloc as *const (),
            b"free" => heap::free as *const (),
            b"memcpy" | b"memmove" => memmove as *const (),
            b"memset" => memset as *const (),
            _ => continue,
        };
        object.rebind(&import, replacement as u64);
    }
}

fn allocate(device: i32, size: u64) -> Option<u64> {
    let mut state = STATE.lock();
    let unchecked_runs = state.unchecked_runs;
    let mut block = None;
    if size <= sys::physical_memory() / COPIES {
        block = state.blocks.allocate(device, size, unchecked_runs);
    }
    state.has_unmarked_block |= block.is_none();
    // Filling takes long, and no other thread knows of the block yet.
    drop(state);
    block.inspect(|span| arena::fill(*span)).map(|it| it.begin)
}

unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    if let Some(device) = SERVED.get()
        && size > 0
        && let Some(Some(block)) = own(|| allocate(device, size as u64))
    {
        return block as *mut c_void;
    }
    // SAFETY: the runtime's own call, passed on.
    unsafe { heap::malloc::<false>(size) }
}

/// No device block is ever resized, but the runtime's own buffers may have been taken for some.
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if !arena::holds(block as u64) {
        // SAFETY: the runtime's own call, passed on.
        return unsafe { heap::realloc::<false>(block, size) };
    }
    let known = own(|| super::block_at(block as u64)).flatten();
    let kept = known.map_or(size, |it| size.min(it.span.len() as usize));
    // SAFETY: the new block has room for `kept` bytes, and all of an arena can be read.
    unsafe {
        let moved = heap::malloc::<false>(size);
        if !moved.is_null() {
            moved.copy_from(block, kept);
            heap::free(block);
        }
        moved
    }
}

fn is_on_a_device(address: u64) -> bool {
    arena::holds(address) || images::holding(address).is_some()
}

fn copied(from: Span, to: Span) {
    let mut state = STATE.lock();
    if let Some(block) = state.blocks.holding(from.begin) {
        block.copied_out(from);
    }
    if let Some(block) = state.blocks.holding(to.begin) {
        block.copied_in(to);
    }
}

unsafe extern "C" fn memmove(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void {
    let span_at = |address| Span::sized(address, size as u64);
    if is_on_a_device(to as u64) || is_on_a_device(from as u64) {
        own(|| copied(span_at(from as u64), span_at(to as u64)));
    }
    // SAFETY: the runtime's own call, passed on.
    unsafe { libc::memmove(to, from, size) }
}

unsafe extern "C" fn memset(to: *mut c_void, byte: i32, size: usize) -> *mut c_void {
    if is_on_a_device(to as u64) {
        own(|| copied(Span::default(), Span::sized(to as u64, size as u64)));
    }
    // SAFETY: the runtime's own call, passed on.
    unsafe { libc::memset(to, byte, size) }
}
