//! One of a kernel's threads, and which of them is running.

use super::kernel::Kernel;
use super::league::{Pause, Team};
use super::loops::Dispatch;
use super::region::Region;
use crate::base::arch;
use crate::base::fibres::Inside;
use crate::base::guard::own;
use omplens_core::races::{self, Detector, LOOKAHEAD, Strand, Who};
use omplens_core::span::Span;
use omplens_core::teams::Counts;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// A thread that has shown no progress so many times in a row lets the others run.
const PATIENCE: u32 = 4;

thread_local! {
    /// Null while this thread runs no kernel's code for us.
    static CURRENT: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

pub struct Thread<'a> {
    pub team: Rc<Team>,
    /// `None` for the one that runs a team's own code.
    pub region: Option<Rc<Region>>,
    /// `None` for the one that runs a kernel's own code, which no other runs beside.
    fibre: Option<Inside<'a, Pause>>,
    pub who: Cell<Who>,
    strand: RefCell<Strand>,
    idle_batches: Cell<u32>,
    /// How many regions with one thread it is inside.
    pub serial_depth: Cell<u32>,
    /// For its next region.
    pub pushed: Cell<Counts>,
    pub set_threads: Cell<Option<u32>>,
    /// How many worksharing loops and `single` constructs it has begun.
    pub loops: Cell<u32>,
    pub singles: Cell<u32>,
    /// The first and last iteration that its team has of the current `distribute` loop.
    pub bounds: Cell<Option<[u64; 2]>>,
    /// Its directive has a loop, and it has begun that.
    pub is_in_own_loop: Cell<bool>,
    /// The loops whose iterations it asks for one by one, the innermost last.
    pub dispatches: RefCell<Vec<Dispatch>>,
    /// The iterations of all `ordered` loops that it has begun.
    pub ordered: Cell<u64>,
}

pub fn with_current<R>(work: impl FnOnce(&Thread) -> R) -> Option<R> {
    // SAFETY: a thread is current only while its `run` is on this stack, and is only ever shared.
    unsafe { CURRENT.get().cast::<Thread>().as_ref() }.map(work)
}

/// Calls a function of the kernel's. `first` takes the place of the first two arguments.
pub fn call(function: u64, arguments: &[u64], first: Option<[u64; 2]>) {
    // SAFETY: the compiler has handed the runtime this function with these arguments.
    unsafe { arch::call(function, arguments, first) };
}

/// Outside the guard.
pub fn log_is_full() {
    with_current(|thread| {
        let is_spinning = thread.empty_log(LOOKAHEAD, |batch| {
            !thread.cannot_wait() && races::is_spinning(batch)
        });
        if is_spinning == Some(true) {
            thread.note_idle();
        } else {
            thread.idle_batches.set(0);
        }
    });
}

/// The running kernel has got a block, which another of its threads may have had before.
pub fn allocated(block: Span) {
    with_current(|thread| thread.tell_detector(|detector, _, _| detector.forget(block)));
}

impl<'a> Thread<'a> {
    fn new(team: Rc<Team>, fibre: Option<Inside<'a, Pause>>) -> Self {
        let stack = fibre.as_ref().map_or(Span::default(), |it| it.stack);
        Self {
            who: Cell::new(Who {
                team: team.number,
                ..Who::default()
            }),
            team,
            region: None,
            fibre,
            strand: RefCell::new(Strand::on(stack)),
            idle_batches: Cell::new(0),
            serial_depth: Cell::new(0),
            pushed: Cell::default(),
            set_threads: Cell::new(None),
            loops: Cell::new(0),
            singles: Cell::new(0),
            bounds: Cell::new(None),
            is_in_own_loop: Cell::new(false),
            dispatches: RefCell::default(),
            ordered: Cell::new(0),
        }
    }

    pub fn initial(team: Rc<Team>) -> Self {
        Self::new(team, None)
    }

    pub fn of_team(team: Rc<Team>, fibre: Inside<'a, Pause>) -> Self {
        Self::new(team, Some(fibre))
    }

    pub fn of_region(
        team: Rc<Team>,
        region: Rc<Region>,
        number: u32,
        parent: Who,
        fibre: Inside<'a, Pause>,
    ) -> Self {
        let mut thread = Self::of_team(team, fibre);
        thread.region = Some(region);
        thread.who.set(Who {
            thread: number,
            ..parent
        });
        thread
    }

