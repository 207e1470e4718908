//! What the program's imports of the allocator are redirected to.

use crate::base::guard::own;
use crate::base::linker::Object;
use crate::base::sys;
use crate::observe;
use crate::process::device_memory::arena;
use omplens_core::span::Span;
use std::ffi::{c_int, c_void};

mod real {
    pub use libc::{aligned_alloc, calloc, free, malloc, memalign, posix_memalign, realloc};

    unsafe extern "C" {
        pub fn valloc(size: usize) -> *mut std::ffi::c_void;
        pub fn pvalloc(size: usize) -> *mut std::ffi::c_void;
    }
}

struct Hook {
    name: &'static str,
    real: u64,
    replacement: u64,
}

/// `RECORDS` says whether the blocks are the host program's.
fn hooks<const RECORDS: bool>() -> [Hook; 9] {
    macro_rules! hook {
        ($name:ident $(, $records:ident)?) => {
            Hook {
                name: stringify!($name),
                real: real::$name as *const () as u64,
                replacement: $name$(::<$records>)? as *const () as u64,
            }
        };
    }
    [
        hook!(free),
        hook!(realloc, RECORDS),
        hook!(malloc, RECORDS),
        hook!(calloc, RECORDS),
        hook!(valloc, RECORDS),
        hook!(pvalloc, RECORDS),
        hook!(memalign, RECORDS),
        hook!(aligned_alloc, RECORDS),
        hook!(posix_memalign, RECORDS),
    ]
}

/// Whether the process gets any of these functions from an object.
pub fn is_defined_in(object: &Object) -> bool {
    let span = object.span();
    hooks::<true>().iter().any(|hook| span.contains(hook.real))
}

pub struct Redirected {
    /// Until now, the object could end or resize a block unseen.
    pub releases: bool,
}

/// Kernels use what the OpenMP runtime allocates, whoever made it do so.
pub fn allocates_for_kernels(object: &Object) -> bool {
    let soname = object.tables().soname().unwrap_or_default();
    object.is_device_image() || soname.starts_with(b"libomp.so")
}

pub fn redirect(object: &Object) -> Redirected {
    let hooks = if allocates_for_kernels(object) {
        hooks::<false>()
    } else {
        hooks::<true>()
    };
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

fn added<const RECORDS: bool>(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() {
        observe::memory::heap_block_allocated(Span::sized(block as u64, size as u64), RECORDS);
    }
    block
}

/// # Safety
/// As for the function of the C library.
pub unsafe extern "C" fn free(block: *mut c_void) {
    if arena::holds(block as u64) {
        own(|| observe::memory::device_block_freed(block as u64));
        return;
    }
    if let Some(freed) = observe::memory::heap_block_taken(block as u64)
        && freed.is_told
    {
        own(|| freed.write_freed());
    }
    // SAFETY: the program's own call, passed on.
    unsafe { libc::free(block) }
}

/// # Safety
/// As for the function of the C library.
pub unsafe extern "C" fn realloc<const RECORDS: bool>(
    block: *mut c_void,
    size: usize,
) -> *mut c_void {
    let old = observe::memory::heap_block_taken(block as u64);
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
    // After a failure the old block lives on.
    let kept = old.filter(|_| new.is_null() && size > 0);
    kept.inspect(|old| observe::memory::heap_block_allocated(old.span, RECORDS));
    added::<RECORDS>(new, size)
}

/// # Safety
/// As for the function of the C library.
pub unsafe extern "C" fn malloc<const RECORDS: bool>(size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added::<RECORDS>(unsafe { libc::malloc(size) }, size)
}

unsafe extern "C" fn calloc<const RECORDS: bool>(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    let block = unsafe { libc::calloc(count, size) };
    added::<RECORDS>(block, count.saturating_mul(size))
}

unsafe extern "C" fn valloc<const RECORDS: bool>(size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added::<RECORDS>(unsafe { real::valloc(size) }, size)
}

unsafe extern "C" fn pvalloc<const RECORDS: bool>(size: usize) -> *mut c_void {
    let pages = size.checked_next_multiple_of(sys::page_size() as usize);
    // SAFETY: the program's own call, passed on.
    added::<RECORDS>(unsafe { real::pvalloc(size) }, pages.unwrap_or(size))
}

unsafe extern "C" fn memalign<const RECORDS: bool>(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added::<RECORDS>(unsafe { libc::memalign(alignment, size) }, size)
}

unsafe extern "C" fn aligned_alloc<const RECORDS: bool>(
    alignment: usize,
    size: usize,
) -> *mut c_void {
    // SAFETY: the program's own call, passed on.
    added::<RECORDS>(unsafe { libc::aligned_alloc(alignment, size) }, size)
}

unsafe extern "C" fn posix_memalign<const RECORDS: bool>(
    out: *mut *mut c_void,
    alignment: usize,
    size: usize,
) -> c_int {
    // SAFETY: the program's own call, passed on.
    let status = unsafe { libc::posix_memalign(out, alignment, size) };
    if status == 0 {
        // SAFETY: after a success, `out` holds the block.
        added::<RECORDS>(unsafe { *out }, size);
    }
    status
}
