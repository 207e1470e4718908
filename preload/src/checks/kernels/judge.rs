//! Decides about an instruction that has trapped.

use super::image::{CheckedImage, EVERYTHING};
use super::launch::{self, Launch};
use super::ownership::{self, HostMemory, Owner};
use super::report::{self, Bad};
use super::{STATE, coverage, own_memory, provenance};
use crate::base::{linker, peek, stacks};
use crate::process::accessibility;
use crate::process::device_memory::MEMORY;
use crate::process::device_memory::arena;
use omplens_core::effect::{Access, Effect};
use omplens_core::library::{self, Arguments, Call};
use omplens_core::span::{Span, alignment_of};
use omplens_core::trace::{DeviceBlock, Fault, Obstacle, Operation};
use omplens_rewriter::{
    self as rewriter, Allowance, Event, Followed, Loaded, Site, Thread, Trap, Use, WIDEST_ACCESS,
};
use std::cell::Cell;
use std::sync::Arc;

/// So much of a stack or of a library's data is entered as the kernels' own at a time.
const WINDOW: u64 = 16 << 10;

pub struct Judge<'a> {
    pub image: &'static CheckedImage,
    pub site: &'a Site,
    pub trap: &'a Trap<'a>,
    pub launch: Arc<Launch>,
    /// The library function that acts for the kernel.
    pub function: Option<&'static str>,
    /// Its reads only move bytes, so their having no value is no fault.
    pub only_copies: bool,
    /// Where the bytes go that are being read.
    pub copy_target: Cell<Option<Span>>,
}

fn call_with(arguments: Arguments) -> Call<'static> {
    Call {
        arguments,
        memory: &peek::Process,
    }
}

impl<'a> Judge<'a> {
    pub fn decide(image: &'static CheckedImage, site: &'a Site, trap: &'a Trap, event: Event) {
        launch::note_trap();
        let imports = &image.parsed.image.imports;
        let function = match event {
            Event::Departure { to, .. } => image.parsed.import_at(to),
            _ => site.import_slot().map(|slot| imports[&slot].name.as_str()),
        };
        let throws = function.is_some_and(library::throws);
        let effects = match (&event, function) {
            (Event::Import { arguments, .. } | Event::Departure { arguments, .. }, Some(name)) => {
                library::effects(name, &call_with(*arguments))
            }
            (Event::Effects(effects), _) => Some(effects.clone()),
            _ => None,
        };
        if rewriter::is_logging()
            && let Some(effects) = &effects
        {
            image.log(site, function, effects);
        }
        let settles =
            |effects: &Vec<Effect>| effects.iter().all(|it| image.settle_quickly(site, *it));
        if !throws && effects.as_ref().is_some_and(settles) {
            return;
        }

        // Constructors and destructors run outside any launch.
        let Some(launch) = launch::behind(&STATE.lock(), image, site.address()) else {
            let mut state = STATE.lock();
            image.open(&mut state, site, 0);
            image.allow(&mut state, site, EVERYTHING, Allowance::Free);
            return;
        };
        let judge = Self {
            image,
            site,
            trap,
            launch,
            copy_target: Cell::new(None),
            function,
            only_copies: function.is_some() || site.is_string_instruction(),
        };
        if throws {
            judge.unchecked(Obstacle::Exception, None);
        }
        match (effects, event) {
            (Some(effects), _) => {
                for effect in effects {
                    judge.effect(effect);
                }
            }
            (None, Event::Single(access)) => {
                judge.check_alignment(access);
                judge.access(access);
            }
            (
                None,
                Event::LocalOverrun {
                    access,
                    array,
                    begin,
                },
            ) => {
                judge.local_overrun(access, array, begin);
            }
            (None, Event::Import { arguments, .. }) => judge.unknown_call(arguments),
            (None, Event::Departure { arguments, .. }) if function.is_some() => {
                judge.unknown_call(arguments);
            }
            (None, Event::Departure { to, arguments }) => judge.departure(to, arguments),
            (None, Event::Unchecked(address)) => judge.unchecked_function(address),
            (None, _) => {}
        }
    }

