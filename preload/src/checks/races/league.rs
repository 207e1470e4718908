//! Runs the teams of a `teams` region.

use super::launch::Launch;
use super::thread::{self, Thread};
use super::watch::Watch;
use crate::base::fibres::{Fibre, Stacks};
use crate::base::guard::own;
use crate::process::runtime::libomp;
use omplens_core::teams::{Counts, DEFAULT_TEAMS, Dealer, Share};
use omplens_rewriter::AccessLog;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// While its teams wait for others, a worker starts so many without delay.
const TEAMS_AT_ONCE: usize = 256;
/// Beyond that it starts one in so many rounds, since they may only seem to wait.
const ROUNDS_FOR_A_TEAM: usize = 64;

/// Why a team or a thread lets others run.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    AtBarrier,
    /// It waits for a lock or a value.
    Stalled,
}

/// The code that each team or thread runs.
pub struct Body {
    function: u64,
    /// An outlined function's first two are set for each call.
    arguments: Vec<u64>,
    /// The text of an outlined function's directive, by its address.
    pub directive: Option<u64>,
}

impl Body {
    const THREAD_ARGUMENTS: usize = 2;

    pub fn of_kernel(function: u64, arguments: Vec<u64>) -> Self {
        Self {
            function,
            arguments,
            directive: None,
        }
    }

    /// `arguments` has two in front that are not looked at.
    pub fn outlined(function: u64, arguments: Vec<u64>, directive: u64) -> Self {
        Self {
            directive: Some(directive),
            ..Self::of_kernel(function, arguments)
        }
    }

    pub fn shared(&self) -> &[u64] {
        &self.arguments[Self::THREAD_ARGUMENTS..]
    }

    pub fn call(&self, mut libomp_id: i32, mut number: u32) {
        let own = [
            (&raw mut libomp_id).addr() as u64,
            (&raw mut number).addr() as u64,
        ];
        let first = self.directive.map(|_| own);
        thread::call(self.function, &self.arguments, first);
    }
}

/// One of the process's own threads, at work on a launch.
pub struct Worker {
    pub libomp_id: i32,
    pub stacks: Rc<Stacks>,
    pub log: AccessLog,
    /// Only the launching thread has one, and only while races are looked for.
    pub watch: RefCell<Option<Watch>>,
}

impl Worker {
    pub fn new(watch: Option<Watch>) -> Rc<Self> {
        Rc::new(Self {
            libomp_id: libomp::thread_id(),
            stacks: Rc::default(),
            log: AccessLog::new(thread::log_is_full),
            watch: RefCell::new(watch),
        })
    }

    pub fn is_checking(&self) -> bool {
        self.watch.borrow().is_some()
    }

    pub fn finish(&self) {
        if let Some(watch) = self.watch.take() {
            own(|| watch.finish(true));
        }
    }
}

pub struct League {
    pub launch: Arc<Launch>,
    pub body: Body,
    pub thread_limit: Option<u32>,
    dealer: Mutex<Dealer>,
}

impl League {
    pub fn new(launch: Arc<Launch>, body: Body, counts: Counts) -> Arc<Self> {
        if counts.teams.max(counts.threads) > Some(1) {
            launch.kernel.note_counts();
        }
        let teams = counts
            .teams
            .or(launch.kernel.asks_who.then_some(DEFAULT_TEAMS));
        Arc::new(Self {
            launch,
            body,
            thread_limit: counts.threads,
            dealer: Mutex::new(Dealer::new(teams)),
        })
    }

    pub fn dealer(&self) -> MutexGuard<'_, Dealer> {
        self.dealer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Team {
    pub worker: Rc<Worker>,
    pub league: Arc<League>,
    pub number: u32,
    pub share: Cell<Share>,
    pub phase: Cell<u32>,
}

impl Team {
    fn new(worker: &Rc<Worker>, league: Arc<League>, number: u32, share: Share) -> Rc<Self> {
        Rc::new(Self {
            worker: worker.clone(),
            league,
            number,
            share: Cell::new(share),
            phase: Cell::new(0),
        })
    }

    /// For what a kernel does outside any `teams` region.
    pub fn only(worker: &Rc<Worker>, league: Arc<League>) -> Rc<Self> {
        Self::new(worker, league, 0, Share::Even(1))
    }

    pub fn count(&self) -> u32 {
        match self.share.get() {
            Share::Even(count) => count,
            Share::Stretch { .. } => self.number + 1,
        }
    }

    pub fn begin_phase(&self) {
        self.phase.set(self.phase.get().wrapping_add(1));
    }
}

pub fn run(worker: &Rc<Worker>, league: Arc<League>) {
    let is_alone = || {
        let dealer = league.dealer();
        worker.is_checking() || dealer.needs_a_first_look() || dealer.is_single()
    };
    run_teams(worker, &league, is_alone);
    if league.dealer().has_more() {
        league.dealer().hurry(libomp::most_threads());
        libomp::on_all_threads(&|| run_teams(&Worker::new(None), &league, || true));
    }
}

/// Starts teams as long as `goes_on`, and whenever all that it has started are waiting.
fn run_teams(worker: &Rc<Worker>, league: &Arc<League>, goes_on: impl Fn() -> bool) {
    let mut waiting = Vec::new();
    for round in 0.. {
        let may_start = match waiting.len() {
            0 => goes_on(),
            count => count < TEAMS_AT_ONCE || round % ROUNDS_FOR_A_TEAM == 0,
        };
        let dealt = may_start.then(|| league.dealer().deal()).flatten();
        if let Some((number, share)) = dealt {
            let team = Team::new(worker, league.clone(), number, share);
            let fibre = Fibre::new(&worker.stacks, |inside| Thread::of_team(team, inside).run());
            waiting.insert(0, fibre);
        } else if waiting.is_empty() {
            return;
        } else {
            // They may be waiting for another worker's.
            std::thread::yield_now();
        }
        waiting.retain_mut(|team| team.resume().is_some());
    }
}
