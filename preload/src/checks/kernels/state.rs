//! What the threads of all kernels share.

use super::coverage::Account;
use super::image::OpenSite;
use super::launch::{self, Launch};
use super::report::Reported;
use super::unset::{Destination, Histories};
use crate::base::lock::{Lock, Map, new_map};
use omplens_core::span::Span;
use omplens_core::trace::Obstacle;
use omplens_rewriter::Passes;
use std::collections::BTreeSet;
use std::sync::Arc;

pub static STATE: Lock<State> = Lock::new(State {
    running: Vec::new(),
    opened: Vec::new(),
    first_writes: Vec::new(),
    reported: Reported::new(),
    passes: Passes::new(),
    granted: Vec::new(),
    origins: new_map(),
    histories: new_map(),
    destinations: Vec::new(),
    indirect_functions: BTreeSet::new(),
    accounts: new_map(),
    image_obstacle: Obstacle::NotEntered,
});

pub struct State {
    pub(super) running: Vec<Arc<Launch>>,
    /// The sites that have trapped since the latest launch began.
    pub(super) opened: Vec<OpenSite>,
    /// The blocks that the running kernels were the first to write to.
    pub(super) first_writes: Vec<u64>,
    pub(super) reported: Reported,
    pub(super) passes: Passes,
    /// What is entered as the kernels' own until a launch ends.
    pub(super) granted: Vec<Span>,
    /// Those of each function's operands, once they were asked for.
    pub(super) origins: Map<u64, Map<u64, u64>>,
    pub(super) histories: Histories,
    pub(super) destinations: Vec<Destination>,
    /// The host addresses of the functions that a GPU would translate for a call.
    pub(super) indirect_functions: BTreeSet<u64>,
    /// By the number of a running launch.
    pub(super) accounts: Map<u64, Account>,
    /// Why a kernel's checked copy may not start.
    pub(super) image_obstacle: Obstacle,
}

pub fn allow_calls_of(address: u64) {
    STATE.lock().indirect_functions.insert(address);
}

pub fn forked() {
    let mut state = STATE.lock();
    state.running.clear();
    state.accounts.clear();
    state.reported = Reported::new();
    launch::forked();
}