    fn effect(&self, effect: Effect) {
        match effect {
            Effect::Access(access) => self.access(access),
            Effect::Copy { from, to } => self.copy(from, to),
        }
    }

    /// Only the source tells whether such an access is a fault, so the inspector decides. A site is
    /// recorded once for each alignment that it falls to.
    fn check_alignment(&self, access: Access) {
        let address = access.span.begin;
        let controls = self.image.controls;
        let alignment = alignment_of(address, controls.required_alignment(self.site));
        if alignment == controls.required_alignment(self.site) {
            return;
        }
        controls.require_alignment(self.site, alignment);
        let block = MEMORY
            .lock()
            .blocks
            .live_at(address)
            .map(|it| it.describe());
        let is_own = || {
            !arena::holds(address)
                && peek::has_readable_ends(access.span)
                && matches!(
                    ownership::owner(self.image, &self.launch, access.span),
                    Owner::Kernel(_)
                )
        };
        // Any other is reported for what it touches.
        if block.is_some() || is_own() {
            let bad = Bad {
                is_arithmetic: self
                    .image
                    .parsed
                    .image
                    .computes_with_scalar(self.site.address()),
                ..Bad::new(Fault::Misaligned, access, block)
            };
            report::write(self, bad);
        }
    }

    pub fn access(&self, access: Access) {
        if access.span.is_empty() {
            return;
        }
        let address = access.span.begin;
        if arena::holds(address) {
            self.on_device(access);
        } else if self.image.pages().contains(address) {
            self.in_image(access);
        } else {
            self.elsewhere(access);
        }
    }

    fn on_device(&self, access: Access) {
        let memory = MEMORY.lock();
        let Some(block) = memory.blocks.nearest(access.span.begin, false) else {
            return;
        };
        let described = block.describe();
        let is_freed = block.is_freed;
        drop(memory);

        let span = access.span;
        let device = self.launch.plan.device;
        if is_freed {
            self.report(Fault::Freed, access, Some(described));
            self.allow(described.span, Allowance::Free);
        } else if described.device != device {
            let answer =
                accessibility::ask(self.launch.plan.caller, span.begin, span.len(), device);
            if !answer.reason.is_accessible() {
                self.report(Fault::OtherDevice, access, Some(described));
            }
            self.allow(described.span, Allowance::Free);
        } else {
            if !described.span.covers(span) {
                self.outside(access, described);
            }
            self.inside(access, described.span.begin);
        }
    }

    fn outside(&self, mut access: Access, block: DeviceBlock) {
        let is_straddling = access.span.overlaps(block.span);
        let may_be_ignored = self.may_be_ignored(access, is_straddling);
        if !is_straddling {
            self.allow_stray(access.span.begin, block.span);
        }
        if block.span.contains(access.span.begin) {
            access.span.begin = block.span.end;
        } else if is_straddling {
            access.span.end = block.span.begin;
        }
        let bad = Bad {
            may_be_ignored,
            ..Bad::new(Fault::OutOfBounds, access, Some(block))
        };
        report::write(self, bad);
    }

    /// It is one bug, however often it happens. The range grows with the distance from the block,
    /// and stops short of any other.
    pub fn allow_stray(&self, address: u64, block: Span) {
        let (side, distance) = if address < block.begin {
            (Span::between(0, block.begin), block.begin - address)
        } else {
            (Span::between(block.end, u64::MAX), address - block.end)
        };
        let reach = (distance / 2).max(WIDEST_ACCESS);
        let around = Span::between(address.saturating_sub(reach), address + reach);
        self.allow(around.intersection(side), Allowance::Free);
    }

    /// An optimiser loads a value before it knows that it is wanted, more of a vector than is, and
    /// elements past the one at which a search ends.
    pub fn may_be_ignored(&self, access: Access, is_straddling: bool) -> bool {
        let is_plain_load =
            access.operation == Operation::Read && !self.only_copies && !self.site.is_masked();
        if !is_plain_load || self.image.parsed.image.is_unoptimised(self.site.address()) {
            return false;
        }
        let in_general = self.image.use_of(self.site, Loaded::Whole);
        let is_widened = is_straddling && !self.image.use_of(self.site, Loaded::Part).may_matter;
        let is_search = self.site.is_vector() && in_general.decides;
        let is_dropped =
            || !in_general.is_kept && !self.use_by_thread(Followed::Loaded(Loaded::Whole)).is_kept;
        is_widened || is_search || in_general.is_selected || is_dropped()
    }

