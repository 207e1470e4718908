//! Decides about an instruction that has trapped.

use super::image::CheckedImage;
use super::launch::{self, Launch};
use super::ownership::{self, HostMemory, Owner};
use super::report::{self, Bad};
use super::{STATE, coverage, provenance};
use crate::base::{linker, peek};
use crate::process::accessibility;
use crate::process::device_memory::MEMORY;
use crate::process::device_memory::arena;
use omplens_core::effect::{Access, Effect};
use omplens_core::library::{self, Arguments, Call};

use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, Fault, Obstacle, Operation};
use omplens_rewriter::{self as rewriter, Allowance, Event, Loaded, Site, WIDEST_ACCESS};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Judge<'a> {
    pub image: &'static CheckedImage,
    pub site: &'a Site,
    pub launch: Arc<Launch>,
    /// The library function that acts for the kernel.
    pub function: Option<&'static str>,
    /// Its reads only move bytes, so their having no value is no fault.
    pub only_copies: bool,
}

fn call_with(arguments: Arguments) -> Call<'static> {
    Call {
        arguments,
        memory: &peek::Process,
    }
}

impl<'a> Judge<'a> {
    pub fn decide(image: &'static CheckedImage, site: &'a Site, event: Event) {
        launch::note_trap();
        let imports = &image.parsed.image.imports;
        let function = match event {
            Event::Import { slot, .. } => Some(imports[&slot].name.as_str()),
            Event::Departure { to, .. } => image.parsed.import_at(to),
            _ => None,
        };
        let throws = function.is_some_and(library::throws);
        let effects = match (&event, function) {
            (Event::Import { arguments, .. } | Event::Departure { arguments, .. }, Some(name)) => {
                library::effects(name, &call_with(*arguments))
            }
            (Event::Effects(effects), _) => Some(effects.clone()),
            (Event::Single(access), _) if !arena::covers(access.span) => {
                Some(vec![Effect::Access(*access)])
            }
            _ => None,
        };
        if rewriter::is_logging()
            && !matches!(event, Event::Single(_))
            && let Some(effects) = &effects
        {
            image.log(site, function, effects);
        }
        let settles = |effects: &Vec<Effect>| image.settle_quickly(site, effects);
        if !throws && effects.as_ref().is_some_and(settles) {
            return;
        }

        // Constructors and destructors run outside any launch.
        let Some(launch) = launch::behind(&STATE.lock(), image, site.address()) else {
            image.open(&mut STATE.lock(), site, 0);
            image.let_pass(site);
            return;
        };
        let judge = Self {
            image,
            site,
            launch,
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
            (None, Event::Single(access)) => judge.access(access),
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
        } else if described.device != device {
            let answer =
                accessibility::ask(self.launch.plan.caller, span.begin, span.len(), device);
            if !answer.reason.is_accessible() {
                self.report(Fault::OtherDevice, access, Some(described));
            }
        } else {
            if !described.span.covers(span) {
                self.outside(access, described);
            }
            self.inside(access, described.span.begin);
        }
    }

    fn outside(&self, mut access: Access, block: DeviceBlock) {
        let is_straddling = access.span.overlaps(block.span);
        let may_be_ignored =
            access.operation == Operation::Read && self.may_be_ignored(is_straddling);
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

    /// A compiler loads a value before it knows that it is wanted, and more of a vector than is.
    fn may_be_ignored(&self, is_straddling: bool) -> bool {
        if self.only_copies || self.site.is_masked() {
            return false;
        }
        let is_widened = is_straddling && !self.image.use_of(self.site, Loaded::Part).may_matter;
        is_widened || self.image.use_of(self.site, Loaded::Whole).is_selected
    }

    fn in_image(&self, access: Access) {
        let address = access.span.begin;
        let mut memory = MEMORY.lock();
        let Some(variable) = memory.blocks.holding(address) else {
            let nearest = memory.blocks.nearest(address, true).map(|it| it.describe());
            drop(memory);
            self.beside_variables(access, nearest);
            return;
        };
        let span = variable.span;
        let allowance = Allowance::Marked(variable.all_marks().address());
        let link = variable.link;
        let compared_for = std::mem::replace(&mut variable.compared_for, self.launch.number);
        drop(memory);

        if let Some(link) = link
            && compared_for < self.launch.number
        {
            (self.launch.plan.variable_touched)(&link.mapping, span);
        }
        self.allow(span, allowance);
        self.inside(access, span.begin);
    }

    /// A stray access can be told only where it lands between the image's variables.
    fn beside_variables(&self, access: Access, nearest: Option<DeviceBlock>) {
        let parsed = &self.image.parsed;
        let address = access.span.begin;
        let constants = Span::between(self.image.loaded.span.begin, parsed.image.variables.begin);
        let mut known = [&constants].into_iter().chain(&parsed.variables);
        if let Some(range) = known.find(|it| it.contains(address)) {
            if let Some(variable) = parsed.statics.iter().find(|it| it.span.contains(address))
                && !variable.is_told.swap(true, Relaxed)
            {
                coverage::note_unregistered(&self.launch, &variable.name);
            }
            self.allow(*range, Allowance::Everywhere);
        } else if let Some(variable) = nearest
            && (Span::sized(variable.span.end, WIDEST_ACCESS).contains(address)
                || address >= self.image.loaded.span.end)
            && !self.site.has_fixed_address()
        {
            self.report(Fault::OutOfBounds, access, Some(variable));
        } else {
            self.allow(access.span, Allowance::Everywhere);
        }
    }

    fn elsewhere(&self, access: Access) {
        match ownership::owner(self.image, &self.launch, access.span) {
            Owner::Kernel(range) => self.allow(range, Allowance::Everywhere),
            Owner::Host(memory) => {
                self.report_host(access, memory);
                // It is one bug, however often it happens.
                let range = match memory {
                    HostMemory::HeapBlock(block) => block,
                    HostMemory::Area(area) => {
                        area.intersection(ownership::page_at(access.span.begin))
                    }
                };
                self.allow(range, Allowance::Site);
            }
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

    fn allow(&self, range: Span, allowance: Allowance) {
        self.image.controls.allow(self.site, range, allowance);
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
