//! The `dlsym` hook: through which static cudart and libomptarget reach the CUDA driver.

use super::weak_symbols;
use crate::base::guard::own;
use crate::base::linker;
use crate::base::linker::{LINKER, objects, search};
use crate::base::user_pointer::Text;
use crate::hooks::{cuda, declare, imports};
use crate::observe::registration;
use crate::process::heap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Dlsym = extern "C" fn(*mut c_void, Text) -> u64;

/// glibc resolves `RTLD_NEXT` and `RTLD_DEFAULT` from the return address, so this must jump, not
/// call.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn dlsym() {
    jump_by_router!(route)
}

/// Sanitizers and allocators come here before anything is set up. They give no library's handle
/// and ask for none of our names, and then this takes no lock and calls no library.
extern "C" fn route(handle: *mut c_void, name: Text) -> Dlsym {
    if name.is(b"malloc") || name.is(b"realloc") || name.is(b"free") {
        heap::function_looked_up();
    }
    if handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT {
        // This is how a program enters a library that it has just opened.
        own(weak_symbols::clear_in_newcomers);
        if registration::is_host_checked() {
            own(registration::library_opened);
            own(imports::redirect);
        }
        own(crate::process::runtime::note_libraries_that_bypass_us);
    }
    let Some(name) = hooked_name(&name) else {
        return real();
    };
    if !is_defined_elsewhere(name) {
        failing_lookup
    } else if handle == libc::RTLD_NEXT {
        real()
    } else {
        wrapping_lookup
    }
}

fn hooked_name(name: &Text) -> Option<&[u8]> {
    let is_prefix = |prefix: &&str| name.starts_with(prefix.as_bytes());
    if !declare::PREFIXES.iter().any(is_prefix) {
        return None;
    }
    let name = name.bytes()?;
    (name != declare::STANDALONE && our_export(name).is_some()).then_some(name)
}

fn is_defined_elsewhere(name: &[u8]) -> bool {
    let guarded = own(|| {
        let _walking = LINKER.lock();
        search::is_defined_elsewhere(name)
    });
    guarded.unwrap_or_else(|| search::is_defined_elsewhere(name))
}

fn our_export(name: &[u8]) -> Option<u64> {
    objects::our_tables()?.symbol(name)
}

fn real() -> Dlsym {
    extern "C" fn nothing(_: *mut c_void, _: Text) -> u64 {
        0
    }

    static REAL: AtomicU64 = AtomicU64::new(0);
    if REAL.load(Relaxed) == 0 {
        let found = objects::next_libc_function(b"dlsym");
        REAL.store(found.unwrap_or(nothing as *const () as u64), Relaxed);
    }
    // SAFETY: either function has this prototype.
    unsafe { linker::function(REAL.load(Relaxed)) }
}

/// A probe for a function that only we define must fail as it would without us.
extern "C" fn failing_lookup(_: *mut c_void, name: Text) -> u64 {
    // Not a tail call: the search must start after this library.
    std::hint::black_box(real()(libc::RTLD_NEXT, name))
}

extern "C" fn wrapping_lookup(handle: *mut c_void, name: Text) -> u64 {
    let found = real()(handle, name);
    let name = name.bytes().unwrap_or_default();
    if our_export(name) == Some(found) {
        return found;
    }
    let wrapper = own(|| cuda::wrapper_for_symbol(name, found));
    wrapper.flatten().unwrap_or(found)
}
