//! A device image whose kernels are checked.

use super::judge::Judge;
use super::state::State;
use super::{STATE, install, launch};
use crate::base::guard::own;
use crate::base::lock::{Lock, Map, new_map};
use crate::process::device_memory::MEMORY;
use crate::process::device_memory::arena;
use crate::process::images::{Loaded, elf};

use omplens_core::device::marks;
use omplens_core::effect::Effect;
use omplens_core::races::{Logged, Shape};
use omplens_core::span::Span;
use omplens_core::trace::{Code, Obstacle, Operation};
use omplens_rewriter::{self as rewriter, Controls, Event, Handler, Moved, Site, Trap, Use};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const EVERYTHING: Span = Span {
    begin: 0,
    end: u64::MAX,
};

pub struct CheckedImage {
    pub loaded: &'static Loaded,
    pub parsed: &'static elf::Parsed,
    pub controls: Controls,
    sites: Vec<Site>,
    /// The start of its device's arena, once a kernel has run.
    arena: AtomicU64,
}

pub struct OpenSite {
    image: &'static CheckedImage,
    site: usize,
}

pub fn rewrite(loaded: &'static Loaded) -> Result<(), Obstacle> {
    let parsed = loaded.parsed().ok_or(Obstacle::NotEntered)?;
    let rewritten = rewriter::with_kernel_checks(&parsed.image);
    let placed = install::place(&rewritten, parsed.image.code_span());
    let placed = placed.ok_or(Obstacle::AddressSpace)?;
    let image: &'static CheckedImage = Box::leak(Box::new(CheckedImage {
        loaded,
        parsed,
        controls: Controls::new(placed.words),
        sites: rewritten.sites,
        arena: AtomicU64::new(0),
    }));
    Moved::set_handler(placed.words, Box::leak(Box::new(Trapped(image))));
    if !placed.activate() {
        return Err(Obstacle::Protection);
    }
    Ok(())
}

#[derive(Eq, Hash, PartialEq)]
pub struct Load {
    site: usize,
    loaded: rewriter::Loaded,
}

/// What is known about the loads that have met bytes without a value.
pub static USES: Lock<Map<Load, Use>> = Lock::new(new_map());

impl CheckedImage {
    /// With the rest of its last page, which holds nothing.
    pub fn pages(&self) -> Span {
        let span = self.loaded.span;
        Span::between(
            span.begin,
            span.end.next_multiple_of(crate::base::sys::page_size()),
        )
    }
    pub fn code(&self, site: &Site) -> Code {
        // A frame is named by a return address, which lies past the instruction's start.
        self.loaded.code(site.address() + 1)
    }

    pub fn use_of(&self, site: &Site, loaded: rewriter::Loaded) -> Use {
        let load = Load {
            site: std::ptr::from_ref(site).addr(),
            loaded,
        };
        let follow = || self.parsed.image.use_of(site.address(), loaded);
        *USES.lock().entry(load).or_insert_with(follow)
    }

    /// Until the next launch, the site traps only for marks that lack some of these bits.
    pub fn open(&'static self, state: &mut State, site: &Site, required: u64) {
        if !self.controls.is_open(site) {
            state.opened.push(OpenSite {
                image: self,
                site: site.number,
            });
        }
        self.controls.open(site, required);
    }

    /// Nothing can be said of the site's accesses, so they pass from now on.
    pub fn let_pass(&self, site: &Site) {
        self.controls.open(site, 0);
        self.controls
            .allow(site, EVERYTHING, rewriter::Allowance::Site);
    }

    fn enter(&'static self, site: &Site) {
        let mut state = STATE.lock();
        for open in state.opened.drain(..) {
            open.image.controls.close(&open.image.sites[open.site]);
        }
        self.controls.forget_caches();
        if let Some(launch) = launch::own(&state)
            && let Some(arena) = MEMORY.lock().arena_of(launch.plan.device)
        {
            launch.enter(self, site.address());
            self.arena.store(arena.begin, Relaxed);
            self.controls.set_arena(arena.begin);
        }
    }

    /// For what a library or a string instruction is about to do, which no check writes down.
    pub fn log(&self, site: &Site, function: Option<&str>, effects: &[Effect]) {
        let name = function.unwrap_or_default();
        // The runtime's locks are no data.
        if name.starts_with("omp_") || name.starts_with("pthread_") {
            return;
        }
        let is_atomic = name.starts_with("__atomic_") || name.starts_with("__sync_");
        for access in effects
            .iter()
            .flat_map(|it| it.accesses())
            .filter(|it| !it.span.is_empty())
        {
            rewriter::log_access(Logged {
                address: access.span.begin,
                previous: 0,
                instruction: (site.address() - self.parsed.image.code_address) as u32,
                shape: Shape::new(access.operation, access.span.len())
                    .with(Shape::BULK, true)
                    .with(Shape::ATOMIC | Shape::ACQUIRES, is_atomic),
            });
        }
    }

    /// Does without a lock what the inline checks do, for the instructions that have none.
    pub fn settle_quickly(&self, site: &Site, effects: &[Effect]) -> bool {
        let is_plain = |operation: Operation, span: Span| {
            if !arena::covers(span) {
                return self.controls.allows(site, span);
            }
            let distance = span.begin.wrapping_sub(self.arena.load(Relaxed));
            distance >> rewriter::ARENA_BITS == 0
                && self.controls.is_open(site)
                && arena::marks(span).all_have(required_for(operation))
        };
        let accesses = || effects.iter().flat_map(|effect| effect.accesses());
        if !accesses().all(|it| is_plain(it.operation, it.span)) {
            return false;
        }
        for access in accesses().filter(|it| arena::covers(it.span)) {
            arena::marks(access.span).apply(access.operation);
        }
        true
    }
}

pub fn required_for(operation: Operation) -> u64 {
    if operation.reads() {
        marks::VALID | marks::USABLE
    } else {
        marks::VALID
    }
}

struct Trapped(&'static CheckedImage);

impl Handler for Trapped {
    fn handle(&self, trap: &Trap) {
        let image = self.0;
        let site = &image.sites[trap.site()];
        let judged = own(|| match site.event(trap) {
            Event::KernelEntry => image.enter(site),
            event => Judge::decide(image, site, event),
        });
        if judged.is_none() {
            image.let_pass(site);
        }
        rewriter::empty_full_log();
    }
}
