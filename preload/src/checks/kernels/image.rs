//! A device image whose kernels are checked.

use super::judge::Judge;
use super::state::State;
use super::{STATE, install, launch, own_memory};
use crate::base::guard::own;
use crate::base::lock::{Lock, Map, new_map};
use crate::process::device_memory::MEMORY;
use crate::process::device_memory::arena;
use crate::process::images::{Loaded, elf};
use omplens_core::device::marks;
use omplens_core::effect::Effect;
use omplens_core::library::Common;
use omplens_core::races::{Logged, Shape};
use omplens_core::span::Span;
use omplens_core::trace::{Code, Obstacle, Operation};
use omplens_rewriter::{
    self as rewriter, Allowance, Controls, Event, Handler, Moved, Originals, Site, Trap, Use,
};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const EVERYTHING: Span = Span {
    begin: 0,
    end: u64::MAX,
};

pub struct CheckedImage {
    pub loaded: &'static Loaded,
    pub parsed: &'static elf::Parsed,
    pub controls: Controls,
    pub originals: Originals,
    sites: Vec<Site>,
    /// For each site: what its call does, if that is a common one.
    common_calls: Vec<Option<Common>>,
    /// The start of its device's arena, once a kernel has run.
    arena: AtomicU64,
}

pub struct OpenSite {
    image: &'static CheckedImage,
    site: usize,
}

pub fn rewrite(loaded: &'static Loaded) -> Result<(), Obstacle> {
    let parsed = loaded.parsed().ok_or(Obstacle::NotEntered)?;
    let own_memory = own_memory::set_up().ok_or(Obstacle::AddressSpace)?;
    let rewritten = rewriter::with_kernel_checks(&parsed.image);
    let placed = install::place(&rewritten, parsed.image.code_span());
    let placed = placed.ok_or(Obstacle::AddressSpace)?;
    let common = |site: &Site| Common::of(&parsed.image.imports[&site.import_slot()?].name);
    let image: &'static CheckedImage = Box::leak(Box::new(CheckedImage {
        loaded,
        parsed,
        controls: Controls::new(placed.words, &rewritten.sites, own_memory),
        originals: rewritten.originals(placed.address),
        common_calls: rewritten.sites.iter().map(common).collect(),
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

    /// The fixed address from which the site's operand is computed.
    pub fn origin_of(&self, site: &Site) -> Option<u64> {
        let image = &self.parsed.image;
        let function = image.function_at(site.address())?.span.begin;
        let origins = &mut STATE.lock().origins;
        let of_function = origins
            .entry(function)
            .or_insert_with(|| image.operand_origins(function));
        of_function.get(&site.address()).copied()
    }

    /// Until the next launch, the site traps only for marks that lack some of these bits.
    pub fn open(&'static self, state: &mut State, site: &Site, required: u64) {
        self.close_at_next_launch(state, site);
        self.controls.open(site, required);
    }

    /// Until the next launch too. Gives the number of the site's passes.
    pub fn allow(
        &'static self,
        state: &mut State,
        site: &Site,
        range: Span,
        allowance: Allowance,
    ) -> u8 {
        self.close_at_next_launch(state, site);
        state.passes.allow(self.controls, site, range, allowance)
    }

    fn close_at_next_launch(&'static self, state: &mut State, site: &Site) {
        if self.controls.is_as_at_start(site) {
            state.opened.push(OpenSite {
                image: self,
                site: site.number,
            });
        }
    }

    #[inline]
    pub fn is_in_own_arena(&self, span: Span) -> bool {
        let distance = span.begin.wrapping_sub(self.arena.load(Relaxed));
        distance >> rewriter::ARENA_BITS == 0 && arena::covers(span)
    }

    fn enter(&'static self, site: &Site) {
        let mut state = STATE.lock();
        for open in state.opened.drain(..) {
            open.image.controls.close(&open.image.sites[open.site]);
        }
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
    fn glance(&self, trap: &Trap) -> bool {
        let image = self.0;
        let Some(common) = image.common_calls[trap.site()] else {
            return true;
        };
        let site = &image.sites[trap.site()];
        match common.effects(trap.arguments_of_call().registers) {
            [None, _] => {
                // What it allocates is the kernel's.
                launch::note_trap();
                false
            }
            _ if rewriter::is_logging() => true,
            [Some(only), None] => !image.settle_quickly(site, only),
            [Some(first), Some(second)] => {
                !(image.settle_quickly(site, first) && image.settle_quickly(site, second))
            }
        }
    }

    fn handle(&self, trap: &Trap) {
        let image = self.0;
        let site = &image.sites[trap.site()];
        let judged = own(|| match site.event(trap) {
            Event::KernelEntry => image.enter(site),
            event => Judge::decide(image, site, trap, event),
        });
        if judged.is_none() {
            image.controls.let_pass(site);
        }
        rewriter::empty_full_log();
    }
}
