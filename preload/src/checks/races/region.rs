//! Runs the threads of a `parallel` region.

use super::league::{Body, Pause};
use super::thread::Thread;
use crate::base::fibres::Fibre;
use omplens_core::teams::{DEFAULT_THREADS, MOST_THREADS};
use std::cell::Cell;
use std::rc::Rc;

pub struct Region {
    pub body: Body,
    size: Cell<u32>,
    /// Nothing has asked for its size or looked at it, so its first loop may choose.
    is_open: Cell<bool>,
    /// Its loop goes on with its team's part of a `distribute` loop.
    pub is_combined: bool,
    /// How many `single` constructs have found their thread.
    pub singles: Cell<u32>,
    /// How many iterations of its `ordered` loops are done.
    pub ordered: Cell<u64>,
    /// What `copyprivate` hands to the other threads.
    pub broadcast: Cell<u64>,
}

impl Region {
    pub fn size(&self) -> u32 {
        self.is_open.set(false);
        self.size.get()
    }

    pub fn size_so_far(&self) -> u32 {
        self.size.get()
    }

    /// A thread for each iteration shows the most races.
    pub fn fit_to_loop(&self, trips: u64) {
        if self.is_open.replace(false) {
            self.size.set(trips.clamp(1, MOST_THREADS.into()) as u32);
        }
    }
}

impl Thread<'_> {
    /// What a region gets that has no `num_threads` clause.
    pub fn default_threads(&self) -> u32 {
        self.with_limit(self.set_threads.get())
            .unwrap_or(DEFAULT_THREADS)
    }

    fn with_limit(&self, asked: Option<u32>) -> Option<u32> {
        let counts = [asked, self.team.league.thread_limit];
        Some(counts.into_iter().flatten().min()?.min(MOST_THREADS))
    }

    pub fn fork(&self, body: Body) {
        let asked = self.pushed.take().threads.or(self.set_threads.get());
        if self.region.is_some() || self.serial_depth.get() > 0 {
            return self.serially(|| body.call(self.team.worker.libomp_id, 0));
        }
        let kernel = self.kernel();
        if asked > Some(1) {
            kernel.note_counts();
        }
        let asked = self.with_limit(asked);
        let size = asked.unwrap_or(DEFAULT_THREADS);
        let is_combined = self
            .bounds
            .get()
            .is_some_and(|it| body.shared().starts_with(&it));
        if is_combined && self.team.number == 0 {
            self.team.league.dealer().note_threads(size);
        }
        let needs_threads = self.team.worker.is_checking()
            || kernel.needs_counts()
            || (self.team.number == 0 && self.team.phase.get() == 0 && kernel.is_in_first_launch());
        let region = Rc::new(Region {
            body,
            size: Cell::new(if needs_threads { size } else { 1 }),
            is_open: Cell::new(needs_threads && asked.is_none() && !kernel.asks_who),
            is_combined,
            singles: Cell::new(0),
            ordered: Cell::new(0),
            broadcast: Cell::new(0),
        });
        self.aside(|| self.run_threads(&region));
    }

    pub fn serially(&self, work: impl FnOnce()) {
        self.serial_depth.update(|depth| depth + 1);
        work();
        self.serial_depth.update(|depth| depth - 1);
    }

    fn run_threads(&self, region: &Rc<Region>) {
        let team = &self.team;
        team.begin_phase();
        let mut paused = Vec::new();
        // The first thread may choose the size.
        let mut number = 0;
        while number == 0 || number < region.size() {
            let (own_team, region, parent) = (team.clone(), region.clone(), self.who.get());
            let mut fibre = Fibre::new(&team.worker.stacks, move |inside| {
                Thread::of_region(own_team, region, number, parent, inside).run();
            });
            paused.extend(fibre.resume().map(|reason| (fibre, reason)));
            number += 1;
        }

        while !paused.is_empty() {
            // A thread that has ended holds no barrier up.
            let mut resumed = Pause::Stalled;
            if paused.iter().all(|(_, reason)| *reason == Pause::AtBarrier) {
                team.begin_phase();
                resumed = Pause::AtBarrier;
            }
            let mut has_progressed = resumed == Pause::AtBarrier;
            paused.retain_mut(|(fibre, reason)| {
                if *reason != resumed {
                    return true;
                }
                let next = fibre.resume();
                has_progressed |= next != Some(Pause::Stalled);
                *reason = next.unwrap_or(*reason);
                next.is_some()
            });
            if !has_progressed {
                self.let_others_run(Pause::Stalled);
            }
        }
        team.begin_phase();
    }
}
