//! The checks that are put into kernels.
//!
//! Device blocks lie in an arena, in which each byte has a mark at a fixed distance. A check tests
//! that the address is in the arena and aligned, tests its marks and changes them. Any other address
//! is looked up in a table of the kernels' own memory, and then in the site's `passes`. Everything
//! else traps, as does each site's first change of a mark in a launch, and each call that leaves the
//! checked code.
//!
//! Operands that are based on the stack or frame pointer get no check, but for `local_arrays`.

#[allow(unsafe_code)]
mod controls;
#[cfg(all(test, target_arch = "x86_64"))]
#[allow(unsafe_code)]
mod execution_tests;
mod local_arrays;
mod marks;
mod masked;
mod passes;
mod plan;
#[cfg(test)]
mod tests;
mod width;

pub use controls::Controls;
pub use passes::{Allowance, LONGEST_LIST, Passes};

use crate::access_log::{self, Entry};
use crate::image::operand::{Access, Operand};
use crate::image::program::{self, Decoded, Destination};
use crate::image::{Image, masks};
use crate::moving::{self, Checks, Moved, Output, Scope};
use crate::trap::Kind;
use iced_x86::Instruction;
use marks::{AccessCheck, Emitter};
use omplens_core::library;
use plan::{Check, Scratch};

/// An arena of device blocks has this many address bits, and is aligned to twice its size.
pub const ARENA_BITS: u32 = 41;
/// From a byte in an arena to its mark. The odd part keeps the two apart in the processor's caches.
pub const TO_MARK: u64 = (1 << ARENA_BITS) + MARK_SKEW;
const MARK_SKEW: u64 = 0x840;

/// The table of the kernels' own memory has a byte for so many address bits, which is 0 for any other.
pub const OWN_GRANULE_BITS: u32 = 4;
pub const OWN_TABLE_SIZE: usize = 1 << (USER_ADDRESS_BITS - OWN_GRANULE_BITS);
const USER_ADDRESS_BITS: u32 = 47;

pub fn with_kernel_checks(image: &Image) -> Moved {
    moving::move_functions(image, &mut KernelChecks::default())
}

#[derive(Default)]
struct KernelChecks {
    /// One for each instruction that is still to come in the current function.
    planned: std::vec::IntoIter<Option<(Check, Entry)>>,
    unfinished: Vec<AccessCheck>,
}

impl Checks for KernelChecks {
    fn begin_function(&mut self, out: &mut Output, scope: &Scope, function: &Decoded) {
        let checks = plan::checks(scope.image, &scope.program, function).into_iter();
        let with_entry = |(index, check): (usize, Option<Check>)| {
            let entry = match check.as_ref()? {
                Check::Inline { operand, .. } | Check::Masked { operand, .. } => Entry::new(
                    scope.image,
                    &function.instructions[..=index],
                    operand.operation,
                ),
                Check::Trap(_) => Entry::default(),
            };
            Some((check?, entry))
        };
        self.planned = Vec::from_iter(checks.enumerate().map(with_entry)).into_iter();
        if function.function.is_kernel {
            let site = out.site(&function.instructions[0], Kind::KernelEntry);
            out.trap(site);
            access_log::divert_kernel(out, function.function.span.begin);
        }
    }

    fn before(&mut self, out: &mut Output, scope: &Scope, instruction: &Instruction) {
        if let Some((check, entry)) = self.planned.next().flatten() {
            self.check_access(out, instruction, check, entry);
        }
        local_arrays::check(out, scope.image, instruction);
        if program::is_branch(instruction) {
            self.check_branch(out, scope, instruction);
            return;
        }
        // A library may call the address, and then no check of ours comes first.
        for address in scope.image.addresses_in(instruction) {
            if scope.is_entered_unmoved(address) {
                out.trap_before(instruction, Kind::Unchecked(address));
            }
        }
    }

    fn end_function(&mut self, out: &mut Output) {
        for check in self.unfinished.drain(..) {
            out.stand_for_site(check.site);
            emitter(out, Entry::default()).rest_of_access(&check);
        }
    }
}

impl KernelChecks {
    fn check_access(
        &mut self,
        out: &mut Output,
        instruction: &Instruction,
        check: Check,
        entry: Entry,
    ) {
        let mut site_for = |operand| out.site(instruction, Kind::Access(Access::Plain(operand)));
        match check {
            Check::Inline { operand, scratch } => {
                let site = site_for(operand);
                self.unfinished
                    .push(emitter(out, entry).access(site, operand, scratch));
            }
            Check::Masked { operand, scratch } => {
                let elements = masks::elements(instruction, &operand);
                let sites = Vec::from_iter(elements.iter().copied().map(site_for));
                let checks =
                    emitter(out, entry).masked_access(sites[0], instruction, &elements, scratch);
                self.unfinished.extend(checks);
            }
            Check::Trap(access) => out.trap_before(instruction, Kind::Access(access)),
        }
    }

    fn check_branch(&mut self, out: &mut Output, scope: &Scope, branch: &Instruction) {
        match scope.image.destination(branch) {
            Destination::Import { slot, import } if import.is_watched => {
                let fixed = library::fixed_accesses(&import.name);
                if fixed.is_empty() || branch.is_jcc_short_or_near() {
                    out.trap_before(branch, Kind::Import { slot });
                    return;
                }
                for access in fixed {
                    let operand = Operand::behind_argument(access);
                    let entry = Entry::new(scope.image, &[*branch], operand.operation);
                    let site = out.site(branch, Kind::Argument { slot, operand });
                    let check = emitter(out, entry).access(site, operand, Scratch::before_call());
                    self.unfinished.push(check);
                }
            }
            Destination::Code(address) if scope.lacks_a_copy(address) => {
                out.trap_before(branch, Kind::Unchecked(address));
            }
            _ => {}
        }
    }
}

fn emitter(out: &mut Output, entry: Entry) -> Emitter<'_> {
    Emitter { entry, out }
}
