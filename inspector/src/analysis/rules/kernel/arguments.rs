//! The arguments that a directive passes as device addresses, and that are none.

use crate::analysis::replay::{Clause, Step, Touch};
use omplens_core::trace::{Argument, Provenance};

const DEVICE_CLAUSES: [&str; 2] = ["is_device_ptr", "has_device_addr"];

/// The clause in which a directive says that an item is a device address.
pub fn device_clause(clause: &Clause) -> Option<&'static str> {
    let directive = clause.site().source()?;
    DEVICE_CLAUSES
        .into_iter()
        .find(|keyword| directive.lists(keyword, clause.label()))
}

pub fn mixed_up_argument(step: &Step, argument: &Argument) -> Option<Clause> {
    let clause = step.clause(argument.entry as usize)?;
    device_clause(&clause).is_some().then_some(clause)
}

pub fn is_reached_through(touch: &Touch, argument: &Argument) -> bool {
    touch.seen.pointer == Some(Provenance::Argument(argument.entry))
}

/// Whether an access only follows from an argument that `address-mixup` reports.
pub fn explains(step: &Step, touch: &Touch) -> bool {
    let mut arguments = step.arguments.iter();
    arguments.any(|it| is_reached_through(touch, it) && mixed_up_argument(step, it).is_some())
}
