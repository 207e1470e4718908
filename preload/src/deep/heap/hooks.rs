//! What the program's imports of the allocator are redirected to.

use super::blocks;
use crate::guard::own;
use crate::linker::Object;
use crate::tracker;
use omplens_core::span::Span;
use std::ffi::{c_int, c_void};

struct Hook {
    name: &'static str,
    real: u64,
    replacement: u64,
}

fn hooks() -> [Hook; 7] {
    macro_rules! hook {
        ($name:ident) => {
            Hook {
                name: stringify!($name),
                real: libc::$name as *const () as u64,
                replacement: $name as *const () as u64,
            }
        };
    }
    [
        hook!(free),
        hook!(realloc),
        hook!(malloc),
        hook!(calloc),
        hook!(memalign),
        hook!(aligned_alloc),
        hook!(posix_memalign),
    ]
}

pub fn real_malloc() -> u64 {
    libc::malloc as *const () as u64
}

/// Whether the process gets any of these functions from an object.
pub fn are_defined_in(object: &Object) -> bool {
    let span = object.span();
    hooks().iter().any(|hook| span.contains(hook.real))
}

pub struct Redirected {
    /// Until now, the object could end or resize a block unseen.
    pub releases: bool,
}

pub fn redirect(object: &Object) -> Redirected {
    let hooks = hooks();
    let mut releases = false;
    for import in object.tables().imports() {
        let name = import.name();
        if let Some(hook) = hooks.iter().find(|hook| hook.name.as_bytes() == name)
            && object.redirect(&import, hook.real, hook.replacement)
        {
            releases |= matches!(hook.name, "free" | "realloc");
        }
    }
    Redirected { releases }
}

fn added(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() && !tracker::is_inside_runtime() {
        blocks::add(Span::sized(block as u64, size as u64));
    }
    block
}

unsafe extern "C" fn free(block: *mut c_void) {
    if let Some(freed) = blocks::take(block as u64)
        && freed.is_told
    {
        own(|| freed.write_freed());
    }
    // SAFETY: the program's own call, passed on.
    unsafe { libc::free(block) }
}

unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    let old = blocks::take(block as u64);
    // SAFETY: the program's own call, passed on.
    let new = unsafe { libc::realloc(block, size) };
    if let Some(old) = old
        && old.is_told
    {
        if new == block || new.is_null() {
            own(|| old.write_lost());
        } else {
            own(|| old.write_freed());
        }
    }
    added(new, size)
}

unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added(unsafe { libc::malloc(size) }, size)
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    let block = unsafe { libc::calloc(count, size) };
    added(block, count.saturating_mul(size))
}

unsafe extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added(unsafe { libc::memalign(alignment, size) }, size)
}

unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added(unsafe { libc::aligned_alloc(alignment, size) }, size)
}

unsafe extern "C" fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    // SAFETY: the program's own call, passed on.
    let status = unsafe { libc::posix_memalign(out, alignment, size) };
    if status == 0 {
        // SAFETY: after a success, `out` holds the block.
        added(unsafe { *out }, size);
    }
    status
}
