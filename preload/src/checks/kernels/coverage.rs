//! Tells the trace what a launch did without checks. Each launch has an account of its own.

use super::STATE;
use super::launch::Launch;
use super::state::State;
use crate::process::device_memory::MEMORY;
use crate::process::trace;
use omplens_core::device::marks;
use omplens_core::library::Call;
use omplens_core::trace::{Blindness, Obstacle, Unchecked, Unobserved};

/// The program's memory, read in a way that cannot fault.
/// What a running launch has recorded so far.
#[derive(Default)]
pub struct Account {
    obstacles: Vec<Obstacle>,
    unknown_calls: Vec<Option<&'static str>>,
}

/// For a launch whose device has no checks at all.
pub fn write_unchecked(cause: Obstacle) {
    trace::write(Unchecked {
        thread: trace::thread(),
        cause,
        function: None,
    });
}

impl State {
    /// Some of a launch's own code runs without checks, and may touch any block.
    pub fn note_unchecked(&mut self, launch: &Launch, cause: Obstacle, function: Option<&str>) {
        let account = self.accounts.entry(launch.number).or_default();
        if account.obstacles.contains(&cause) {
            return;
        }
        account.obstacles.push(cause);
        MEMORY.lock().blocks.note_unseen_run();
        trace::write(Unchecked {
            thread: launch.thread,
            cause,
            function: function.map(String::from),
        });
    }
}

pub fn note_unregistered(launch: &Launch, variable: &str) {
    trace::write(Unobserved {
        thread: launch.thread,
        device: launch.plan.device.into(),
        address: None,
        cause: Blindness::UnregisteredVariable,
        function: Some(variable.into()),
    });
}

/// An unknown function may read and write any block. It probably does so with those that its
/// arguments lead to, which are named.
pub fn note_unknown_call(launch: &Launch, function: Option<&'static str>, call: &Call) {
    let unobserved = |address| Unobserved {
        thread: launch.thread,
        device: launch.plan.device.into(),
        address,
        cause: Blindness::UnknownCall,
        function: function.map(String::from),
    };
    let pointers = call.possible_pointers();

    let mut state = STATE.lock();
    let blocks = &mut MEMORY.lock().blocks;
    let account = state.accounts.entry(launch.number).or_default();
    if !account.unknown_calls.contains(&function) {
        account.unknown_calls.push(function);
        // No search finds all that it can reach, so what any block was used for is unknown.
        blocks.note_unseen_run();
        trace::write(unobserved(None));
    }
    for pointer in pointers {
        let Some(block) = blocks.holding(pointer) else {
            continue;
        };
        if std::mem::replace(&mut block.lent_in, launch.number) == launch.number {
            continue;
        }
        block.usage.lent = true;
        // The function may have overwritten them.
        if std::mem::take(&mut block.has_stale_bytes) {
            block.all_marks().update(marks::made_fresh);
        }
        if let Some(link) = block.link {
            trace::write(unobserved(Some(link.mapping.span.begin)));
        }
    }
}
