//! Tells the trace, once for each, which instructions have touched which variables.

use super::trace;
use crate::base::lock::{Lock, Map, new_map};
use omplens_core::trace::Touched;

/// For one instruction.
const MOST_VARIABLES: usize = 16;

pub static TOLD: Lock<Map<Toucher, Vec<u64>>> = Lock::new(new_map());

#[derive(Eq, Hash, PartialEq)]
pub struct Toucher {
    pub instruction: u64,
    /// The launch's site, for a kernel's instruction.
    pub site: Option<u32>,
}

/// `variable` tells one from another.
pub fn note(toucher: Toucher, variable: u64, describe: impl FnOnce() -> Touched) {
    let mut told = TOLD.lock();
    let variables = told.entry(toucher).or_default();
    if variables.len() < MOST_VARIABLES && !variables.contains(&variable) {
        variables.push(variable);
        drop(told);
        trace::write(describe());
    }
}
