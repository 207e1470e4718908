//! Takes a kernel over at its entry, and decides who runs it.

use super::kernel::{Kernel, note_asked};
use super::league::{self, Body, League, Team, Worker};
use super::thread::Thread;
use super::watch::Watch;
use crate::base::arch::{self, Frame};
use crate::base::fibres;
use crate::base::guard::own;
use crate::process::{settings, trace};
use omplens_core::teams::Counts;
use omplens_core::trace::{RaceCheck, RaceReach};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

thread_local! {
    static PLAN: Cell<Option<Plan>> = const { Cell::new(None) };
}

/// What is known about a launch before its kernel starts.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The id of its `site` record.
    pub site: u32,
    /// As the host has worked them out.
    pub counts: Counts,
    /// The kernel has at most so many.
    pub arguments: usize,
}

/// While this lives, the kernel that its thread enters is ours to run.
pub struct Running(());

/// What all teams of a launch share.
pub struct Launch {
    pub kernel: &'static Kernel,
    pub plan: Plan,
    /// Held while a part is added to the result of a `reduction`.
    pub reduction: AtomicBool,
}

impl Running {
    pub fn start(plan: Plan) -> Self {
        PLAN.set(Some(plan));
        omplens_rewriter::divert_next_kernel(diverted as *const () as u64);
        Self(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        omplens_rewriter::divert_next_kernel(0);
    }
}

#[unsafe(naked)]
extern "C" fn diverted() {
    jump_after_look!(enter)
}

/// Gives the address at which the kernel's caller goes on.
extern "C" fn enter(frame: &mut Frame) -> u64 {
    omplens_rewriter::divert_next_kernel(0);
    let function = omplens_rewriter::diverted_body();
    let Some(Some((launch, watch))) = own(|| decide(frame.rax)) else {
        return function;
    };
    // SAFETY: the runtime's own frames lie above the arguments, so more of them can be read.
    let arguments = unsafe { frame.arguments(0..launch.plan.arguments) };
    run(launch, watch, Body::of_kernel(function, arguments));
    arch::plain_return()
}

/// `None` leaves the launch to libomp.
fn decide(address: u64) -> Option<(Arc<Launch>, Option<Watch>)> {
    let plan = PLAN.take()?;
    let kernel = Kernel::at(address)?;
    let is_sampled = kernel.is_sampled();
    let checks = is_sampled && settings::get().checks_races;
    if kernel.has_serial_routines {
        return refuse(plan, is_sampled, RaceReach::OneThread, None);
    }
    if !kernel.is_parallel && !kernel.asks_who {
        return None;
    }
    if kernel.unserved.is_some() || !fibres::set_up(settings::get().stack_size) {
        return refuse(plan, is_sampled, RaceReach::Unserved, kernel.unserved);
    }
    // The first launch shows what the kernel needs.
    let is_ours =
        checks || kernel.is_flangs || kernel.needs_counts() || kernel.is_in_first_launch();
    is_ours.then_some(())?;
    let launch = Launch {
        kernel,
        plan,
        reduction: AtomicBool::new(false),
    };
    let watch = (checks && kernel.is_parallel).then(|| Watch::new(kernel));
    Some((Arc::new(launch), watch))
}

fn refuse<T>(plan: Plan, is_sampled: bool, reach: RaceReach, function: Option<&str>) -> Option<T> {
    if is_sampled {
        note_asked(plan.site, plan.counts);
        trace::write(RaceCheck {
            thread: trace::thread(),
            reach,
            function: function.map(String::from),
            has_tasks: false,
        });
    }
    None
}

fn run(launch: Arc<Launch>, watch: Option<Watch>, body: Body) {
    let worker = Worker::new(watch);
    let counts = launch.plan.counts;
    if launch.kernel.is_flangs {
        league::run(&worker, League::new(launch, body, counts));
    } else {
        // clang passes 1 where it sees no `parallel` directive, though a callee may have one.
        let counts = Counts {
            teams: Some(1),
            threads: counts.threads.filter(|it| *it > 1),
        };
        let league = League::new(launch, body, counts);
        Thread::initial(Team::only(&worker, league)).run();
    }
    worker.finish();
}
