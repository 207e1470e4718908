//! Writes what the host did wrong to the trace, unless it repeats an earlier record.

use super::judge::Actor;
use super::pages;
use super::state::State;
use crate::base::linker;
use crate::base::lock::Map;
use crate::process::device_memory::MEMORY;
use crate::process::touches::{self, Toucher};
use crate::process::{debugger, trace};
use omplens_core::effect::Access;
use omplens_core::span::Span;
use omplens_core::trace::{
    Code, DeviceBlock, HostAccess, HostFault, Newer, Operation, Party, Race, Resent, Touched,
};

/// For one instruction or directive.
const MOST_VARIABLES: usize = 16;
const MOST_FRAMES: usize = 16;

pub struct Bad {
    pub fault: HostFault,
    pub access: Access,
    pub block: Option<DeviceBlock>,
    pub newer: Option<Newer>,
    pub may_be_ignored: bool,
    /// It tells one from another.
    pub variable: u64,
}

#[derive(Eq, Hash, PartialEq)]
enum Key {
    /// With the site of the kernel that wrote the bytes, whether a pristine copy is read, and
    /// whether the bytes may be ignored.
    Access(u64, HostFault, Option<(u32, bool)>, bool),
    Resent(Option<u32>, Option<(u32, bool)>),
    Race(Party, Party),
}

/// The variables that each has been reported for.
#[derive(Default)]
pub struct Reported(Map<Key, Vec<u64>>);

impl Reported {
    fn is_new(&mut self, key: Key, variable: u64) -> bool {
        let variables = self.0.entry(key).or_default();
        if variables.contains(&variable) || variables.len() > MOST_VARIABLES {
            return false;
        }
        variables.push(variable);
        if variables.len() > MOST_VARIABLES {
            trace::notice(format!(
                "the host's bad accesses at one place were recorded for only {MOST_VARIABLES} addresses"
            ));
        }
        variables.len() <= MOST_VARIABLES
    }
}

fn kind_of(newer: Newer) -> Option<(u32, bool)> {
    Some((newer.writer?.site, newer.is_pristine))
}

/// The program's frames, the innermost first.
pub fn stack(state: &State) -> Vec<Code> {
    let mut callers = linker::callers();
    callers.retain(|address| state.checked_modules.iter().any(|it| it.contains(*address)));
    let mut stack = trace::with(|recorder| recorder.stack(&callers)).unwrap_or_default();
    stack.truncate(MOST_FRAMES);
    stack
}

pub fn access(state: &mut State, actor: &Actor, mut bad: Bad) {
    let key = Key::Access(
        actor.place,
        bad.fault,
        bad.newer.and_then(kind_of),
        bad.may_be_ignored,
    );
    if state.reported.is_new(key, bad.variable) {
        if let Some(newer) = bad.newer.as_mut().filter(|it| !it.is_lost) {
            newer.has_host_changed =
                pages::has_unsent_changes(&MEMORY.lock(), bad.access.span.begin);
        }
        trace::write(HostAccess {
            fault: bad.fault,
            operation: bad.access.operation,
            span: bad.access.span,
            stack: stack(state),
            function: actor.function.map(String::from),
            is_guess: actor.is_guess || bad.may_be_ignored,
            block: bad.block,
            newer: bad.newer,
        });
        debugger::omplens_bad_access(bad.access.span.begin);
    }
}

pub fn resent(state: &mut State, span: Span, newer: Newer) {
    let key = Key::Resent(state.work().site, kind_of(newer));
    let variable = state
        .work()
        .mapped
        .iter()
        .find(|it| it.overlaps(span))
        .map_or(0, |it| it.begin);
    if state.reported.is_new(key, variable) {
        let thread = trace::thread();
        trace::write(Resent {
            thread,
            span,
            newer,
        });
    }
}

pub fn race(state: &mut State, race: Race) {
    let key = Key::Race(race.unfinished.clone(), race.other.clone());
    let variable = race
        .block
        .map_or(race.span.begin, |it| it.origin.unwrap_or(it.span.len()));
    if state.reported.is_new(key, variable) {
        let address = race.span.begin;
        trace::write(race);
        debugger::omplens_bad_access(address);
    }
}

/// For `history`.
pub fn touch(state: &State, actor: &Actor, operation: Operation, address: u64, variable: u64) {
    let toucher = Toucher {
        instruction: actor.place,
        site: None,
    };
    if !state.is_forked {
        touches::note(toucher, variable, || Touched {
            address,
            site: None,
            operation,
            stack: stack(state),
        });
    }
}