    pub fn use_by_thread(&self, followed: Followed) -> Use {
        let thread = Thread {
            registers: self.site.registers(self.trap),
            memory: &peek::Process,
            original_of: &|address| self.image.originals.after_return_to(address),
        };
        let image = &self.image.parsed.image;
        image.use_by(&thread, self.site.address(), followed)
    }

    fn elsewhere(&self, access: Access) {
        if own_memory::covers(access.span) {
            return;
        }
        match ownership::owner(self.image, &self.launch, access.span) {
            Owner::Kernel(range) => self.grant(range, access.span),
            Owner::Host(memory) => {
                if let Some(variable) = self.variable_left_by(access) {
                    return self.report_overrun(access, variable);
                }
                self.report_host(access, memory);
                // It is one bug, however often it happens.
                let range = match memory {
                    HostMemory::Area(area) => {
                        area.intersection(ownership::page_at(access.span.begin))
                    }
                    _ => memory.span(),
                };
                self.allow(range, Allowance::Free);
            }
        }
    }

    /// Every site may use the part of a range that lies around an access.
    fn grant(&self, range: Span, access: Span) {
        if self.launch.plan.shares_memory {
            return self.allow(range, Allowance::Free);
        }
        let window = Span::sized(access.begin - access.begin % WINDOW, WINDOW);
        let mut state = STATE.lock();
        let granted = own_memory::grant(range.intersection(window));
        // Any other memory may be the host's by the next launch.
        if stacks::fibre_area_at(access.begin).is_none() {
            state.granted.push(granted);
        }
        if !granted.covers(access) {
            self.image
                .allow(&mut state, self.site, range, Allowance::Free);
        }
    }

    /// A computed call or jump leads to code that has no copy, and is no import.
    fn departure(&self, to: u64, arguments: Arguments) {
        if self.image.loaded.span.contains(to) {
            self.unchecked_function(to);
            return;
        }
        let access = Access {
            operation: Operation::Call,
            span: Span::sized(to, 1),
        };
        let exactly = HostMemory::Area(access.span);
        let may_call_the_host =
            self.launch.plan.shares_memory || STATE.lock().indirect_functions.contains(&to);
        if may_call_the_host {
            self.unchecked(Obstacle::HostFunction, None);
            return;
        }

        // A library's function is the host's too, if the host took its address.
        let is_hosts = match ownership::owner(self.image, &self.launch, access.span) {
            Owner::Host(_) => true,
            Owner::Kernel(_) => {
                linker::with_object_at(to, |it| !it.is_device_image()) == Some(true)
                    && provenance::of_host_memory(&self.launch, exactly, to).is_some()
            }
        };
        if is_hosts {
            self.report_host(access, exactly);
        }
        self.unknown_call(arguments);
    }

    pub fn allow(&self, range: Span, allowance: Allowance) {
        self.image
            .allow(&mut STATE.lock(), self.site, range, allowance);
    }

    fn unchecked_function(&self, address: u64) {
        if let Some(function) = self.image.parsed.image.function_at(address) {
            self.unchecked(Obstacle::Function, Some(&function.name));
        }
    }

    fn unchecked(&self, cause: Obstacle, function: Option<&str>) {
        STATE.lock().note_unchecked(&self.launch, cause, function);
    }

    fn unknown_call(&self, arguments: Arguments) {
        coverage::note_unknown_call(&self.launch, self.function, &call_with(arguments));
    }

    pub fn report(&self, fault: Fault, access: Access, block: Option<DeviceBlock>) {
        report::write(self, Bad::new(fault, access, block));
    }

    fn report_host(&self, access: Access, memory: HostMemory) {
        let bad = Bad {
            host: Some(memory),
            ..Bad::new(Fault::HostMemory, access, None)
        };
        report::write(self, bad);
    }
}
