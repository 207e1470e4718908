//! Makes a weak probe, `if (cudaMallocHost)`, fail where it would fail without us.
//!
//! The loader binds a weak reference to our export although no library has the real function, so
//! such references are set back to null.

use crate::base::linker::objects::{self, Object};
use crate::base::linker::{Import, Newcomers, search};
use crate::hooks::declare;

/// Runs before libc and the sanitizers are set up, so it calls nothing unless there is a probe.
pub fn clear_at_start() {
    let has_probe = objects::at_start().any(|tables| tables.imports().any(|it| is_probe(&it)));
    if has_probe {
        objects::for_each(&mut clear_in);
    }
}

/// For libraries that the program has opened since.
pub fn clear_in_newcomers() {
    static NEWCOMERS: Newcomers = Newcomers::new();
    NEWCOMERS.visit(clear_in);
}

fn clear_in(object: &Object) {
    for import in object.tables().imports() {
        if is_probe(&import) && !search::is_defined_elsewhere(import.name()) {
            object.rebind(&import, 0);
        }
    }
}

fn is_probe(import: &Import) -> bool {
    if !import.is_weak() || !objects::is_our_code(import.target()) {
        return false;
    }
    let name = import.name();
    let is_hook = |prefix: &&str| name.starts_with(prefix.as_bytes());
    declare::PREFIXES.iter().any(is_hook) && name != declare::STANDALONE
}
