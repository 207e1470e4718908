//! Tells the trace where evidence stops, so that a report can name the variable.

use super::trace;
use omplens_core::model::Mapping;
use omplens_core::trace::{Blindness, Unobserved};

pub fn mapping(mapping: &Mapping, cause: Blindness) {
    write(mapping.device, Some(mapping.span.begin), cause);
}

/// For what concerns no single variable of the thread's current construct.
pub fn construct(device: i64, cause: Blindness) {
    write(device, None, cause);
}

pub fn write(device: i64, address: Option<u64>, cause: Blindness) {
    trace::write(Unobserved {
        thread: trace::thread(),
        device,
        address,
        cause,
        function: None,
    });
}
