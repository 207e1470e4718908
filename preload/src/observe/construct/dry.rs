//! Calls a construct's mappers in a dry run, where the runtime does not.
//!
//! A mapper only passes its handle back to two of the runtime's functions, and their hooks know
//! ours.

use super::with_current;
use crate::base::guard::own;
use std::cell::Cell;

/// Enough for the runtime's own list of components. Zeros are an empty one in every version, in
/// case a mapper reaches the runtime without our hooks.
const HANDLE_WORDS: usize = 64;

#[derive(Clone, Copy)]
struct Running {
    handle: u64,
    components: i64,
}

thread_local! {
    static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
}

/// The program's mappers run outside `own`, as they do when the runtime calls them.
pub fn call_mappers() {
    let due = own(|| with_current(|construct| construct.mappers_left_to_us()));
    for (turn, item) in due.flatten().unwrap_or_default() {
        let mut room = [0u64; HANDLE_WORDS];
        let handle = &raw mut room as u64;
        let outer = RUNNING.replace(Some(Running {
            handle,
            components: 0,
        }));
        item.call(turn.function, handle);
        RUNNING.set(outer);
        own(|| with_current(|construct| construct.mapper_returned(turn)));
    }
}

/// How many components the handle has, if it is ours.
pub fn components(handle: u64) -> Option<i64> {
    let running = RUNNING.get()?;
    (running.handle == handle).then_some(running.components)
}

/// False if the handle is the runtime's.
pub fn count_component(handle: u64) -> bool {
    let Some(components) = components(handle) else {
        return false;
    };
    RUNNING.set(Some(Running {
        handle,
        components: components + 1,
    }));
    true
}
