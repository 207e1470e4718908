//! Redirects the imports of loaded objects, for the functions that only `--deep` and `--realign` hook.
//!
//! The library exports no `malloc`, so that the default mode leaves it alone.

use super::redirection::Redirection;
use super::{allocator, areas, host_plugin, tasks};
use crate::base::linker::{Newcomers, Object};
use crate::observe::registration;
use crate::process::{heap, settings, threads, trace};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// For the objects that were loaded since the last call.
pub fn redirect() {
    static NEWCOMERS: Newcomers = Newcomers::new();
    static SEEN_UNLOADS: AtomicU64 = AtomicU64::new(0);
    static IS_HEAP_HIDDEN: AtomicBool = AtomicBool::new(false);
    if !settings::get().deep {
        if settings::get().realign {
            NEWCOMERS.visit(host_plugin::redirect);
        }
        return;
    }
    let mut missed_releases = false;
    let mut has_hidden_it = false;
    let mut redirections = Vec::new();
    NEWCOMERS.visit(|object| {
        // The executable would reach its own allocator without an import, and we would see half
        // the calls.
        if object.is_executable() && allocator::is_defined_in(object) {
            has_hidden_it = !IS_HEAP_HIDDEN.swap(true, Relaxed);
        }
        threads::follow(object);
        if registration::is_host_checked() && !object.is_device_image() && !object.is_ours() {
            redirections.extend(Redirection::all(object, tasks::replacement));
        }
        let is_served = settings::get().sanitize && host_plugin::is_runtime(object);
        if !is_served && !IS_HEAP_HIDDEN.load(Relaxed) && allocates_for_the_program(object) {
            missed_releases |= allocator::redirect(object).releases;
            if settings::get().sanitize && !allocator::allocates_for_kernels(object) {
                redirections.extend(Redirection::all(object, areas::replacement));
            }
        }
        host_plugin::redirect(object);
        // A library may have come, called the allocator, and gone.
        missed_releases |= SEEN_UNLOADS.swap(object.unloads, Relaxed) != object.unloads;
    });
    for redirection in redirections {
        redirection.carry_out();
    }
    registration::construct_is_next();
    if missed_releases {
        heap::doubt_existing();
    }
    if has_hidden_it {
        trace::notice(
            "the heap is not followed: the executable has its own allocator, or is not PIE and \
             takes its address",
        );
    }
}

/// What an allocator or this library allocates for itself is not the program's.
fn allocates_for_the_program(object: &Object) -> bool {
    !object.is_ours() && (object.is_libc() || !allocator::is_defined_in(object))
}
