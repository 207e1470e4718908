//! Gives a thread its iterations of a worksharing loop.

use super::league::Pause;
use super::thread::Thread;
use omplens_core::races::Turn;
use omplens_core::teams::{DEFAULT_THREADS, Part};

/// libomp's numbers for the kinds of schedule.
mod kind {
    pub const STATIC_CHUNKED: u32 = 33;
    pub const STATIC: u32 = 34;
    pub const STATIC_SIMD: u32 = 45;
    pub const ORDERED: std::ops::Range<u32> = 65..72;
    pub const DISTRIBUTE_CHUNKED: u32 = 91;
    pub const DISTRIBUTE: u32 = 92;
    /// The other bits are modifiers, such as `nonmonotonic`.
    pub const MASK: u32 = 0xff;
}

/// As the compiler passes it. Its counter goes up by 1.
#[derive(Clone, Copy)]
pub struct Loop {
    /// The text of its directive, by its address.
    pub directive: u64,
    pub schedule: u32,
    pub lower: u64,
    pub trips: u64,
    pub chunk: u64,
}

pub struct Dispatch {
    r#loop: Loop,
    part: Part,
    /// For an `ordered` loop: the iterations of the region that come before the current one.
    before: Option<u64>,
    /// Those that come before the loop.
    before_loop: u64,
}

/// Some iterations, by the counter's values.
pub struct Run {
    pub lower: u64,
    pub upper: u64,
    pub has_last: bool,
}

impl Loop {
    fn kind(&self) -> u32 {
        self.schedule & kind::MASK
    }

    pub fn run(&self, first: u64, length: u64, has_last: bool) -> Run {
        let lower = self.lower.wrapping_add(first);
        Run {
            lower,
            upper: lower.wrapping_add(length).wrapping_sub(1),
            has_last,
        }
    }
}

impl Thread<'_> {
    pub fn begin_static(&self, r#loop: Loop) -> Part {
        let chunk = Some(r#loop.chunk);
        match r#loop.kind() {
            kind::DISTRIBUTE => self.teams_part(r#loop, None),
            kind::DISTRIBUTE_CHUNKED => self.teams_part(r#loop, chunk),
            kind::STATIC_CHUNKED | kind::STATIC_SIMD => self.threads_part(r#loop, chunk),
            _ => self.threads_part(r#loop, None),
        }
    }

    /// A thread that asks for its team's part ends two loops.
    pub fn end_loop(&self) {
        if self.serial_depth.get() > 0 {
            return;
        }
        self.bounds.set(None);
        self.change(|who| {
            if who.thread_turn.take().is_none() {
                who.team_turn = None;
            }
        });
    }

    fn teams_part(&self, r#loop: Loop, chunk: Option<u64>) -> Part {
        let team = &self.team;
        if team.number == 0 && self.number() == 0 {
            let mut dealer = team.league.dealer();
            team.share.set(
                dealer
                    .note_loop(r#loop.trips, chunk)
                    .unwrap_or(team.share.get()),
            );
            if self.region.is_some() {
                dealer.note_threads(team.league.thread_limit.unwrap_or(DEFAULT_THREADS));
            }
        }
        let part = team.share.get().of_loop(team.number, r#loop.trips, chunk);
        let run = r#loop.run(part.first, part.length, false);
        self.bounds.set(Some([run.lower, run.upper]));
        let turn = self.begin_turn(r#loop, part);
        self.change(|who| who.team_turn = Some(turn));
        part
    }

    fn threads_part(&self, r#loop: Loop, chunk: Option<u64>) -> Part {
        let Some(region) = self.shared_region() else {
            return Part::stretch(r#loop.trips, 0, r#loop.trips);
        };
        if self.is_own(r#loop) {
            region.fit_to_loop(r#loop.trips);
        }
        let part = Part::of_static(r#loop.trips, chunk, self.number(), region.size());
        let turn = self.begin_turn(r#loop, part);
        let is_combined = region.is_combined || self.bounds.get().is_some();
        self.change(|who| {
            who.thread_turn = Some(turn);
            if let Some(of_team) = who.team_turn.as_mut().filter(|_| is_combined) {
                of_team.iteration = turn.iteration;
            }
        });
        part
    }

    /// Whether one directive has made both this thread and the loop.
    fn is_own(&self, r#loop: Loop) -> bool {
        self.body()
            .directive
            .is_none_or(|it| it == r#loop.directive)
    }

    fn begin_turn(&self, r#loop: Loop, part: Part) -> Turn {
        self.is_in_own_loop.set(self.is_own(r#loop));
        Turn {
            r#loop: self.loops.replace(self.loops.get().wrapping_add(1)),
            iteration: part
                .only_iteration(r#loop.trips)
                .map(|it| r#loop.lower.wrapping_add(it)),
        }
    }

    /// Chunks go round, since the first thread would otherwise take them all.
    pub fn begin_dispatch(&self, r#loop: Loop) {
        let is_ordered = kind::ORDERED.contains(&r#loop.kind()) && self.shared_region().is_some();
        let chunk = match r#loop.kind() {
            _ if is_ordered => Some(1),
            kind::STATIC => None,
            _ => Some(r#loop.chunk),
        };
        let before_loop = self.ordered.get();
        if is_ordered {
            self.ordered.set(before_loop + r#loop.trips);
        }
        let part = self.threads_part(r#loop, chunk);
        self.dispatches.borrow_mut().push(Dispatch {
            r#loop,
            part,
            before: is_ordered.then_some(before_loop),
            before_loop,
        });
    }

    pub fn next_run(&self) -> Option<Run> {
        let mut dispatches = self.dispatches.borrow_mut();
        let dispatch = dispatches.last_mut()?;
        let trips = dispatch.r#loop.trips;
        let Some((first, length)) = dispatch.part.take_run(trips) else {
            dispatches.pop();
            drop(dispatches);
            self.end_loop();
            return None;
        };
        dispatch.before = dispatch.before.map(|_| dispatch.before_loop + first);
        Some(dispatch.r#loop.run(first, length, first + length == trips))
    }

    /// In an `ordered` loop, until all earlier iterations are done. Gives their number.
    pub fn await_turn(&self) -> Option<u64> {
        let before = self.dispatches.borrow().last()?.before?;
        while self.shared_region()?.ordered.get() < before {
            self.pause(Pause::Stalled);
        }
        Some(before)
    }

    pub fn end_iteration(&self) {
        if let (Some(before), Some(region)) = (self.await_turn(), self.shared_region()) {
            region.ordered.set(before + 1);
        }
    }
}
