//! The part of the judge for the variables of a device image, and for a kernel's local arrays.

use super::coverage;
use super::judge::Judge;
use super::report::{self, Bad};
use crate::process::device_memory::MEMORY;
use crate::process::images::elf::Symbol;
use omplens_core::effect::Access;
use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, Fault, KernelVariable};
use omplens_rewriter::{Allowance, WIDEST_ACCESS};
use std::sync::atomic::Ordering::Relaxed;

/// In elements. Before a Fortran array that counts from 1, a scalar is just where element 0 would be.
const SHORTEST_ARRAY: u64 = 4;

impl Judge<'_> {
    pub fn in_image(&self, access: Access) {
        let address = access.span.begin;
        if let Some(variable) = self.variable_left_by(access) {
            return self.report_overrun(access, variable);
        }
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
        if !self.image.controls.has_met(self.site, address) {
            self.allow(span, allowance);
        }
        self.inside(access, span.begin);
    }

    /// The variable from which an instruction computes its address, if that lies outside it.
    pub fn variable_left_by(&self, access: Access) -> Option<&'static Symbol> {
        let origin = self.image.origin_of(self.site)?;
        let variable = self.image.parsed.variable_at(origin)?;
        let span = variable.span;
        if span.begin != origin || span.overlaps(access.span) {
            return None;
        }
        // An optimiser may count from an address before an array, which is another variable's by chance.
        let around = Span::between(span.begin - WIDEST_ACCESS, span.end + WIDEST_ACCESS);
        let is_certain = self.image.controls.has_met(self.site, origin)
            || self.image.parsed.image.is_unoptimised(self.site.address())
            || !self.image.loaded.span.contains(access.span.begin)
            || (around.contains(access.span.begin)
                && span.len() >= SHORTEST_ARRAY * access.span.len());
        is_certain.then_some(variable)
    }

    pub fn report_overrun(&self, access: Access, variable: &Symbol) {
        let memory = MEMORY.lock();
        let block = memory
            .blocks
            .live_at(variable.span.begin)
            .map(|it| it.describe());
        drop(memory);
        let unregistered = KernelVariable {
            name: variable.name.clone(),
            span: variable.span,
            is_local: false,
        };
        let bad = Bad {
            may_be_ignored: self.may_be_ignored(access, false),
            variable: block.is_none().then_some(unregistered),
            ..Bad::new(Fault::OutOfBounds, access, block)
        };
        report::write(self, bad);
        self.allow_stray(access.span.begin, variable.span);
    }

    /// For the local array at a position among the image's.
    pub fn local_overrun(&self, access: Access, array: usize, begin: u64) {
        let array = &self.image.parsed.image.local_arrays[array];
        let variable = KernelVariable {
            name: array.name.clone(),
            span: Span::sized(begin, array.size),
            is_local: true,
        };
        let bad = Bad {
            variable: Some(variable),
            ..Bad::new(Fault::OutOfBounds, access, None)
        };
        report::write(self, bad);
        self.allow(access.span, Allowance::Free);
    }

    /// Through a pointer, a stray access can be told only where it lands between the variables.
    fn beside_variables(&self, access: Access, nearest: Option<DeviceBlock>) {
        let parsed = &self.image.parsed;
        let address = access.span.begin;
        if let Some(variable) = parsed.variable_at(address) {
            if variable.is_static && !variable.is_told.swap(true, Relaxed) {
                coverage::note_unregistered(&self.launch, &variable.name);
            }
            return self.allow(variable.span, Allowance::Free);
        }
        let constants = Span::between(self.image.loaded.span.begin, parsed.image.variables.begin);
        if constants.contains(address) {
            self.allow(constants, Allowance::Free);
        } else if let Some(variable) = nearest
            && (Span::sized(variable.span.end, WIDEST_ACCESS).contains(address)
                || address >= self.image.loaded.span.end)
            && !self.site.has_fixed_address()
        {
            self.report(Fault::OutOfBounds, access, Some(variable));
            self.allow(access.span, Allowance::Free);
        } else {
            self.allow(parsed.gap_after(address), Allowance::Free);
        }
    }
}