    pub fn kernel(&self) -> &'static Kernel {
        self.team.league.launch.kernel
    }

    /// Its region, unless it is alone in its innermost one.
    pub fn shared_region(&self) -> Option<&Region> {
        self.region
            .as_deref()
            .filter(|_| self.serial_depth.get() == 0)
    }

    pub fn number(&self) -> u32 {
        self.shared_region().map_or(0, |_| self.who.get().thread)
    }

    pub fn team_size(&self) -> u32 {
        self.shared_region().map_or(1, Region::size)
    }

    pub fn body(&self) -> &super::league::Body {
        self.region
            .as_ref()
            .map_or(&self.team.league.body, |it| &it.body)
    }

    pub fn run(&self) {
        self.become_current();
        self.body().call(self.team.worker.libomp_id, self.number());
        self.step_aside();
        if self.body().directive.is_some() && !self.is_in_own_loop.get() {
            self.kernel().note_bare_code();
        }
    }

    /// Other threads may run meanwhile.
    pub fn aside(&self, work: impl FnOnce()) {
        self.step_aside();
        work();
        self.become_current();
    }

    /// It must have stepped aside.
    pub fn let_others_run(&self, reason: Pause) {
        match &self.fibre {
            Some(fibre) => fibre.pause(reason),
            None => std::thread::yield_now(),
        }
    }

    pub fn pause(&self, reason: Pause) {
        self.aside(|| self.let_others_run(reason));
    }

    /// It has done something that a waiting thread does over and over.
    pub fn note_idle(&self) {
        self.idle_batches.update(|count| count + 1);
        if self.idle_batches.get() >= PATIENCE {
            self.idle_batches.set(0);
            self.pause(Pause::Stalled);
        }
    }

    /// For a change in its loops or locks.
    pub fn change(&self, change: impl FnOnce(&mut Who)) {
        self.empty_log(0, |_| ());
        let mut who = self.who.get();
        change(&mut who);
        self.who.set(who);
        self.switch_log();
    }

    /// After all of its accesses so far.
    pub fn tell_detector(&self, tell: impl FnOnce(&mut Detector, &mut Strand, &Who)) {
        self.empty_log(0, |_| ());
        if let Ok(mut watch) = self.team.worker.watch.try_borrow_mut()
            && let Some(watch) = watch.as_mut()
        {
            own(|| {
                tell(
                    &mut watch.detector,
                    &mut self.strand.borrow_mut(),
                    &self.now(),
                )
            });
        }
    }

    fn now(&self) -> Who {
        Who {
            phase: self.team.phase.get(),
            ..self.who.get()
        }
    }

    fn become_current(&self) {
        CURRENT.set(std::ptr::from_ref(self).cast());
        self.switch_log();
    }

    fn step_aside(&self) {
        self.empty_log(0, |_| ());
        self.team.worker.log.switch(false);
        CURRENT.set(std::ptr::null());
    }

    /// The iterations of a plain loop may run in any order, so none can wait for another.
    fn cannot_wait(&self) -> bool {
        let is_alone = self.team_size_so_far() == 1 && !self.kernel().needs_counts();
        (self.is_in_own_loop.get() && !self.kernel().asks_who) || is_alone
    }

    fn team_size_so_far(&self) -> u32 {
        self.region.as_ref().map_or(1, |it| it.size_so_far())
    }

    /// Where nothing is checked, the log still shows whether it spins.
    fn switch_log(&self) {
        let worker = &self.team.worker;
        worker
            .log
            .switch(self.fibre.is_some() && (worker.is_checking() || !self.cannot_wait()));
    }

    /// The last `kept` accesses stay in the log, since they may not have happened yet.
    fn empty_log<R>(&self, kept: usize, look: impl FnOnce(&[races::Logged]) -> R) -> Option<R> {
        let worker = &self.team.worker;
        let mut has_ended = false;
        let result = worker.log.take(kept, |batch| {
            let mut watch = worker.watch.borrow_mut();
            if let Some(live) = watch.as_mut() {
                let strand = &mut self.strand.borrow_mut();
                has_ended = own(|| live.examine(strand, &self.now(), batch, batch.len() - kept))
                    != Some(true);
            }
            if let Some(ended) = watch.take_if(|_| has_ended) {
                own(|| ended.finish(false));
            }
            look(batch)
        });
        if has_ended {
            self.switch_log();
        }
        result
    }
}
