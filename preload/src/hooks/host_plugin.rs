//! What the runtime's own imports are redirected to. The host plugin takes device blocks from
//! `malloc` and moves data with `memcpy`, so these see all of it, whatever asked for it.

use crate::base::guard::own;
use crate::base::linker::Object;
use crate::hooks::allocator;
use crate::observe;
use crate::process::device_memory::arena;
use crate::process::realign::{self, Allocator, pool};
use crate::process::{device_memory, settings};
use omplens_core::padding::HOST_BLOCK_ALIGNMENT;
use omplens_core::span::Span;
use std::ffi::c_void;

/// libomptarget itself, or the host plugin of an old version.
pub fn is_runtime(object: &Object) -> bool {
    let soname = object.tables().soname().unwrap_or_default();
    soname.starts_with(b"libomptarget.so") || soname.starts_with(b"libomptarget.rtl.x86_64")
}

/// Leaves any other object alone.
pub fn redirect(object: &Object) {
    let settings = settings::get();
    if !is_runtime(object) || !(settings.sanitize || settings.realign) {
        return;
    }
    for import in object.tables().imports() {
        let replacement = match import.name() {
            b"malloc" => malloc as *const (),
            b"free" => free as *const (),
            _ if !settings.sanitize => continue,
            b"realloc" => realloc as *const (),
            b"memcpy" | b"memmove" => memmove as *const (),
            b"memset" => memset as *const (),
            _ => continue,
        };
        object.rebind(&import, replacement as u64);
    }
}

extern "C" fn malloc(size: usize) -> *mut c_void {
    let size = size as u64;
    let place = realign::place_for(Allocator::HostPlugin, size).filter(|it| it.offset.is_some());
    let offset = place.and_then(|it| it.offset).unwrap_or(0);
    if let Some(device) = device_memory::served()
        && size > 0
        && let Some(Some(block)) = own(|| device_memory::allocate(device, size, offset))
    {
        return block as *mut c_void;
    }
    let block = match place {
        Some(place) => pool::allocate(place, size, HOST_BLOCK_ALIGNMENT, from_heap),
        None => from_heap(size),
    };
    block.unwrap_or(0) as *mut c_void
}

fn from_heap(size: u64) -> Option<u64> {
    // SAFETY: any size may be asked for.
    let block = unsafe {
        if !settings::is_deep() {
            libc::malloc(size as usize)
        } else if settings::get().sanitize {
            allocator::malloc::<false>(size as usize)
        } else {
            allocator::malloc::<true>(size as usize)
        }
    };
    (!block.is_null()).then_some(block as u64)
}

unsafe extern "C" fn free(mut block: *mut c_void) {
    if settings::is_realigning() {
        block = pool::release(block as u64).unwrap_or(0) as *mut c_void;
    }
    // SAFETY: the runtime's own call, passed on for the block that its address lies in.
    unsafe { allocator::free(block) }
}

/// No device block is ever resized, but the runtime's own buffers may have been taken for some.
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if !arena::holds(block as u64) {
        // SAFETY: the runtime's own call, passed on.
        return unsafe { allocator::realloc::<false>(block, size) };
    }
    let known = own(|| device_memory::block_at(block as u64)).flatten();
    let kept = known.map_or(size, |it| size.min(it.span.len() as usize));
    // SAFETY: the new block has room for `kept` bytes, and all of an arena can be read.
    unsafe {
        let moved = allocator::malloc::<false>(size);
        if !moved.is_null() {
            moved.copy_from(block, kept);
            allocator::free(block);
        }
        moved
    }
}

unsafe extern "C" fn memmove(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void {
    let span_at = |address| Span::sized(address, size as u64);
    if device_memory::holds(to as u64) || device_memory::holds(from as u64) {
        own(|| observe::memory::copy_begins(span_at(from as u64), span_at(to as u64)));
    }
    // SAFETY: the runtime's own call, passed on.
    unsafe { libc::memmove(to, from, size) }
}

unsafe extern "C" fn memset(to: *mut c_void, byte: i32, size: usize) -> *mut c_void {
    if device_memory::holds(to as u64) {
        own(|| observe::memory::copy_begins(Span::default(), Span::sized(to as u64, size as u64)));
    }
    // SAFETY: the runtime's own call, passed on.
    unsafe { libc::memset(to, byte, size) }
}
